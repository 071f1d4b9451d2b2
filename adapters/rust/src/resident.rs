//! Arrays that stay on a device.

use std::panic::Location;

use bytemuck::{Pod, cast_slice};
use offsim_domain::intel::{Direction, Parameter, Storage};
use offsim_domain::{ByteLen, HostAddr, Span};

use crate::argument::{Sealed, Vars, receive_slice};
use crate::axis::Selection;
use crate::staleness::Staleness;
use crate::uses::{Access, Uses};
use crate::{Argument, Axis, Device, Error};

const ALLOCATE: Storage = Storage::Associated { alloc_if: true, free_if: false };
const REUSE: Storage = Storage::Associated { alloc_if: false, free_if: false };
const FREE: Storage = Storage::Associated { alloc_if: false, free_if: true };

/// An array with one copy on the host and one on a device, which change independently until you
/// upload or download.
///
/// Pass `&resident` or `&mut resident` to [`Device::offload`] to give a kernel the device's copy.
/// Dropping it frees both. Its uses on the device keep their order, as those of a
/// [`Buffer`](crate::Buffer) do. If the runtime [checks](crate::Builder::check), reading one copy
/// while the other is newer is a finding.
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
    /// the borrow rules and `uses` hold for the device's copy too.
    host: Vec<T>,
    /// Where it was made. Findings name this place for the drop too, whose own place is not known.
    origin: &'static Location<'static>,
    uses: Uses,
    /// This is there only if the runtime checks.
    staleness: Option<Box<Staleness>>,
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
        let origin = Location::caller();
        transfer(origin, &device, &mut host, &Selection::Whole, Direction::In, ALLOCATE, None)?;
        let bytes = cast_slice(&host);
        let watch = |checker| Box::new(Staleness::new(checker, device.index(), origin, bytes));
        let staleness = device.checker.clone().map(watch);
        Ok(Self { device, host, origin, uses: Uses::default(), staleness })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.host.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.host.is_empty()
    }

    /// The host's copy. The [check](crate::Builder::check) takes this call as reading all of it, so
    /// ask for the length with [`len`](Self::len).
    #[track_caller]
    pub fn host(&self) -> &[T] {
        if let Some(staleness) = &self.staleness {
            staleness.host_read(Location::caller(), cast_slice(&self.host), || self.fetch());
        }
        &self.host
    }

    /// The host's copy, to be changed. Kernels see the change once it is uploaded.
    pub fn host_mut(&mut self) -> &mut [T] {
        if let Some(staleness) = &mut self.staleness {
            staleness.host_write(cast_slice(&self.host));
        }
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
        let Self { device, host, uses, staleness, .. } = self;
        let access = access_to(uses, direction.is_in());
        transfer(Location::caller(), device, host, selection, direction, REUSE, Some(&access))?;
        if let Some(staleness) = staleness {
            let is_section_upload = direction.is_in() && !matches!(selection, Selection::Whole);
            staleness.copy(is_section_upload, || fetch(device, cast_slice(host), uses));
        }
        Ok(host)
    }

    fn fetch(&self) -> Vec<u8> {
        fetch(&self.device, cast_slice(&self.host), &self.uses)
    }

    #[inline]
    fn lend<'a>(&'a self, vars: &mut Vars<'a>, is_write: bool) {
        let span = Span::of(self.host.as_slice());
        vars.push(Parameter::Pointer { span, direction: Direction::NoCopy, storage: REUSE });
        vars.accesses.push(access_to(&self.uses, is_write));
        if let Some(staleness) = &self.staleness
            && vars.is_for(&self.device.inner)
        {
            if is_write {
                staleness.kernel_write(vars.place);
            } else {
                let host = cast_slice(&self.host);
                staleness.kernel_read(vars.place, vars.argument(), host, || self.fetch());
            }
        }
    }
}

/// The device's copy of `host`, once its queued writes are over. A lost device has no bytes.
fn fetch(Device { inner: device, .. }: &Device, host: &[u8], uses: &Uses) -> Vec<u8> {
    let peek = || {
        access_to(uses, false).wait(device).ok()?;
        // An empty array has no copy.
        host.first()?;
        let start = device.locate(HostAddr::of(host)).ok()??;
        device.peek(Span::new(start, ByteLen::of(host)).ok()?).ok()
    };
    peek().unwrap_or_default()
}

/// A kernel always gets the whole array, so a section's copy counts as one of all its bytes.
#[inline]
fn access_to(uses: &Uses, is_write: bool) -> Access<'_> {
    Access { uses, bytes: 0..u64::MAX, is_write }
}

fn transfer<T: Pod>(
    place: &'static Location<'static>,
    device: &Device,
    host: &mut [T],
    selection: &Selection,
    direction: Direction,
    storage: Storage,
    access: Option<&Access<'_>>,
) -> Result<(), Error> {
    let var = selection.describe(Span::of_mut(host), direction, storage)?;
    let operation = device.describe_transfer(place, "a resident", var);
    // SAFETY: `host` is borrowed mutably for this blocking call, and any bytes are a valid `Pod`.
    // There is no access only for memory that is new, or that is freed with no copy.
    unsafe { device.transfer(operation, var, access) }.map_err(|error| error.in_offload(place))
}

impl<T: Pod> Drop for Resident<T> {
    fn drop(&mut self) {
        // A queued offload keeps the device's copy until it is over, and never uses the host's.
        // Freeing fails only if the device is lost, and its memory with it.
        let _ = transfer(
            self.origin,
            &self.device,
            &mut self.host,
            &Selection::Whole,
            Direction::NoCopy,
            FREE,
            None,
        );
    }
}

impl<T: Pod> Sealed for &Resident<T> {}

impl<T: Pod> Argument for &Resident<T> {
    type Parameter<'device> = &'device [T];
    type Borrowed = ();

    #[inline]
    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        self.lend(vars, false);
        Ok(())
    }

    receive_slice!(&);
}

impl<T: Pod> Sealed for &mut Resident<T> {}

impl<T: Pod> Argument for &mut Resident<T> {
    type Parameter<'device> = &'device mut [T];
    type Borrowed = ();

    #[inline]
    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        self.lend(vars, true);
        Ok(())
    }

    receive_slice!(&mut);
}
