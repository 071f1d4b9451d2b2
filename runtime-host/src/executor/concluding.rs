//! The third stage: settling the table, releasing buffers and telling of the outcome.

use offsim_domain::plan::{Backing, Plan, SlotBuffer};
use offsim_domain::table::Table;
use offsim_ports::CoiPort;
use offsim_ports::observer::{Interest, Phase, Record, Refusal};

use super::{Execution, Executor, Process};
use crate::Error;
use crate::observers::Notifier;

impl<P: CoiPort> Executor<P> {
    /// Concludes a plan whose changes stand only if it has succeeded, and passes its outcome on.
    ///
    /// # Safety
    /// The host pointers that the plan changes are still writable.
    #[inline]
    pub(super) unsafe fn keep_or_undo(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        outcome: Result<(), Error>,
    ) -> Result<(), Error> {
        if outcome.is_err() {
            // SAFETY: those pointers are writable.
            unsafe { execution.restore_host_pointers() };
        }
        self.conclude(notifier, execution, outcome.is_ok());
        announce(notifier, execution, outcome)
    }

    /// Gives the table the plan's new buffers, lets `advance` open its mappings to other plans,
    /// and wakes the threads that wait for them.
    #[inline]
    pub(super) fn publish(&self, execution: &mut Execution<P>, advance: fn(&mut Table, &mut Plan)) {
        let mut mappings = self.mappings.lock();
        mappings.keep(&self.process.port, &execution.plan, &execution.bindings.buffers);
        execution.is_published = true;
        advance(&mut mappings.table, &mut execution.plan);
        drop(mappings);
        self.settled.notify_all();
    }

    /// Has the table keep the plan's changes or undo them, and releases the buffers that nobody needs.
    pub(super) fn conclude(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        keeps_changes: bool,
    ) {
        let Execution { plan, bindings, to_release, is_published, .. } = execution;
        if plan.slots().is_empty() {
            return;
        }
        let Process { port, handle, .. } = &self.process;
        let mut mappings = self.mappings.lock();
        if !*is_published {
            mappings.keep(port, plan, &bindings.buffers);
        }
        mappings.end(plan, keeps_changes, to_release);
        drop(mappings);
        self.settled.notify_all();

        for (slot, buffer) in plan.slots().iter().zip(bindings.buffers.drain(..)) {
            match (slot.buffer, buffer) {
                (SlotBuffer::Temporary(Backing::Fresh(_)), Some(buffer)) => {
                    self.process.release(notifier, buffer);
                }
                (SlotBuffer::Temporary(_), Some(wrapped)) => port.destroy_buffer(handle, wrapped),
                _ => {}
            }
        }
        to_release.drain(..).for_each(|buffer| self.process.release(notifier, buffer));
    }
}

/// Tells the observers and the log of a plan that is concluded, and passes its outcome on.
#[inline]
pub(super) fn announce<P: CoiPort>(
    notifier: &Notifier<'_>,
    Execution { plan, timers, .. }: &mut Execution<P>,
    outcome: Result<(), Error>,
) -> Result<(), Error> {
    let error = outcome.as_ref().err();
    if timers.are_running() || (error.is_some() && notifier.wants(Interest::FAILURES)) {
        timers.lap(Phase::Release);
        let refusal = match error {
            Some(&Error::Map { item, cause }) => Some(Refusal { item, cause }),
            _ => None,
        };
        let error = error.map(|error| error as _);
        notifier.plan(&Record { plan, host: timers.host, sink: timers.sink, error, refusal });
    }
    if tracing::enabled!(tracing::Level::DEBUG) {
        log(notifier.device(), plan, error);
    }
    outcome
}

#[cold]
fn log(device: u32, plan: &Plan, error: Option<&Error>) {
    let (sent, received) = plan.traffic();
    tracing::debug!(
        device,
        buffers = plan.slots().len(),
        bytes_sent = sent.get(),
        bytes_received = received.get(),
        pointers = plan.pointers().len(),
        kernel = plan.call().is_some(),
        error = error.map(tracing::field::display),
        "carried out a plan"
    );
}
