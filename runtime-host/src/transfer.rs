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
        let started = transfers.iter().try_for_each(|Transfer { host, slot, device }| {
            // SAFETY: the caller vouches for `host`, and `finish` waits before we return.
            unsafe {
                if takes_sections {
                    return self.start(way, *slot, device, host);
                }
                paired_runs(device, host).try_for_each(|(device, host)| {
                    self.start(way, *slot, &device.into(), &host.into())
                })
            }
        });
        self.finish(started)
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
        let started = pointers.iter().zip(&*values).try_for_each(|(pointer, value)| {
            // SAFETY: `values` is borrowed until `finish` has waited.
            unsafe {
                self.start(Way::ToDevice, pointer.slot, &pointer.at.into(), &Span::of(value).into())
            }
        });
        self.finish(started)
    }

    /// # Safety
    /// `host` stays valid for the copy until [`Self::finish`] has returned.
    #[inline]
    unsafe fn start(
        &mut self,
        way: Way,
        slot: Slot,
        device: &Section<Offset>,
        host: &Section<HostAddr>,
    ) -> Result<(), CoiError> {
        if self.events.len() == MAX_PENDING {
            self.finish(Ok(()))?;
        }
        let Device { port, process, .. } = self.device;
        let buffer = self.buffers[slot.index()].as_ref().expect("slots are bound before any copy");
        // SAFETY: the conditions are the caller's.
        self.events.push(unsafe {
            match way {
                Way::ToDevice => port.write(process, buffer, device, host, &[]),
                Way::ToHost => port.read(process, buffer, device, host, &[]),
            }
        }?);
        Ok(())
    }

    /// Waits for every pending copy, even after a failure, since each holds the user's memory.
    /// The first failure is the result.
    #[inline]
    fn finish(&mut self, so_far: Result<(), CoiError>) -> Result<(), CoiError> {
        let Device { port, process, .. } = self.device;
        self.events.drain(..).map(|event| port.wait(process, &event)).fold(so_far, Result::and)
    }
}
