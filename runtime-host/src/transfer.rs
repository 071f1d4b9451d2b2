//! The copies of a plan, on a backend with or without strided copies.

use offsim_domain::plan::{PointerStore, Slot, Transfer, Way};
use offsim_domain::section::{Section, paired_runs};
use offsim_domain::{DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::{CoiError, CoiPort};

use crate::Device;

/// The most copies that are pending at once, so that a large section split into runs needs no
/// list of them all.
const MAX_PENDING: usize = 256;

/// Starts copies together, and waits for them together.
pub(crate) struct Copies<'a, P: CoiPort> {
    pub(crate) device: &'a Device<P>,
    /// By slot. All are bound.
    pub(crate) buffers: &'a [Option<P::Buffer>],
    /// The copies that are pending. There are none between calls.
    pub(crate) events: &'a mut Vec<P::Event>,
}

impl<P: CoiPort> Copies<'_, P> {
    /// # Safety
    /// The host side of each transfer is readable, or writable if it is the destination.
    #[inline]
    pub(crate) unsafe fn transfer(
        &mut self,
        way: Way,
        transfers: &[Transfer],
    ) -> Result<(), CoiError> {
        let takes_sections = self.device.port.capabilities().strided_copies;
        for Transfer { host, slot, device } in transfers {
            // SAFETY: the caller vouches for `host`, and no copy is pending when we return.
            unsafe {
                if takes_sections {
                    self.start(way, *slot, device, host)?;
                    continue;
                }
                for (device, host) in paired_runs(device, host) {
                    self.start(way, *slot, &device.into(), &host.into())?;
                }
            }
        }
        self.finish()
    }

    /// Stores pointers, whose values are put in `values` to be copied from there.
    #[inline]
    pub(crate) fn store_pointers(
        &mut self,
        pointers: &[PointerStore],
        addresses: &[DeviceAddr],
        values: &mut Vec<u64>,
    ) -> Result<(), CoiError> {
        values.clear();
        values.extend(pointers.iter().map(|pointer| pointer.value.resolve(addresses)));
        for (PointerStore { slot, at, .. }, value) in pointers.iter().zip(&*values) {
            // SAFETY: `values` is borrowed until no copy is pending.
            unsafe { self.start(Way::ToDevice, *slot, &(*at).into(), &Span::of(value).into()) }?;
        }
        self.finish()
    }

    /// After a failure, no copy is pending.
    ///
    /// # Safety
    /// `host` stays valid for the copy until this has failed, or [`Self::finish`] has returned.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "moving its result costs more than a small copy")]
    unsafe fn start(
        &mut self,
        way: Way,
        slot: Slot,
        device: &Section<Offset>,
        host: &Section<HostAddr>,
    ) -> Result<(), CoiError> {
        if self.events.len() == MAX_PENDING {
            self.finish()?;
        }
        let Device { port, process, .. } = self.device;
        let buffer = self.buffers[slot.index()].as_ref().expect("slots are bound before any copy");
        // SAFETY: the conditions are the caller's.
        let started = unsafe {
            match way {
                Way::ToDevice => port.write(process, buffer, device, host, &[]),
                Way::ToHost => port.read(process, buffer, device, host, &[]),
            }
        };
        match started {
            Ok(event) if port.was_immediate(&event) => {}
            Ok(event) => self.events.push(event),
            Err(error) => {
                let _later = self.wait_for_all();
                return Err(error);
            }
        }
        Ok(())
    }

    #[inline]
    fn finish(&mut self) -> Result<(), CoiError> {
        if self.events.is_empty() { Ok(()) } else { self.wait_for_all() }
    }

    /// Waits for every pending copy, even after a failure, since each holds the user's memory.
    /// The first failure is the result.
    #[inline(never)]
    fn wait_for_all(&mut self) -> Result<(), CoiError> {
        let Device { port, process, .. } = self.device;
        self.events.drain(..).map(|event| port.wait(process, &event)).fold(Ok(()), Result::and)
    }
}
