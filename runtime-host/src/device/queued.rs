//! The two halves of an offload that waits its turn on a stream.

use std::sync::Arc;

use offsim_domain::operation::Operation;
use offsim_domain::plan::Plan;
use offsim_ports::CoiPort;

use super::Device;
use crate::executor::{Execution, Planner};
use crate::{Error, Outcome, Traffic};

/// An offload that is planned and allocated. It must be completed or cancelled.
pub(crate) struct Issued<P: CoiPort> {
    execution: Box<Execution<P>>,
    operation: Option<Arc<Operation>>,
}

impl<P: CoiPort> Issued<P> {
    pub(crate) fn plan(&self) -> &Plan {
        &self.execution.plan
    }

    pub(crate) fn operation(&self) -> Option<&Arc<Operation>> {
        self.operation.as_ref()
    }
}

impl<P: CoiPort> Device<P> {
    /// Plans an offload, makes its buffers and takes the values that it passes.
    ///
    /// # Safety
    /// The variables that the plan passes by value are readable, and the host pointers that it
    /// changes are writable.
    pub(crate) unsafe fn issue(
        &self,
        operation: Option<&Arc<Operation>>,
        planner: impl Planner,
    ) -> Result<Issued<P>, Error> {
        self.process().check()?;
        let mut execution = self.workspaces.take_execution();
        // SAFETY: issuing touches only those variables and pointers.
        unsafe { self.executor.issue(&self.notifier(operation), &mut execution, planner) }?;
        Ok(Issued { execution, operation: operation.cloned() })
    }

    /// Makes an issued offload's copies and runs its kernel, on a stream's `pipeline`.
    ///
    /// # Safety
    /// The offload's plan is a [valid plan](crate::executor#a-valid-plan).
    pub(crate) unsafe fn complete(
        &self,
        Issued { mut execution, operation }: Issued<P>,
        pipeline: &mut Option<P::Pipeline>,
    ) -> Outcome {
        let notifier = self.notifier(operation.as_ref());
        // SAFETY: `execution` holds the valid plan, as it was issued.
        let complete = || unsafe { self.executor.complete(&notifier, &mut execution, pipeline) };
        let outcome = notifier.around_operation(complete);
        self.retire(execution, outcome)
    }

    /// Ends an issued offload that cannot run, and passes on the `cause`.
    pub(crate) fn cancel(
        &self,
        Issued { mut execution, operation }: Issued<P>,
        cause: Error,
    ) -> Outcome {
        let outcome =
            self.executor.cancel(&self.notifier(operation.as_ref()), &mut execution, cause);
        self.retire(execution, outcome)
    }

    fn retire(&self, execution: Box<Execution<P>>, outcome: Result<(), Error>) -> Outcome {
        let outcome = outcome.map(|()| Traffic::of(&execution.plan));
        self.workspaces.give_back(execution);
        outcome
    }
}
