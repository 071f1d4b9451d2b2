//! Carrying a plan out in two halves, between which its kernel runs and no thread need wait.

use offsim_ports::{CoiError, CoiPort};

use super::{Execution, Executor, Planner};
use crate::Error;
use crate::observers::Notifier;

impl<P: CoiPort> Executor<P> {
    /// Does as [`execute`](Self::execute) until the plan's kernel has started. The kernel is over once the returned
    /// event has fired, or at once if there is none. Observers do not hear of the call.
    ///
    /// # Safety
    /// The planner makes a [valid plan](super#a-valid-plan) that has a call. After a success, `execution` is used
    /// for nothing until it is [finished](Self::finish).
    #[inline]
    pub(crate) unsafe fn start(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        pipeline: &mut Option<P::Pipeline>,
        planner: impl Planner,
    ) -> Result<Option<P::Event>, Error> {
        // SAFETY: the plan is valid, and its messages are left alone until it is finished.
        unsafe {
            self.prepare(notifier, execution, true, planner)?;
            self.copy_in(notifier, execution)
                .and_then(|()| {
                    execution.messages.start_call(&self.process, pipeline, &execution.plan)
                })
                .or_else(|error| self.keep_or_undo(notifier, execution, Err(error)).map(|()| None))
        }
    }

    /// Does the rest of a plan that was [started](Self::start), given the `outcome` of the wait for its kernel.
    ///
    /// # Safety
    /// That wait is over, and the plan is still valid.
    #[inline]
    pub(crate) unsafe fn finish(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        outcome: Result<(), CoiError>,
    ) -> Result<(), Error> {
        // SAFETY: a valid plan's results, destinations and host pointers are writable.
        unsafe {
            let outcome = outcome
                .map_err(Error::from)
                .and_then(|()| execution.messages.store_results(&execution.plan))
                .and_then(|_| self.copy_out(notifier, execution));
            self.keep_or_undo(notifier, execution, outcome)
        }
    }
}
