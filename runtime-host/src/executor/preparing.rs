//! The first stage: planning, making buffers and writing the request.

use offsim_domain::PlanError;
use offsim_domain::plan::{Backing, Plan, SlotBuffer, SlotUse, Transfer, Way};
use offsim_domain::table::Stopped;
use offsim_ports::CoiPort;
use offsim_ports::observer::{Edge, Interest, Phase, Step};

use super::concluding::announce;
use super::copies::{Bindings, Copies};
use super::{Allocation, Execution, Executor, Planner, Process};
use crate::Error;
use crate::observers::Notifier;

impl<P: CoiPort> Executor<P> {
    /// After a failure, the plan is concluded already.
    ///
    /// # Safety
    /// The variables that the plan passes by value are readable, and the host pointers that it
    /// changes are writable. If `may_copy`, the sources of its copies are readable too.
    #[inline]
    pub(super) unsafe fn prepare(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        may_copy: bool,
        planner: impl Planner,
    ) -> Result<(), Error> {
        execution.is_published = false;
        execution.timers.start(notifier.wants(Interest::PLANS));
        if let Err(error) = self.plan(execution, planner) {
            return announce(notifier, execution, Err(error));
        }
        execution.timers.lap(Phase::Plan);
        // A pointer that the plan stores on the host may be among the bytes that it copies.
        execution.are_new_buffers_filled = may_copy && execution.plan.host_stores().is_empty();
        if !execution.plan.slots().is_empty()
            // SAFETY: the flag is set only if `may_copy`, and then the sources are readable.
            && let Err(error) = unsafe { self.bind(notifier, execution) }
        {
            self.conclude(notifier, execution, false);
            return announce(notifier, execution, Err(error));
        }
        if execution.timers.are_running() {
            execution.plan.ask_for_times();
        }
        // SAFETY: these touch only the plan's host pointers, and what it passes by value.
        unsafe {
            execution.store_host_pointers();
            execution.messages.marshal(&execution.plan, &execution.bindings.addresses);
        }
        execution.timers.lap(Phase::Marshal);
        Ok(())
    }

    #[inline]
    pub(super) fn plan(
        &self,
        Execution { plan, bindings, .. }: &mut Execution<P>,
        mut planner: impl Planner,
    ) -> Result<(), Error> {
        let mut mappings = self.mappings.lock();
        while let Err(Stopped { error, item }) = mappings.table.plan(plan, &mut planner) {
            match error {
                PlanError::InFlight => mappings = self.settled.wait(mappings),
                PlanError::Refused(cause) => return Err(Error::Map { item, cause }),
            }
        }
        bindings.buffers.clear();
        // `extend` would be a call of its own, even for a plan with no slots.
        mappings.kept(plan).for_each(|buffer| bindings.buffers.push(buffer));
        bindings.addresses.clear();
        Ok(())
    }

    /// Gives each of the plan's slots its buffer.
    ///
    /// If `are_new_buffers_filled`, a new buffer is filled as soon as it is made, so that the steps
    /// of one item come together, as OMPT tools expect. No other plan can see that buffer yet, so
    /// a later failure still leaves everything as it was.
    ///
    /// # Safety
    /// If `are_new_buffers_filled`, the sources of the plan's copies to the device are readable.
    #[inline]
    pub(super) unsafe fn bind(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
    ) -> Result<(), Error> {
        let Execution { plan, bindings, pending_copies, timers, .. } = execution;
        let early = if execution.are_new_buffers_filled { plan.copies_in() } else { &[] };
        let mut early = early.iter().filter(|copy| fills_new_buffer(plan, copy)).peekable();
        Copies::batch(&self.process, notifier, plan, pending_copies, |copies| {
            for (index, &slot) in plan.slots().iter().enumerate() {
                let fill = early.peek().copied().filter(|copy| copy.slot.index() == index);
                self.bind_slot(notifier, bindings, slot, fill)?;
                timers.lap(Phase::Allocate);
                while let Some(copy) = early.next_if(|copy| copy.slot.index() <= index) {
                    // SAFETY: `early` has copies only if their sources are readable.
                    unsafe { copies.transfer(bindings, Way::ToDevice, copy) }?;
                    timers.lap(Phase::Send);
                }
            }
            Ok::<(), Error>(())
        })?;
        timers.lap(Phase::Send);
        Ok(())
    }

    /// Binds the first slot that has no address yet. `fill` is the copy that follows, if any.
    #[inline]
    fn bind_slot(
        &self,
        notifier: &Notifier<'_>,
        Bindings { buffers, addresses }: &mut Bindings<P>,
        SlotUse { buffer: source, item }: SlotUse,
        fill: Option<&Transfer>,
    ) -> Result<(), Error> {
        let (id, backing) = match source {
            SlotBuffer::Kept(id) => (Some(id), None),
            SlotBuffer::Keep(id, backing) => (Some(id), Some(backing)),
            SlotBuffer::Temporary(backing) => (None, Some(backing)),
        };
        let id = id.filter(|_| notifier.wants(Interest::STEPS));
        let entry = id.map(|id| self.mappings.lock().table.entry(id));
        let (Process { port, handle, .. }, buffer) = (&self.process, &mut buffers[addresses.len()]);
        let failure = |cause| Error::Port { item: Some(item), cause };
        match backing {
            None | Some(Backing::Nothing) => {}
            Some(Backing::Foreign(memory)) => {
                *buffer = Some(port.wrap_memory(handle, memory).map_err(failure)?);
            }
            Some(Backing::Fresh(layout)) => {
                let allocation = Allocation {
                    item: Some(item),
                    host: entry.map(|entry| entry.host.start()),
                    len: layout.size(),
                    is_filled: fill.is_some_and(|it| it.host.shape().bytes() == layout.size()),
                };
                let create = |port: &P, handle: &_| port.create_buffer(handle, layout);
                *buffer =
                    Some(self.process.allocate(notifier, allocation, create).map_err(failure)?);
            }
        }
        let address = buffer.as_ref().map(|buffer| port.buffer_address(buffer));
        addresses.push(address.unwrap_or_default());
        if let Some((entry, address)) = entry.zip(address) {
            let is_new = backing.is_some();
            notifier.step(Edge::End, || Step::Reference { item, entry, address, is_new });
        }
        Ok(())
    }
}

#[inline]
pub(super) fn fills_new_buffer(plan: &Plan, copy: &Transfer) -> bool {
    matches!(
        plan.slots()[copy.slot.index()].buffer,
        SlotBuffer::Keep(_, Backing::Fresh(_)) | SlotBuffer::Temporary(Backing::Fresh(_))
    )
}
