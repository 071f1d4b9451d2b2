//! Device memory and associations. Programs that were built for GCC's library call the five
//! `omp_target_*` routines that take pointers by their C++ names, so each is exported under both
//! names.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use offsim_backend::Port;
use offsim_domain::section::MAX_RANK;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, MapError, Span};
use offsim_liboffload_shared::libc_support::{aligned_malloc, array};
use offsim_runtime_host::Device;
use offsim_runtime_host::openmp::{Array, Pointer};

use super::queries::HOST;
use crate::problem::{Problem, routine};
use crate::runtime::Runtime;

/// The device with this number, or none for the host.
fn side(number: c_int) -> Result<Option<&'static Device<Port>>, Problem> {
    if number == HOST {
        return Ok(None);
    }
    let host = Runtime::host()?;
    Ok(Some(host.device(host.select(number)?)?))
}

fn pointer(address: *const c_void, device: c_int) -> Result<Pointer<'static, Port>, Problem> {
    Ok(Pointer::new(side(device)?, HostAddr::of(address)))
}

fn as_pointer(address: DeviceAddr) -> *mut c_void {
    std::ptr::without_provenance_mut(address.get() as usize)
}

/// Runs the body of a [`routine`] that returns 0 on success, and 1 on failure.
fn status(name: &str, body: impl FnOnce() -> Result<(), Problem>) -> c_int {
    routine(name, body).is_none().into()
}

#[unsafe(export_name = "_Z16__offload_mallocmm")]
extern "C" fn offload_malloc(size: usize, align: usize) -> *mut c_void {
    aligned_malloc(size, align)
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_alloc(size: usize, device: c_int) -> *mut c_void {
    let allocate = || match side(device)? {
        _ if size == 0 => Ok(null_mut()),
        // SAFETY: `malloc` accepts any size, and returns null if it cannot allocate that much.
        None => Ok(unsafe { libc::malloc(size) }),
        Some(device) => Ok(as_pointer(device.allocate(ByteLen::new(size as u64))?)),
    };
    routine("omp_target_alloc", allocate).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_free(memory: *mut c_void, device: c_int) {
    routine("omp_target_free", || {
        match side(device)? {
            _ if memory.is_null() => {}
            // SAFETY: OpenMP requires a live pointer from `omp_target_alloc` for the same device,
            // and for the host that came from `malloc`.
            None => unsafe { libc::free(memory) },
            Some(device) => device.free(DeviceAddr::new(memory.addr() as u64))?,
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn _Offload_find_associated_mic_memory(
    device: c_int,
    address: *const c_void,
    host_start: Option<&mut MaybeUninit<*mut c_void>>,
    len: Option<&mut MaybeUninit<u64>>,
    device_start: Option<&mut MaybeUninit<*mut c_void>>,
    offset: Option<&mut MaybeUninit<i64>>,
    is_static: Option<&mut MaybeUninit<c_int>>,
) -> c_int {
    let find = || {
        let host = Runtime::host()?;
        Ok(host.describe(host.select(device)?, HostAddr::of(address))?)
    };
    let Some((found, copy)) = routine("_Offload_find_associated_mic_memory", find).flatten() else {
        return 0;
    };
    host_start.map(|place| place.write(found.host.start().as_ptr()));
    len.map(|place| place.write(found.host.len().get()));
    device_start.map(|place| place.write(as_pointer(copy)));
    offset.map(|place| place.write(found.offset));
    is_static.map(|place| place.write(found.references.is_none().into()));
    found.references.unwrap_or(1).try_into().unwrap_or(c_int::MAX)
}

macro_rules! under_both_names {
    ($($mangled:literal fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> c_int $body

        const _: () = {
            #[unsafe(export_name = $mangled)]
            unsafe extern "C" fn for_cxx($($parameter: $type),*) -> c_int {
                // SAFETY: this is the same routine under its C++ name, so its caller has met the
                // same conditions.
                unsafe { $name($($parameter),*) }
            }
        };
    )*};
}

under_both_names! {
    "_Z21omp_target_is_presentPvi"
    fn omp_target_is_present(address: *const c_void, device: c_int) {
        let locate = || Ok(side(device)?.map(|it| it.locate(HostAddr::of(address))).transpose()?);
        routine("omp_target_is_present", locate).flatten().flatten().is_some().into()
    }

    "_Z17omp_target_memcpyPvS_mmmii"
    fn omp_target_memcpy(
        to: *mut c_void,
        from: *const c_void,
        len: u64,
        to_offset: u64,
        from_offset: u64,
        to_device: c_int,
        from_device: c_int,
    ) {
        status("omp_target_memcpy", || {
            let from = pointer(from, from_device)?.displaced(from_offset)?;
            let to = pointer(to, to_device)?.displaced(to_offset)?;
            // SAFETY: OpenMP requires the source to be readable and the destination writable for
            // `len` bytes, each on the device that it is given with.
            Ok(unsafe { from.copy_to(to, ByteLen::new(len)) }?)
        })
    }

    "_Z22omp_target_memcpy_rectPvS_miPKmS1_S1_S1_S1_ii"
    fn omp_target_memcpy_rect(
        to: *mut c_void,
        from: *const c_void,
        element_size: u64,
        rank: c_int,
        volume: *const u64,
        to_offsets: *const u64,
        from_offsets: *const u64,
        to_extents: *const u64,
        from_extents: *const u64,
        to_device: c_int,
        from_device: c_int,
    ) {
        if to.is_null() && from.is_null() {
            // This asks for the most dimensions that a copy may have.
            return (MAX_RANK as u32).cast_signed();
        }
        // SAFETY: OpenMP requires `rank` numbers in each list, and that each array has the extents
        // that it is given with, on its own device.
        status("omp_target_memcpy_rect", || unsafe {
            let list = |first| array(first, rank).unwrap_or_default();
            let [to, from] = [
                (pointer(to, to_device)?, to_extents, to_offsets),
                (pointer(from, from_device)?, from_extents, from_offsets),
            ]
            .map(|(start, extents, corner)| Array { start, extents: list(extents), corner: list(corner) });
            Ok(from.copy_box_to(&to, ByteLen::new(element_size), list(volume))?)
        })
    }

    "_Z24omp_target_associate_ptrPvS_mmi"
    fn omp_target_associate_ptr(
        host: *const c_void,
        memory: *const c_void,
        size: u64,
        offset: u64,
        device: c_int,
    ) {
        status("omp_target_associate_ptr", || {
            let host = Span::new(HostAddr::of(host), ByteLen::new(size))?.check_not_null()?;
            Span::new(HostAddr::of(memory), host.len())?.check_not_null()?;
            let copy = Span::new(DeviceAddr::new(memory.addr() as u64), ByteLen::new(offset))?.end();
            Ok(side(device)?.ok_or(MapError::AlreadyMapped(host))?.associate(host, copy)?)
        })
    }

    "_Z27omp_target_disassociate_ptrPvi"
    fn omp_target_disassociate_ptr(host: *const c_void, device: c_int) {
        let host = HostAddr::of(host);
        status("omp_target_disassociate_ptr", || {
            Ok(side(device)?.ok_or(MapError::NotAssociated(host))?.disassociate(host)?)
        })
    }
}
