//! OpenMP's routines for associations, and what all routines have in common.

use std::ffi::{c_int, c_void};

use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, MapError, Span};
use offsim_ports::CoiError;
use offsim_runtime_host::Error;

use crate::activity::Activity;
use crate::device;
use crate::fatal::Problem;
use crate::requirements::Memory;
use crate::runtime::{Device, Runtime};
use crate::watch::Pairing;

/// The device with this number, or none for the memory of this very process.
pub(super) fn side(number: c_int) -> Result<Option<&'static Device>, Error> {
    match (Runtime::get(), device::identity()) {
        (Some(runtime), _) if runtime.is_host(number.into()) => Ok(None),
        (Some(runtime), _) if runtime.device_count() > 0 => runtime.device(number.into()).map(Some),
        (None, Some(identity)) if identity.index.cast_signed() == number => Ok(None),
        _ => Err(CoiError::NoSuchEngine { index: number.into(), count: 0 }.into()),
    }
}

/// Runs the body of the routine `name`. Its result has no room for the cause of a failure, so a
/// warning gives that. Only a dead device ends the program, since its data is lost.
pub(super) fn routine<T>(name: &str, body: impl FnOnce() -> Result<T, Error>) -> Option<T> {
    let place = || format!("in {name}");
    match (Activity { place: &place, construct: None }).during(body) {
        Ok(value) => Some(value),
        Err(error @ Error::Port { cause: CoiError::ProcessDied(_), .. }) => {
            Problem::from(error).at(place()).abort()
        }
        Err(error) => {
            tracing::warn!("{name} failed: {}", Problem::from(error));
            None
        }
    }
}

/// As [`routine`], for one that returns 0 on success.
pub(super) fn status(name: &str, body: impl FnOnce() -> Result<(), Error>) -> c_int {
    routine(name, body).map_or(-1, |()| 0)
}

/// The address `offset` bytes after `pointer`.
pub(super) fn displaced<A: Address>(pointer: *const c_void, offset: usize) -> Result<A, MapError> {
    Span::new(A::new(HostAddr::of(pointer).get()), ByteLen::new(offset as u64)).map(Span::end)
}

pub(super) fn as_pointer(address: DeviceAddr) -> *mut c_void {
    std::ptr::without_provenance_mut(address.get() as usize)
}

fn mapped_pointer(name: &str, pointer: *mut c_void, device: c_int) -> *mut c_void {
    let locate = || match side(device)? {
        None => Ok(pointer),
        Some(device) => {
            Ok(device.locate(HostAddr::of(pointer))?.map(as_pointer).unwrap_or_default())
        }
    };
    routine(name, locate).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_mapped_ptr(pointer: *mut c_void, device: c_int) -> *mut c_void {
    let mapped = mapped_pointer("omp_get_mapped_ptr", pointer, device);
    let is_in_place = |it: &Runtime| {
        it.requirements.memory() == Memory::Shared
            && (0..it.device_count()).contains(&device.cast_unsigned())
    };
    if mapped.is_null() && Runtime::get().is_some_and(is_in_place) { pointer } else { mapped }
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_is_present(pointer: *mut c_void, device: c_int) -> c_int {
    (!mapped_pointer("omp_target_is_present", pointer, device).is_null()).into()
}

/// Whether kernels on `device` can use host memory as it is.
#[unsafe(no_mangle)]
extern "C" fn omp_target_is_accessible(_: *const c_void, _size: usize, device: c_int) -> c_int {
    let ask = || Ok(side(device)?.is_none_or(Device::is_unified));
    routine("omp_target_is_accessible", ask).unwrap_or(false).into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_associate_ptr(
    host: *const c_void,
    memory: *const c_void,
    size: usize,
    offset: usize,
    device: c_int,
) -> c_int {
    status("omp_target_associate_ptr", || {
        let len = ByteLen::new(size as u64);
        let host = Span::new(HostAddr::of(host), len)?.check_not_null()?;
        Span::new(HostAddr::of(memory), len)?.check_not_null()?;
        let device = side(device)?.ok_or(MapError::AlreadyMapped(host))?;
        let memory = displaced(memory, offset)?;
        Pairing::Associate(host, memory).around(device, || device.associate(host, memory))
    })
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_disassociate_ptr(host: *const c_void, device: c_int) -> c_int {
    let host = HostAddr::of(host);
    status("omp_target_disassociate_ptr", || {
        let device = side(device)?.ok_or(MapError::NotAssociated(host))?;
        Pairing::Disassociate(host).around(device, || device.disassociate(host))
    })
}
