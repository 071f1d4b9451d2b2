//! The host's side of the simulator.

mod arena;
mod bulk;
mod child;
mod control;
mod copier;
mod copy;
mod fault;
mod fork;
mod free_ranges;
mod guards;
mod heap;
mod helper;
mod injector;
mod inspector;
mod link;
mod obituary;
mod patrol;
mod pool;
mod port;
mod process;
mod queue;
mod remote;
mod resident;
mod slabs;

pub use self::arena::Buffer;
pub use self::fault::{HostFault, handle_host_faults};
pub use self::link::Event;
pub use self::port::Simulator;
pub use self::process::{Pipeline, Process};
pub use self::resident::{Placement, ResidentSink};
