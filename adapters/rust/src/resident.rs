//! Arrays that stay on a device.

use std::panic::Location;

use bytemuck::Pod;
use offsim_domain::Span;
use offsim_domain::intel::{Direction, Parameter, Storage};

use crate::argument::{Sealed, Vars, receive_slice};
use crate::axis::Selection;
use crate::{Argument, Axis, Device, Error};

const ALLOCATE: Storage = Storage::Associated { alloc_if: true, free_if: false };
const REUSE: Storage = Storage::Associated { alloc_if: false, free_if: false };
const FREE: Storage = Storage::Associated { alloc_if: false, free_if: true };

/// An array with one copy on the host and one on a device, which change independently until you
/// upload or download.
///
/// Pass `&resident` or `&mut resident` to [`Device::offload`] to give a kernel the device's copy.
/// Dropping it frees both.
///
/// ```
/// let device = offsim::Runtime::new()?.device(0)?;
/// let mut counts = device.resident(&[1u32, 2, 3])?;
/// for _ in 0..3 {
///     device.offload((&mut counts,), |counts| counts.iter_mut().for_each(|count| *count *= 2))?;
/// }
/// assert_eq!(counts.host(), [1, 2, 3]);
/// assert_eq!(counts.download()?, [8, 16, 24]);
/// # Ok::<(), offsim::Error>(())
/// ```
#[derive(Debug)]
pub struct Resident<T: Pod> {
    device: Device,
    /// Its address is the key of the association, so it is never reallocated. Since it is owned,
    /// the borrow rules hold for the device's copy too.
    host: Vec<T>,
    /// Where it was made. Findings name this place for the drop too, whose own place is not known.
    origin: &'static Location<'static>,
}

impl Device {
    /// Copies `data` to the device, where it stays from one offload to the next.
    #[track_caller]
    pub fn resident<T: Pod>(&self, data: &[T]) -> Result<Resident<T>, Error> {
        Resident::new(self.clone(), data.to_vec())
    }
}

impl<T: Pod> Resident<T> {
    #[track_caller]
    fn new(device: Device, mut host: Vec<T>) -> Result<Self, Error> {
        transfer(
            Location::caller(),
            &device,
            &mut host,
            &Selection::Whole,
            Direction::In,
            ALLOCATE,
        )?;
        Ok(Self { device, host, origin: Location::caller() })
    }

    /// The host's copy.
    pub fn host(&self) -> &[T] {
        &self.host
    }

    /// The host's copy, to be changed. Kernels see the change once it is uploaded.
    pub fn host_mut(&mut self) -> &mut [T] {
        &mut self.host
    }

    /// Copies the host's elements to the device.
    #[track_caller]
    pub fn upload(&mut self) -> Result<(), Error> {
        self.update(&Selection::Whole, Direction::In).map(drop)
    }

    /// Copies a section of the host's elements to the device.
    #[track_caller]
    pub fn upload_section(&mut self, axes: &[Axis]) -> Result<(), Error> {
        self.update(&Selection::of(&self.host, axes), Direction::In).map(drop)
    }

    /// Copies the device's elements to the host, and returns the host's copy.
    #[track_caller]
    pub fn download(&mut self) -> Result<&[T], Error> {
        self.update(&Selection::Whole, Direction::Out)
    }

    /// Copies a section of the device's elements to the host, and returns the host's whole copy.
    #[track_caller]
    pub fn download_section(&mut self, axes: &[Axis]) -> Result<&[T], Error> {
        self.update(&Selection::of(&self.host, axes), Direction::Out)
    }

    #[track_caller]
    fn update(&mut self, selection: &Selection, direction: Direction) -> Result<&[T], Error> {
        transfer(Location::caller(), &self.device, &mut self.host, selection, direction, REUSE)?;
        Ok(&self.host)
    }

    fn in_place(&self) -> Parameter<'static> {
        Parameter::Pointer {
            span: Span::of(self.host()),
            direction: Direction::NoCopy,
            storage: REUSE,
        }
    }
}

fn transfer<T: Pod>(
    place: &'static Location<'static>,
    device: &Device,
    host: &mut [T],
    selection: &Selection,
    direction: Direction,
    storage: Storage,
) -> Result<(), Error> {
    let var = selection.describe(Span::of_mut(host), direction, storage)?;
    // SAFETY: `host` is borrowed mutably for this blocking call, and any bytes are a valid `Pod`.
    unsafe { device.transfer(place, var) }
}

impl<T: Pod> Drop for Resident<T> {
    fn drop(&mut self) {
        // Freeing fails only if the device is lost, and its memory with it.
        let _ = transfer(
            self.origin,
            &self.device,
            &mut self.host,
            &Selection::Whole,
            Direction::NoCopy,
            FREE,
        );
    }
}

impl<T: Pod> Sealed for &Resident<T> {}

impl<T: Pod> Argument for &Resident<T> {
    type Parameter<'device> = &'device [T];

    #[inline]
    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        vars.push(self.in_place());
        Ok(())
    }

    receive_slice!(&);
}

impl<T: Pod> Sealed for &mut Resident<T> {}

impl<T: Pod> Argument for &mut Resident<T> {
    type Parameter<'device> = &'device mut [T];

    #[inline]
    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        vars.push(self.in_place());
        Ok(())
    }

    receive_slice!(&mut);
}
