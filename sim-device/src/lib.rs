//! A simulated device: a separate process, with memory of its own.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! [`Simulator`] is the host's side and [`SimSink`] the device's. The design choices:
//!
//! - **The device is spawned, never only forked**, so it holds none of the host's data.
//! - **Its memory, the *arena*, is one sparse file that the two sides map at different addresses.**
//!   The host allocates and copies through its own view, with no round trip, yet a pointer of
//!   either side faults on the other.
//! - **A call is one message and one reply**, in a ring in that file. Waiting is adaptive: a side
//!   spins for as long as spinning has paid, and otherwise sleeps on a futex.
//! - **What the device writes is untrusted.** The allocator's metadata, and every length and
//!   address that the host acts on, are in the host's private memory. A device that has overwritten
//!   its rings is ended.
//! - **Either side may die**, and the other learns it from the operating system.
//! - **A [unified](Placement::Unified) device is the same rings and threads**, in the host's own
//!   process. It is for programs whose kernels use host memory, and for debuggers.
//!
//! # Locks
//! A library may offload from its constructor, and then holds the dynamic loader's lock. So no lock
//! here is held across a call of this process's loader, and all are [`offsim_linux::sync`]'s.
//!
//! From the outermost in, the order is: a process's watcher, or one of the three locks of its
//! control requests, or its list of copiers; the arena's guard pages; its heap; a queue's state.

mod config;
mod device;
mod faults;
mod host;
mod setting;
mod shared;

pub use config::Config;
pub use device::{SimSink, report_poisoned_access};
pub use faults::Faults;
pub use host::{
    Buffer, Event, HostFault, HostView, Pipeline, Placement, Process, Simulator, UnifiedSink,
    handle_host_faults, host_view, recover_from_host_faults,
};
pub use offsim_domain::variables::Fault;
#[doc(hidden)]
pub use offsim_linux::before_main;
pub use setting::ConfigError;
