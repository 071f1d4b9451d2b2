//! offsim's engine: it carries plans out over a [`CoiPort`](offsim_ports::CoiPort).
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
//! Locks, outermost first: the engine's start-up lock, its images, a device's loaded images, and
//! then one at a time of a device's table, lanes, kernels, allocations and threads, a stream's
//! last signal, and a signal's state.

mod call;
pub mod console;
mod device;
mod engine;
mod error;
mod executor;
mod image;
mod intel;
mod lane;
mod mappings;
mod memory;
mod observer;
mod openmp;
mod report;
mod routines;
mod signal;
mod stream;
mod transfer;

pub use device::Device;
pub use engine::Engine;
pub use error::Error;
pub use image::{Code, Image, ImageId, Symbol, SymbolKind};
pub use intel::Traffic;
pub use memory::RawMemory;
pub use observer::{Observer, Phase, Record, Site};
pub use report::Reporter;
pub use signal::{Outcome, Signal};
pub use stream::Stream;
