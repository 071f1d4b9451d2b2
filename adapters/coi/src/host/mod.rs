//! The host's side, which owns COI's handles.

mod buffer;
mod call;
mod copy;
mod driver;
mod event;
mod library;
mod pipeline;
mod port;
mod process;
mod session;
mod start;

pub use self::buffer::Buffer;
pub use self::driver::Unavailable;
pub use self::event::Event;
pub use self::library::Library;
pub use self::pipeline::Pipeline;
pub use self::port::Coi;
pub use self::process::Process;
