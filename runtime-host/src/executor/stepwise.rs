//! Carrying a plan out one step at a time, for an observer who wants to hear of each.
//!
//! A new buffer is filled as soon as it is made, so that the steps of one item come together.
//! Nobody else can see it yet, so a later failure still leaves everything as it was. A queued plan
//! makes all of its copies in its turn.

use std::slice::from_ref;

use offsim_domain::plan::{Backing, Plan, SlotBuffer, SlotUse, Transfer, Way};
use offsim_domain::table::Table;
use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_ports::{CoiError, CoiPort};

use super::Execution;
use crate::transfer::Copies;
use crate::{Device, Edge, Error, Phase, Step};

impl<P: CoiPort> Device<P> {
    /// As [`Self::bind`], and makes the copies into the buffers that it allocates.
    ///
    /// # Safety
    /// The host memory of the plan's copies to the device is readable.
    #[cold]
    pub(super) unsafe fn bind_stepwise(&self, execution: &mut Execution<P>) -> Result<(), Error> {
        let Execution { plan, addresses, buffers, events, is_queued, .. } = execution;
        let mut copies: Vec<_> = plan
            .copies_in()
            .iter()
            .filter(|copy| !*is_queued && fills_new_buffer(plan, copy))
            .collect();
        copies.sort_by_key(|copy| copy.slot.index());
        let mut copies = copies.into_iter().peekable();
        addresses.clear();
        for (index, &SlotUse { buffer, item }) in plan.slots().iter().enumerate() {
            let (id, backing) = match buffer {
                SlotBuffer::Kept(id) => (Some(id), None),
                SlotBuffer::Keep(id, backing) => (Some(id), Some(backing)),
                SlotBuffer::Temporary(backing) => (None, Some(backing)),
            };
            let entry = id.map(|id| self.mappings.lock().table.entry(id));
            let made = match backing {
                None | Some(Backing::Nothing) => None,
                Some(Backing::Foreign(memory)) => {
                    Some(self.port.wrap_memory(&self.process, memory))
                }
                Some(Backing::Fresh(layout)) => {
                    let host = entry.map(|entry| entry.host.start());
                    let is_filled = copies.peek().is_some_and(|it| {
                        (it.slot.index(), it.host.shape().bytes()) == (index, layout.size())
                    });
                    Some(self.allocate_as_step(Some(item), host, layout.size(), is_filled, || {
                        self.port.create_buffer(&self.process, layout)
                    }))
                }
            };
            if let Some(made) = made {
                buffers[index] =
                    Some(made.map_err(|cause| Error::Port { item: Some(item), cause })?);
            }
            let address = buffers[index].as_ref().map(|buffer| self.port.buffer_address(buffer));
            addresses.push(address.unwrap_or_default());
            if let Some((entry, address)) = entry.zip(address) {
                let is_new = backing.is_some();
                self.tell(Edge::End, &Step::Reference { item, entry, address, is_new });
            }
            while let Some(copy) = copies.next_if(|copy| copy.slot.index() == index) {
                let mut copies = Copies { device: self, buffers, events };
                // SAFETY: the conditions are the caller's, and the slot is bound.
                unsafe { copies.transfer_as_step(Way::ToDevice, copy, plan, addresses) }?;
            }
        }
        Ok(())
    }

    /// As [`Self::carry_out`], after [`Self::bind_stepwise`].
    ///
    /// # Safety
    /// As for [`Self::execute_at`].
    #[cold]
    pub(super) unsafe fn carry_out_stepwise(
        &self,
        execution: &mut Execution<P>,
        pipeline: &mut Option<P::Pipeline>,
    ) -> Result<(), Error> {
        let Execution {
            plan,
            addresses,
            buffers,
            events,
            messages,
            timers,
            is_published,
            is_queued,
            ..
        } = execution;
        timers.lap(Phase::Queue);
        let mut copies = Copies { device: self, buffers, events };
        for copy in
            plan.copies_in().iter().filter(|copy| *is_queued || !fills_new_buffer(plan, copy))
        {
            // SAFETY: the caller vouches for the plan's host memory.
            unsafe { copies.transfer_as_step(Way::ToDevice, copy, plan, addresses) }?;
        }
        for pointer in plan.pointers() {
            let step = Step::Attach {
                item: plan.slots()[pointer.slot.index()].item,
                address: displaced(addresses[pointer.slot.index()], pointer.at.start()),
                value: &pointer.value.resolve(addresses),
            };
            self.take_step(&step, || {
                copies.store_pointers(from_ref(pointer), addresses, &mut Vec::new())
            })?;
        }
        timers.lap(Phase::Send);
        if plan.call().is_some() {
            if !*is_queued {
                self.publish(plan, buffers, is_published, Table::settle);
            }
            // A lane or a stream keeps its pipeline in one place.
            let step = Step::Call { plan, addresses, pipeline: HostAddr::of(pipeline).get() };
            // SAFETY: the caller vouches for the kernel.
            let call = || unsafe { messages.call(self, pipeline, plan) };
            timers.sink = self.take_step(&step, call)?;
            timers.lap(Phase::Call);
        }
        for copy in plan.copies_out() {
            // SAFETY: the caller vouches for the plan's host memory.
            unsafe { copies.transfer_as_step(Way::ToHost, copy, plan, addresses) }?;
        }
        timers.lap(Phase::Receive);
        Ok(())
    }
}

impl<P: CoiPort> Copies<'_, P> {
    /// # Safety
    /// As for [`Self::transfer`].
    unsafe fn transfer_as_step(
        &mut self,
        way: Way,
        copy: &Transfer,
        plan: &Plan,
        addresses: &[DeviceAddr],
    ) -> Result<(), CoiError> {
        let item = plan.slots()[copy.slot.index()].item;
        let address = displaced(addresses[copy.slot.index()], copy.device.start());
        let step = Step::Copy { item, way, host: &copy.host, address };
        // SAFETY: the conditions are the caller's.
        self.device.take_step(&step, || unsafe { self.transfer(way, from_ref(copy)) })
    }
}

fn fills_new_buffer(plan: &Plan, copy: &Transfer) -> bool {
    matches!(
        plan.slots()[copy.slot.index()].buffer,
        SlotBuffer::Keep(_, Backing::Fresh(_)) | SlotBuffer::Temporary(Backing::Fresh(_))
    )
}

fn displaced(buffer: DeviceAddr, offset: impl Address) -> DeviceAddr {
    buffer.wrapping_offset(offset.get().cast_signed())
}
