//! The device's side of the simulator.

mod control;
mod crash;
mod memory;
mod report;
mod serve;
mod sink;

pub(crate) use self::control::Controller;
pub use self::report::report_poisoned_access;
pub(crate) use self::serve::{serve_pipeline, stack_size};
pub use self::sink::SimSink;
