//! The copies of a plan, on a backend with or without strided copies.

use offsim_domain::plan::{Plan, PointerStore, Slot, Transfer, Way};
use offsim_domain::section::{Section, paired_runs};
use offsim_domain::{Address, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::observer::{Edge, Interest, Step};
use offsim_ports::{CoiError, CoiPort};

use super::process::Process;
use crate::observers::Notifier;

/// The most copies that are pending at once. A large section that is split into its runs then
/// needs no list of them all.
const MAX_PENDING: usize = 256;

/// The buffer of each of a plan's slots, and its address.
pub(crate) struct Bindings<P: CoiPort> {
    /// A slot has no buffer until it is bound, or if it stands for no memory.
    pub(super) buffers: Vec<Option<P::Buffer>>,
    /// The addresses of the slots that are bound so far.
    pub(crate) addresses: Vec<DeviceAddr>,
}

impl<P: CoiPort> Bindings<P> {
    fn address(&self, slot: Slot, offset: Offset) -> DeviceAddr {
        self.addresses[slot.index()].wrapping_offset(offset.get().cast_signed())
    }
}

/// A batch of copies, which run side by side on a backend that can do so.
pub(super) struct Copies<'a, P: CoiPort> {
    process: &'a Process<P>,
    notifier: &'a Notifier<'a>,
    plan: &'a Plan,
    pending: &'a mut Vec<P::Event>,
}

impl<'a, P: CoiPort> Copies<'a, P> {
    /// Lets `start` start copies, and then waits for them all. It waits even if `start` fails,
    /// since each pending copy holds the user's memory. `pending` is only storage.
    #[inline]
    pub(super) fn batch<E: From<CoiError>>(
        process: &'a Process<P>,
        notifier: &'a Notifier<'a>,
        plan: &'a Plan,
        pending: &'a mut Vec<P::Event>,
        start: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut copies = Self { process, notifier, plan, pending };
        let started = start(&mut copies);
        if copies.pending.is_empty() {
            return started;
        }
        let finished = copies.wait();
        started.and(finished.map_err(E::from))
    }

    /// Starts one of the plan's copies, whose slot is bound.
    ///
    /// # Safety
    /// Until the batch is over, the copy's host bytes are readable, or writable if they are its
    /// destination.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "moving the result costs more than a small copy")]
    pub(super) unsafe fn transfer(
        &mut self,
        bindings: &Bindings<P>,
        way: Way,
        Transfer { host, slot, device }: &Transfer,
    ) -> Result<(), CoiError> {
        let plan = self.plan;
        let step = || Step::Copy {
            item: plan.slots()[slot.index()].item,
            way,
            host,
            address: bindings.address(*slot, device.start()),
            shape: device.shape(),
        };
        self.notifier.step(Edge::Begin, step);
        if self.process.port.capabilities().strided_copies {
            // SAFETY: `host` is valid for this direction until the batch is over.
            unsafe { self.start(bindings, way, *slot, device, host) }?;
        } else {
            for (device, host) in paired_runs(device, host) {
                // SAFETY: each run is a part of `host`, which is valid until the batch is over.
                unsafe { self.start(bindings, way, *slot, &device.into(), &host.into()) }?;
            }
        }
        self.end_step(step)
    }

    /// Starts to store `value` in one of the plan's pointers, whose slot is bound.
    #[inline]
    pub(super) fn attach(
        &mut self,
        bindings: &Bindings<P>,
        &PointerStore { slot, at, .. }: &PointerStore,
        value: &'a u64,
    ) -> Result<(), CoiError> {
        let plan = self.plan;
        let step = || Step::Attach {
            item: plan.slots()[slot.index()].item,
            address: bindings.address(slot, at.start()),
            value,
        };
        self.notifier.step(Edge::Begin, step);
        // SAFETY: `value` is borrowed for `'a`, which outlasts the batch.
        unsafe { self.start(bindings, Way::ToDevice, slot, &at.into(), &Span::of(value).into()) }?;
        self.end_step(step)
    }

    /// An observer may look at the bytes when a copy ends, so the copy must be over by then.
    #[inline]
    fn end_step<'s>(&mut self, step: impl FnOnce() -> Step<'s>) -> Result<(), CoiError> {
        if self.notifier.wants(Interest::STEPS) {
            self.wait()?;
            self.notifier.step(Edge::End, step);
        }
        Ok(())
    }

    /// # Safety
    /// Until the batch is over, `host` is readable, or writable if it is the destination.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "moving the result costs more than a small copy")]
    unsafe fn start(
        &mut self,
        bindings: &Bindings<P>,
        way: Way,
        slot: Slot,
        device: &Section<Offset>,
        host: &Section<HostAddr>,
    ) -> Result<(), CoiError> {
        if self.pending.len() == MAX_PENDING {
            self.wait()?;
        }
        let Process { port, handle, .. } = self.process;
        let buffer = bindings.buffers[slot.index()].as_ref().expect("a copy's slot is bound");
        // SAFETY: `host` is valid until the batch is over, and the batch waits for the event.
        let event = unsafe {
            match way {
                Way::ToDevice => port.write(handle, buffer, device, host, &[]),
                Way::ToHost => port.read(handle, buffer, device, host, &[]),
            }
        }?;
        if !port.was_immediate(&event) {
            self.pending.push(event);
        }
        Ok(())
    }

    /// Waits for every pending copy, even after one has failed, and gives the first failure.
    #[inline(never)]
    fn wait(&mut self) -> Result<(), CoiError> {
        let Process { port, handle, .. } = self.process;
        self.pending.drain(..).map(|event| port.wait(handle, &event)).fold(Ok(()), Result::and)
    }
}
