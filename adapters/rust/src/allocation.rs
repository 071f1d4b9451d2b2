//! The memory of a buffer, apart from the type of its elements.

use std::panic::Location;
use std::sync::Arc;

use offsim_domain::intel::Parameter;
use offsim_domain::operation::Operation;
use offsim_domain::plan::{Layout, Way};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Span};

use crate::argument::Vars;
use crate::uses::{Access, Uses};
use crate::{Device, Error, ErrorKind};

/// Device memory that has no host copy. Dropping this frees it, once its queued uses are over.
#[derive(Debug)]
pub(crate) struct Allocation {
    pub(crate) device: Device,
    /// If this is empty, nothing is allocated.
    pub(crate) bytes: Span<DeviceAddr>,
    /// Where it was made. Findings name this place for the drop too, whose own place is not known.
    origin: &'static Location<'static>,
    uses: Uses,
}

/// Some of an allocation's bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part<'a> {
    allocation: &'a Allocation,
    pub(crate) bytes: Span<DeviceAddr>,
}

impl Allocation {
    pub(crate) fn new(
        device: &Device,
        layout: Layout,
        origin: &'static Location<'static>,
    ) -> Result<Self, Error> {
        let mut bytes = Span::empty(DeviceAddr::default());
        if layout.size().get() > 0 {
            let var = Parameter::Target { memory: bytes, copy: None, free_if: false };
            let operation = describe(device, origin, var).map(Arc::new);
            let start = device.inner.allocate_target(operation.as_ref(), layout)?;
            bytes = Span::new(start, layout.size()).map_err(offsim_runtime_host::Error::from)?;
        }
        Ok(Self { device: device.clone(), bytes, origin, uses: Uses::default() })
    }

    #[inline]
    pub(crate) fn whole(&self) -> Part<'_> {
        Part { allocation: self, bytes: self.bytes }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let var = Parameter::Target { memory: self.bytes, copy: None, free_if: true };
        let operation = describe(&self.device, self.origin, var);
        // SAFETY: no bytes move. Freeing fails only if the device is lost, and its memory with it.
        let _ = unsafe { self.device.transfer(operation, var, None) };
    }
}

impl<'a> Part<'a> {
    pub(crate) fn device(self) -> &'a Device {
        &self.allocation.device
    }

    /// The bytes from `start` to `end`, which lie in this part and count from its first.
    #[inline]
    pub(crate) fn slice(self, start: usize, end: usize) -> Self {
        let at = |offset: usize| DeviceAddr::new(self.bytes.start().get() + offset as u64);
        let bytes = Span::new(at(start), ByteLen::new((end - start) as u64));
        Self { bytes: bytes.expect("the bytes lie in an allocation"), ..self }
    }

    #[inline]
    pub(crate) fn access(self, is_write: bool) -> Access<'a> {
        let bytes = self.bytes.start().get()..self.bytes.end().get();
        Access { uses: &self.allocation.uses, bytes, is_write }
    }

    /// Adds the part to a kernel's variables.
    #[inline]
    pub(crate) fn lend(self, vars: &mut Vars<'a>, is_write: bool) -> Result<(), Error> {
        // Another device may have memory at the same address.
        if !vars.is_for(&self.device().inner) {
            return Err(Error::new(ErrorKind::Unmapped, "the buffer is on another device"));
        }
        vars.push(Parameter::Target { memory: self.bytes, copy: None, free_if: false });
        vars.accesses.push(self.access(is_write));
        Ok(())
    }

    /// The variable for a copy between this part and as many bytes at `host`, and its description
    /// for the observers.
    pub(crate) fn describe_copy(
        self,
        place: &'static Location<'static>,
        way: Way,
        host: HostAddr,
    ) -> (Parameter<'static>, Option<Operation>) {
        let var = Parameter::Target { memory: self.bytes, copy: Some((way, host)), free_if: false };
        (var, describe(self.device(), place, var))
    }
}

fn describe(
    device: &Device,
    place: &'static Location<'static>,
    var: Parameter<'_>,
) -> Option<Operation> {
    device.describe_transfer(place, "a buffer", var)
}
