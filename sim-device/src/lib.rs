//! A simulated device: a separate process, with memory of its own.
//!
//! [`Simulator`] is the host's side and [`SimSink`] the device's. The design choices:
//!
//! - **The device is spawned, never only forked**, so it holds none of the host's data.
//! - **Its memory is one sparse file that the two sides map at different addresses.** The host
//!   allocates and copies through its own view, with no round trip, yet a pointer of either side
//!   faults on the other.
//! - **A call is one message and one reply**, in a ring in that file. Waiting is adaptive: a side
//!   spins for as long as spinning has paid, and otherwise sleeps on a futex.
//! - **What the device writes is untrusted.** The allocator's metadata and every length and
//!   address that the host acts on are in the host's private memory. A device that has overwritten
//!   its rings is ended.
//! - **Either side may die**, and the other learns it from the operating system.
//! - **A [unified](Placement::Unified) device is the same rings and threads**, in the host's own
//!   process. It is for programs whose kernels use host memory, and for debuggers.
//!
//! Locks, outermost first: a process's control pipeline, its list of copiers, a queue's state.
//! The heap and the list of idle pipelines are held alone.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
compile_error!("the simulated device needs x86-64 Linux with glibc");

mod config;
mod device;
mod faults;
mod host;
mod shared;
mod system;

pub use config::{Config, ConfigError};
pub use device::{SimSink, load_image, report_poisoned_access};
pub use faults::Faults;
pub use host::{
    Buffer, Event, HostFault, Pipeline, Placement, Process, ResidentSink, Simulator,
    handle_host_faults,
};
pub use offsim_domain::variables::Fault;
