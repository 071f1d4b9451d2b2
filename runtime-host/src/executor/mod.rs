//! The one executor: every operation of every dialect is a plan that comes through here.
//!
//! A plan goes through three stages, each of which has a module:
//!
//! 1. [**Preparing.**](preparing) The planner runs under the table's lock. Then the new buffers are made, and the
//!    request for the call is written.
//! 2. [**Carrying out.**](carrying_out) Data is copied in, pointers are attached, the kernel runs, and data is copied
//!    out. No lock is held.
//! 3. [**Concluding.**](concluding) The table keeps the plan's changes or undoes them, and the buffers that nobody
//!    needs any more are released.
//!
//! [`Executor::execute`] does all three at once. The work can also change threads at two points. A plan that is
//! [started](Executor::start) has its kernel running, and any thread may [finish](Executor::finish) it. A queued
//! offload is [issued](Executor::issue), which is the first stage, and its stream [completes](Executor::complete) it.
//!
//! Observers do not change the order of the steps, so what they see is what happens without them.
//!
//! # A valid plan
//!
//! The `unsafe` functions here ask for a *valid plan*: the host memory that it copies, passes by
//! value or stores pointers in can be accessed in that way until the plan is concluded, and its
//! kernel is sound to run with its arguments.

mod call;
mod carrying_out;
mod concluding;
mod copies;
mod execution;
mod life_cycle;
mod mappings;
mod preparing;
mod process;
mod timers;

use offsim_domain::PlanError;
use offsim_domain::table::Planning;
use offsim_linux::sync::{Condvar, Mutex};
use offsim_ports::CoiPort;

pub(crate) use self::execution::Execution;
use self::mappings::Mappings;
pub(crate) use self::process::{Allocation, Process};

/// Writes a plan. It is run again if it has met a mapping that another plan has in flight.
pub(crate) trait Planner: FnMut(&mut Planning<'_>) -> Result<(), PlanError> {}

impl<F: FnMut(&mut Planning<'_>) -> Result<(), PlanError>> Planner for F {}

/// Carries plans out on one device. Any number of threads may use it at once.
pub(crate) struct Executor<P: CoiPort> {
    pub(crate) mappings: Mutex<Mappings<P>>,
    /// Notified when a mapping is no longer in flight, that is, being filled or emptied.
    settled: Condvar,
    // The mappings' buffers belong to the process, so it is dropped last.
    pub(crate) process: Process<P>,
}

impl<P: CoiPort> Executor<P> {
    pub(crate) fn new(process: Process<P>) -> Self {
        Self { mappings: Mutex::default(), settled: Condvar::new(), process }
    }
}
