//! The host's side of offsim: it carries plans out on any [`CoiPort`](offsim_ports::CoiPort).
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! A [`Platform`] has a backend's devices and the program's images. It starts each [`Device`] at
//! its first use. On top of that, [`intel`], [`openmp`] and [`openacc`] each add the rules of one
//! programming model. Every operation of theirs is a planner that is handed to the one executor.
//!
//! The design choices:
//!
//! - **Locks cover planning, not copying.** A thread that meets a mapping which another is still
//!   filling or emptying waits for that mapping alone, and then plans again.
//! - **A failure leaves nothing behind.** Work that was started is waited for, the association
//!   table is put back, and the buffers are released.
//! - **Storage is reused.** Each running operation borrows a workspace, with a pipeline and room
//!   for its plans and messages, so a warm offload allocates nothing.
//! - **Observers are only a port.** This crate knows neither the checker nor the profiler, and
//!   describes nothing while no [`Observer`](offsim_ports::observer::Observer) is interested.
//! - **Nobody waits without limit for work that may need the dynamic loader**, because a
//!   library's constructor may offload while it holds the loader's lock.
//!
//! Locks are taken in this order: a device's loaded images or its paired statics, the host's
//! tables, a device's tags or its threads' streams, a stream's last signal, and then one at a time
//! of all others.

pub mod console;
mod device;
mod error;
mod executor;
mod image;
pub mod intel;
mod memory;
mod observers;
mod once;
pub mod openacc;
pub mod openmp;
mod platform;
mod reorder;
mod reservation;
mod signal;
mod stream;
mod traffic;

pub use device::Device;
pub use error::Error;
pub use image::{Code, Image, Symbol, SymbolKind};
pub use memory::RawMemory;
pub use observers::Observers;
pub use offsim_ports::observer::ImageId;
pub use once::get_or_race;
pub use platform::Platform;
pub use reservation::Reservation;
pub use signal::{Outcome, Signal};
pub use stream::Stream;
pub use traffic::Traffic;
