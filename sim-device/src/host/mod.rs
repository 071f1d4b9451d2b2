//! The host's side of the simulator.

mod arena;
mod child;
mod copier;
mod fork;
mod heap;
mod helper;
mod link;
mod port;
mod process;
mod queue;
mod remote;
mod trespass;

pub use self::arena::Buffer;
pub use self::link::Event;
pub use self::port::Simulator;
pub use self::process::{Pipeline, Process};
pub use self::trespass::{Trespass, trap_trespasses};
