//! OpenMP's routines that copy and fill memory, on any two sides.

use std::ffi::{c_int, c_void};

use offsim_domain::plan::Way;
use offsim_domain::section::{BoxAxis, MAX_RANK, Section};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, MapError, Span};
use offsim_ports::copy_shaped;
use offsim_runtime_host::Error;

use super::memory::{displaced, routine, side, status};
use crate::abi::c_array;
use crate::runtime::Device;

/// Between two devices, and for a fill, bytes pass through the host in parts of this size.
const PART: usize = 4 << 20;

/// Some bytes, and the side that has them.
enum Bytes {
    Host(Section<HostAddr>),
    Device(&'static Device, Section<DeviceAddr>),
}

impl Bytes {
    /// `section` is made of the caller's pointer, which only now turns out to be a device's.
    fn on(device: c_int, section: Section<HostAddr>) -> Result<Self, Error> {
        section.extent().check_not_null()?;
        Ok(match side(device)? {
            None => Self::Host(section),
            Some(device) => {
                let start = DeviceAddr::new(section.start().get());
                Self::Device(device, Section::new(start, section.shape().clone())?)
            }
        })
    }

    fn contiguous(device: c_int, span: Span<HostAddr>) -> Result<Self, Error> {
        Self::on(device, span.into())
    }

    /// # Safety
    /// These bytes are readable, those of `to` are writable, and there are as many of each.
    unsafe fn copy_to(&self, to: &Self) -> Result<(), Error> {
        // SAFETY: the conditions are the caller's, and the staging area is ours.
        unsafe {
            match (self, to) {
                (Self::Host(from), Self::Host(to)) => {
                    copy_shaped(
                        from.start().as_ptr(),
                        from.shape(),
                        to.start().as_ptr(),
                        to.shape(),
                    );
                    Ok(())
                }
                (Self::Host(from), Self::Device(device, to)) => {
                    device.copy(Way::ToDevice, from, to)
                }
                (Self::Device(device, from), Self::Host(to)) => device.copy(Way::ToHost, to, from),
                (Self::Device(_, from), Self::Device(..)) => {
                    let mut staging = vec![0u8; from.shape().bytes().as_usize()];
                    let staged = Self::Host(Span::of_mut(&mut *staging).into());
                    self.copy_to(&staged).and_then(|()| staged.copy_to(to))
                }
            }
        }
    }
}

/// The `len` bytes at `offset` from `pointer`, in parts.
fn parts(
    pointer: *const c_void,
    offset: usize,
    len: usize,
) -> Result<impl Iterator<Item = Result<Span<HostAddr>, MapError>>, MapError> {
    let whole = Span::<HostAddr>::new(displaced(pointer, offset)?, ByteLen::new(len as u64))?;
    Ok((0..len).step_by(PART).map(move |done| {
        Span::new(
            displaced(whole.start().as_ptr(), done)?,
            ByteLen::new(PART.min(len - done) as u64),
        )
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy(
    to: *mut c_void,
    from: *const c_void,
    len: usize,
    to_offset: usize,
    from_offset: usize,
    to_device: c_int,
    from_device: c_int,
) -> c_int {
    status("omp_target_memcpy", || {
        parts(from, from_offset, len)?.zip(parts(to, to_offset, len)?).try_for_each(|(from, to)| {
            let (from, to) =
                (Bytes::contiguous(from_device, from?)?, Bytes::contiguous(to_device, to?)?);
            // SAFETY: the caller vouches for both ranges.
            unsafe { from.copy_to(&to) }
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_rect(
    to: *mut c_void,
    from: *const c_void,
    element_size: usize,
    rank: c_int,
    volume: *const u64,
    to_offsets: *const u64,
    from_offsets: *const u64,
    to_dimensions: *const u64,
    from_dimensions: *const u64,
    to_device: c_int,
    from_device: c_int,
) -> c_int {
    if to.is_null() && from.is_null() {
        // This asks for the most dimensions that a copy may have.
        return (MAX_RANK as u32).cast_signed();
    }
    status("omp_target_memcpy_rect", || {
        let rank = usize::try_from(rank).map_err(|_| MapError::NegativeLength(rank.into()))?;
        if !(1..=MAX_RANK).contains(&rank) {
            return Err(MapError::Rank(rank).into());
        }
        let bytes = |device, array: *const c_void, offsets, dimensions| {
            // SAFETY: the caller passes `rank` numbers in each list that is not null.
            let lists = [dimensions, offsets, volume].map(|list| unsafe { c_array(list, rank) });
            let axes = lists[0].iter().zip(lists[1]).zip(lists[2]);
            let axes: Vec<_> =
                axes.map(|((&extent, &first), &count)| BoxAxis { extent, first, count }).collect();
            if axes.is_empty() {
                return Err(MapError::Rank(0).into());
            }
            let element = ByteLen::new(element_size as u64);
            Bytes::on(device, Section::of_box(HostAddr::of(array), element, &axes)?)
        };
        let from = bytes(from_device, from, from_offsets, from_dimensions)?;
        // SAFETY: the caller vouches for both arrays, and each box has the one volume.
        unsafe { from.copy_to(&bytes(to_device, to, to_offsets, to_dimensions)?) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memset(
    to: *mut c_void,
    value: c_int,
    len: usize,
    device: c_int,
) -> *mut c_void {
    routine("omp_target_memset", || {
        let filler = vec![value.to_le_bytes()[0]; len.min(PART)];
        parts(to, 0, len)?.try_for_each(|part| {
            let part = part?;
            let from = Bytes::Host(Span::of(&filler[..part.len().as_usize()]).into());
            // SAFETY: the caller vouches for the range, and the filler is as long.
            unsafe { from.copy_to(&Bytes::contiguous(device, part)?) }
        })
    });
    to
}
