//! offsim's engine: it carries plans out over a [`CoiPort`](offsim_ports::CoiPort).
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! An [`Engine`] has the images and starts each [`Device`] at its first use. A device has a
//! method for each operation of each dialect, and all of them are one planner handed to the one
//! executor. The design choices:
//!
//! - **Locks cover planning, not copying.** A thread that meets a mapping in flight waits for
//!   that mapping alone, and plans again.
//! - **A failure leaves nothing behind.** Work that was started is waited for, the table is put
//!   back, and the buffers are released.
//! - **Each running operation has a lane**: a pipeline, and the storage of its plans and messages.
//!   Lanes are reused, so a warm offload allocates nothing.
//!
//! An [`intel::Host`] adds what only Intel's dialect has: tables of names, tags and handles.
//!
//! Locks, outermost first: the engine's start-up lock, its images, a device's loaded images or its
//! paired statics, the host's tables, a device's tags or its threads' streams, a stream's last
//! signal, and then one at a time of all others.

mod call;
pub mod check;
pub mod console;
mod device;
mod engine;
mod error;
mod executor;
mod image;
pub mod intel;
mod inventory;
mod lane;
mod mappings;
mod memory;
mod observer;
mod openmp;
mod pointer;
mod profile;
mod report;
mod reservation;
mod routines;
mod shuffle;
mod signal;
mod step;
mod stream;
mod traffic;
mod transfer;

pub use device::Device;
pub use engine::Engine;
pub use error::Error;
pub use image::{Code, Image, ImageId, Symbol, SymbolKind};
pub use memory::RawMemory;
use observer::Phase;
pub use observer::{Observer, Record, Site};
pub use pointer::{Array, Pointer};
pub use report::Reporter;
pub use reservation::Reservation;
pub use signal::{Outcome, Signal};
pub use step::{Edge, Step};
pub use stream::Stream;
pub use traffic::Traffic;
