//! The second stage, in two halves: what comes before the wait for the kernel, and what comes after.

use offsim_domain::plan::{Transfer, Way};
use offsim_domain::table::Table;
use offsim_domain::{Address, HostAddr};
use offsim_ports::observer::{Edge, Phase};
use offsim_ports::{CoiError, CoiPort};

use super::copies::Copies;
use super::preparing::fills_new_buffer;
use super::{Execution, Executor};
use crate::Error;
use crate::observers::Notifier;

impl<P: CoiPort> Executor<P> {
    /// Copies in, and starts the kernel. That is over once the returned event has fired, or at once if there is none.
    ///
    /// # Safety
    /// The plan is a [valid plan](super#a-valid-plan), and `execution` is left alone until the kernel is over.
    #[inline]
    pub(super) unsafe fn send(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        pipeline: &mut Option<P::Pipeline>,
    ) -> Result<Option<P::Event>, Error> {
        execution.timers.lap(Phase::Queue);
        if !execution.plan.slots().is_empty() {
            // SAFETY: the sources of a valid plan's copies are readable.
            unsafe { self.copy_in(notifier, execution) }?;
        }
        if execution.plan.call().is_none() {
            return Ok(None);
        }
        // A workspace or a stream keeps its pipeline at one address, which therefore names it.
        execution.pipeline = HostAddr::of(pipeline).get();
        notifier.step(Edge::Begin, || execution.call_step());
        // SAFETY: a valid plan's kernel is sound to run, and the caller leaves the messages alone.
        unsafe { execution.messages.start_call(&self.process, pipeline, &execution.plan) }
    }

    /// Stores the results and copies out, unless the wait for the `kernel` has failed.
    ///
    /// # Safety
    /// The plan is a [valid plan](super#a-valid-plan) that was [sent](Self::send), and that wait is over.
    #[inline]
    pub(super) unsafe fn receive(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        kernel: Result<(), CoiError>,
    ) -> Result<(), Error> {
        kernel?;
        if execution.plan.call().is_some() {
            // SAFETY: a valid plan's results are writable.
            execution.timers.sink = unsafe { execution.messages.store_results(&execution.plan) }?;
            notifier.step(Edge::End, || execution.call_step());
            execution.timers.lap(Phase::Call);
        }
        if !execution.plan.copies_out().is_empty() {
            // SAFETY: the destinations of a valid plan's copies are writable.
            unsafe { self.copy_out(notifier, execution) }?;
        }
        Ok(())
    }

    /// Makes the copies to the device that [`Self::bind`] has left, and then attaches pointers. If a kernel follows,
    /// other threads may use the new mappings while it runs.
    ///
    /// # Safety
    /// The sources of the plan's copies to the device are readable.
    #[inline]
    unsafe fn copy_in(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
    ) -> Result<(), Error> {
        let Execution { plan, bindings, pointer_values, pending_copies, .. } = execution;
        let is_left =
            |copy: &&Transfer| !(execution.are_new_buffers_filled && fills_new_buffer(plan, copy));
        Copies::batch(&self.process, notifier, plan, pending_copies, |copies| {
            // SAFETY: the source is readable, and the batch is over before this function returns.
            let copy_in = |copy| unsafe { copies.transfer(bindings, Way::ToDevice, copy) };
            plan.copies_in().iter().filter(is_left).try_for_each(copy_in)
        })?;
        pointer_values.clear();
        pointer_values
            .extend(plan.pointers().iter().map(|it| it.value.resolve(&bindings.addresses)));
        // This is a batch of its own, since a pointer overwrites bytes that were copied above.
        Copies::batch(&self.process, notifier, plan, pending_copies, |copies| {
            let mut pointers = plan.pointers().iter().zip(&*pointer_values);
            pointers.try_for_each(|(pointer, value)| copies.attach(bindings, pointer, value))
        })?;
        execution.timers.lap(Phase::Send);
        if execution.plan.call().is_some() && execution.plan.has_mappings_in_flight() {
            self.publish(execution, Table::settle);
        }
        Ok(())
    }

    /// # Safety
    /// The destinations of the plan's copies to the host are writable.
    #[inline]
    unsafe fn copy_out(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
    ) -> Result<(), Error> {
        let Execution { plan, bindings, pending_copies, timers, .. } = execution;
        Copies::batch(&self.process, notifier, plan, pending_copies, |copies| {
            // SAFETY: the destination is writable, and the batch is over before this function returns.
            let copy_out = |copy| unsafe { copies.transfer(bindings, Way::ToHost, copy) };
            plan.copies_out().iter().try_for_each(copy_out)
        })?;
        timers.lap(Phase::Receive);
        Ok(())
    }
}
