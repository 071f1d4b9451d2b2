//! Copies between any two sides, as OpenMP's memory routines make them.

use std::fmt;
use std::sync::Arc;

use offsim_domain::operation::Operation;
use offsim_domain::plan::Way;
use offsim_domain::section::{BoxAxis, MAX_RANK, Section};
use offsim_domain::source::Directive;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, MapError, Span};
use offsim_ports::{CoiPort, copy_shaped};

use crate::{Device, Error};

/// Between two devices, and for a fill, bytes pass through the host in parts of this size.
const PART: u64 = 4 << 20;

/// A pointer of the program's, and the device whose memory it points at, unless that is the host's.
pub struct Pointer<'a, P: CoiPort> {
    device: Option<&'a Device<P>>,
    address: HostAddr,
}

/// A row-major array, and the first element of a box in it. The lists are outermost first.
#[derive(Debug)]
pub struct Array<'a, P: CoiPort> {
    /// The array's first element.
    pub start: Pointer<'a, P>,
    /// The array's length in each dimension.
    pub extents: &'a [u64],
    /// The box's first index in each dimension.
    pub corner: &'a [u64],
}

impl<'a, P: CoiPort> Pointer<'a, P> {
    /// `address` is the pointer's value, whichever side it means.
    pub fn new(device: Option<&'a Device<P>>, address: HostAddr) -> Self {
        Self { device, address }
    }

    /// The pointer `offset` bytes further on.
    pub fn displaced(self, offset: u64) -> Result<Self, MapError> {
        Ok(Self { address: Span::new(self.address, ByteLen::new(offset))?.end(), ..self })
    }

    /// Copies `len` bytes from here to `to`.
    ///
    /// # Safety
    /// `len` bytes are readable here, and writable at `to`. No kernel is using either range.
    pub unsafe fn copy_to(self, to: Self, len: ByteLen) -> Result<(), Error> {
        let most = if self.device.is_some() && to.device.is_some() { PART } else { u64::MAX };
        self.parts(len, most)?.zip(to.parts(len, most)?).try_for_each(|(source, target)| {
            // SAFETY: these are equally long parts of the readable and the writable range.
            unsafe { copy(self.device, &source?.into(), to.device, &target?.into()) }
        })
    }

    /// Sets `len` bytes to `value`.
    ///
    /// # Safety
    /// `len` bytes are writable here, and no kernel is using them.
    pub unsafe fn fill(self, value: u8, len: ByteLen) -> Result<(), Error> {
        let filler = vec![value; len.get().min(PART) as usize];
        let operation = self.device.and_then(|device| staged(device, true));
        self.parts(len, PART)?.try_for_each(|part| {
            let part = part?;
            let filler = Span::of(&filler[..part.len().as_usize()]);
            // SAFETY: the part lies in the writable range, and the filler is ours and as long.
            unsafe { copy_from_host(operation.as_ref(), &filler.into(), self.device, &part.into()) }
        })
    }

    fn parts(
        self,
        len: ByteLen,
        most: u64,
    ) -> Result<impl Iterator<Item = Result<Span<HostAddr>, MapError>>, MapError> {
        let whole = Span::new(self.address, len)?;
        Ok((whole.start().get()..whole.end().get()).step_by(most as usize).map(move |start| {
            Span::new(HostAddr::new(start), ByteLen::new(most.min(whole.end().get() - start)))
        }))
    }
}

impl<P: CoiPort> Array<'_, P> {
    /// Copies a box that has `volume` elements along each dimension.
    ///
    /// # Safety
    /// This box is readable, and that of `to` is writable. No kernel is using either.
    pub unsafe fn copy_box_to(
        &self,
        to: &Self,
        element: ByteLen,
        volume: &[u64],
    ) -> Result<(), Error> {
        let (source, target) = (self.section(element, volume)?, to.section(element, volume)?);
        // SAFETY: these are the readable and the writable box, and both have the size of `volume`.
        unsafe { copy(self.start.device, &source, to.start.device, &target) }
    }

    fn section(&self, element: ByteLen, volume: &[u64]) -> Result<Section<HostAddr>, MapError> {
        let axes = self.extents.iter().zip(self.corner).zip(volume).take(MAX_RANK + 1);
        let axes: Vec<_> =
            axes.map(|((&extent, &first), &count)| BoxAxis { extent, first, count }).collect();
        if !(1..=MAX_RANK).contains(&axes.len()) {
            return Err(MapError::Rank(
                self.extents.len().min(self.corner.len()).min(volume.len()),
            ));
        }
        Section::of_box(self.start.address, element, &axes)
    }
}

/// # Safety
/// `source` is readable, `target` is writable, and they have one size. No kernel is using either.
unsafe fn copy<P: CoiPort>(
    from: Option<&Device<P>>,
    source: &Section<HostAddr>,
    to: Option<&Device<P>>,
    target: &Section<HostAddr>,
) -> Result<(), Error> {
    source.extent().check_not_null()?;
    let Some(from) = from else {
        // SAFETY: `source` is the host's and readable, and `target` is writable.
        return unsafe { copy_from_host(None, source, to, target) };
    };
    target.extent().check_not_null()?;
    let Some(second) = to else {
        // SAFETY: `target` is the host's and writable, and no kernel is using `source`.
        return unsafe { from.copy(None, Way::ToHost, target, &on_device(source)?) };
    };
    let operation = staged(from, from.index() == second.index());
    let mut staging = vec![0u8; source.shape().bytes().as_usize()];
    let staged = Span::of_mut(&mut *staging).into();
    // SAFETY: the staging area is ours and has the size of both sections, which no kernel uses.
    unsafe {
        from.copy(operation.as_ref(), Way::ToHost, &staged, &on_device(source)?)?;
        copy_from_host(operation.as_ref(), &staged, to, target)
    }
}

/// # Safety
/// `source` is readable on the host, `target` is writable, and they have one size. No kernel is
/// using `target`.
unsafe fn copy_from_host<P: CoiPort>(
    operation: Option<&Arc<Operation>>,
    source: &Section<HostAddr>,
    to: Option<&Device<P>>,
    target: &Section<HostAddr>,
) -> Result<(), Error> {
    target.extent().check_not_null()?;
    if let Some(device) = to {
        // SAFETY: `source` is readable, and no kernel is using `target`.
        return unsafe { device.copy(operation, Way::ToDevice, source, &on_device(target)?) };
    }
    let (from, to) = (source.start().as_ptr(), target.start().as_ptr());
    // SAFETY: both sections are the host's, the first readable and the second writable.
    unsafe { copy_shaped(from, source.shape(), to, target.shape()) };
    Ok(())
}

/// The section that a pointer of the program's means, if it points at a device's memory.
fn on_device(section: &Section<HostAddr>) -> Result<Section<DeviceAddr>, MapError> {
    Section::new(DeviceAddr::new(section.start().get()), section.shape().clone())
}

/// Tells observers that copies go through memory of our own, and whether a real `device` would do
/// their work in place.
fn staged<P: CoiPort>(device: &Device<P>, is_within_device: bool) -> Option<Arc<Operation>> {
    device.is_observed().then(|| {
        let mut operation = Operation::new(Directive::ROUTINE, Vec::new());
        (operation.is_within_device, operation.is_staged) = (is_within_device, true);
        Arc::new(operation)
    })
}

impl<P: CoiPort> Clone for Pointer<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: CoiPort> Copy for Pointer<'_, P> {}

impl<P: CoiPort> fmt::Debug for Pointer<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pointer").field(&self.device).field(&self.address).finish()
    }
}
