//! What is on each device, as the runtime's steps have told it. The detectors read this.

mod buffer;
mod buffers;
mod device;
mod events;
mod holders;
mod naming;
mod view;

pub(crate) use self::buffer::{Buffer, Creation, Freed};
pub(crate) use self::buffers::Buffers;
pub(crate) use self::device::{Device, Kernel};
pub(crate) use self::events::Place;
pub(crate) use self::view::View;
