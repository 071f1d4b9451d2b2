//! The host's side of the simulator.

mod arena;
mod buffer;
mod bulk;
mod control;
mod copier;
mod copy;
mod exit_status;
mod fault;
mod free_ranges;
mod guarded_heap;
mod guards;
mod heap;
mod helper;
mod injector;
mod inspector;
mod link;
mod pages;
mod pool;
mod port;
mod process;
mod queue;
mod registry;
mod slabs;
mod start;
mod unified;
mod watchdog;

pub use self::buffer::Buffer;
pub use self::fault::{HostFault, handle_host_faults, recover_from_host_faults};
pub use self::link::Event;
pub use self::port::Simulator;
pub use self::process::{Pipeline, Process};
pub use self::registry::{HostView, host_view};
pub use self::unified::{Placement, UnifiedSink};
