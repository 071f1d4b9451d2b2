//! Copies between any two sides, as OpenMP's memory routines make them.

use std::fmt;

use offsim_domain::plan::Way;
use offsim_domain::section::{BoxAxis, MAX_RANK, Section};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, MapError, Span};
use offsim_ports::{CoiPort, copy_shaped};

use crate::check::Operation;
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

    /// Copies `len` bytes.
    ///
    /// # Safety
    /// These bytes are readable, and those of `to` are writable. No kernel is using either.
    pub unsafe fn copy_to(self, to: Self, len: ByteLen) -> Result<(), Error> {
        let most = if self.device.is_some() && to.device.is_some() { PART } else { u64::MAX };
        self.parts(len, most)?.zip(to.parts(len, most)?).try_for_each(|(source, target)| {
            // SAFETY: the conditions are the caller's.
            unsafe { copy(self.device, &source?.into(), to.device, &target?.into()) }
        })
    }

    /// Sets `len` bytes to `value`.
    ///
    /// # Safety
    /// They are writable, and no kernel is using them.
    pub unsafe fn fill(self, value: u8, len: ByteLen) -> Result<(), Error> {
        let filler = vec![value; len.get().min(PART) as usize];
        self.parts(len, PART)?.try_for_each(|part| {
            let part = part?;
            let filler = Span::of(&filler[..part.len().as_usize()]);
            // SAFETY: the caller vouches for the part, and the filler is as long.
            within(self.device, || unsafe { copy(None, &filler.into(), self.device, &part.into()) })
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
        // SAFETY: the conditions are the caller's.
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
/// `source` is readable, `target` is writable, and they have one size.
unsafe fn copy<P: CoiPort>(
    from: Option<&Device<P>>,
    source: &Section<HostAddr>,
    to: Option<&Device<P>>,
    target: &Section<HostAddr>,
) -> Result<(), Error> {
    source.extent().check_not_null().and(target.extent().check_not_null())?;
    let on_device = |section: &Section<HostAddr>| {
        Section::new(DeviceAddr::new(section.start().get()), section.shape().clone())
    };
    // SAFETY: the conditions are the caller's, and the staging area is ours.
    unsafe {
        match (from, to) {
            (None, None) => {
                copy_shaped(
                    source.start().as_ptr(),
                    source.shape(),
                    target.start().as_ptr(),
                    target.shape(),
                );
                Ok(())
            }
            (None, Some(device)) => device.copy(Way::ToDevice, source, &on_device(target)?),
            (Some(device), None) => device.copy(Way::ToHost, target, &on_device(source)?),
            (Some(first), Some(second)) => {
                let mut staging = vec![0u8; source.shape().bytes().as_usize()];
                let staged = Span::of_mut(&mut *staging).into();
                within(from.filter(|_| first.index == second.index), || {
                    copy(from, source, None, &staged).and_then(|()| copy(None, &staged, to, target))
                })
            }
        }
    }
}

/// Does `work`, which on a real `device` would put nothing on the link.
fn within<P: CoiPort, T>(device: Option<&Device<P>>, work: impl FnOnce() -> T) -> T {
    let operation = device.filter(|it| it.wants_operations()).map(|_| Operation::within_device());
    Operation::during(operation.as_ref(), work)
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
