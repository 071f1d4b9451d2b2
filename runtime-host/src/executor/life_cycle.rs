//! The ways to take a plan through its stages.

use offsim_domain::PlanError;
use offsim_domain::plan::Plan;
use offsim_domain::table::Table;
use offsim_ports::{CoiError, CoiPort};

use super::concluding::announce;
use super::{Execution, Executor, Planner};
use crate::Error;
use crate::observers::Notifier;

impl<P: CoiPort> Executor<P> {
    /// Makes a plan with `planner`, and carries it out. Afterwards `execution` has the plan and
    /// its answers. After a failure, no work is pending and the table is as it was.
    ///
    /// # Safety
    /// The planner makes a [valid plan](super#a-valid-plan).
    #[inline]
    pub(crate) unsafe fn execute(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        pipeline: &mut Option<P::Pipeline>,
        planner: impl Planner,
    ) -> Result<(), Error> {
        // SAFETY: the plan is valid until it is finished, and the wait comes between.
        unsafe {
            let call = self.start(notifier, execution, pipeline, planner)?;
            self.finish(notifier, execution, self.process.wait(call.as_ref()))
        }
    }

    /// Does as [`execute`](Self::execute) until the plan's kernel has started. The kernel is over once the returned
    /// event has fired, or at once if there is none. After a failure, the plan is concluded already.
    ///
    /// # Safety
    /// The planner makes a [valid plan](super#a-valid-plan). After a success, `execution` is used for nothing until it
    /// is [finished](Self::finish).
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
            self.send(notifier, execution, pipeline)
                .or_else(|error| self.keep_or_undo(notifier, execution, Err(error)).map(|()| None))
        }
    }

    /// Does the rest of a plan that was [started](Self::start), given the outcome of the wait for its `kernel`.
    ///
    /// # Safety
    /// That wait is over, and the plan is still valid.
    #[inline]
    pub(crate) unsafe fn finish(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        kernel: Result<(), CoiError>,
    ) -> Result<(), Error> {
        // SAFETY: a valid plan's results, destinations and host pointers are writable.
        unsafe {
            let outcome = self.receive(notifier, execution, kernel);
            self.keep_or_undo(notifier, execution, outcome)
        }
    }

    /// Prepares a plan that must wait its turn on a stream. Its changes to the table are final at
    /// once, so it must be [completed](Self::complete) or [cancelled](Self::cancel).
    ///
    /// # Safety
    /// The variables that the plan passes by value are readable, and the host pointers that it
    /// changes are writable.
    pub(crate) unsafe fn issue(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        planner: impl Planner,
    ) -> Result<(), Error> {
        // SAFETY: without copies, preparing touches only those variables and pointers.
        unsafe { self.prepare(notifier, execution, false, planner) }?;
        self.publish(execution, Table::commit);
        Ok(())
    }

    /// Carries out a plan that was [issued](Self::issue).
    ///
    /// # Safety
    /// The plan is a [valid plan](super#a-valid-plan).
    pub(crate) unsafe fn complete(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        pipeline: &mut Option<P::Pipeline>,
    ) -> Result<(), Error> {
        // SAFETY: the plan is valid until it is concluded below, and the wait comes between the two halves.
        let outcome = unsafe {
            self.send(notifier, execution, pipeline).and_then(|call| {
                self.receive(notifier, execution, self.process.wait(call.as_ref()))
            })
        };
        self.conclude(notifier, execution, true);
        announce(notifier, execution, outcome)
    }

    /// Ends a plan that was [issued](Self::issue) but cannot run, and passes on the `cause`.
    pub(crate) fn cancel(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        cause: Error,
    ) -> Result<(), Error> {
        self.conclude(notifier, execution, true);
        announce(notifier, execution, Err(cause))
    }

    /// Makes a plan that only reads or changes the table, and concludes it. Afterwards `execution`
    /// has its answers. It is never carried out, so it cannot touch memory or run a kernel.
    pub(crate) fn consult(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        planner: impl Planner,
    ) -> Result<(), Error> {
        (execution.is_published, execution.are_new_buffers_filled) = (false, false);
        execution.timers.start(false);
        self.plan(execution, planner)?;
        // SAFETY: no new buffer is filled, so nothing is read.
        let outcome = unsafe { self.bind(notifier, execution) };
        self.conclude(notifier, execution, outcome.is_ok());
        outcome
    }

    /// Whether a plan that `planner` made now might have a call. The table stays as it is.
    pub(crate) fn might_call(&self, planner: impl Planner) -> bool {
        let (mut mappings, mut plan) = (self.mappings.lock(), Plan::default());
        let outcome = mappings.table.plan(&mut plan, planner);
        let might_call =
            outcome.map_or_else(|it| it.error == PlanError::InFlight, |()| plan.call().is_some());
        mappings.table.abandon(&mut plan, drop);
        might_call
    }
}
