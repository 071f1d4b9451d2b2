//! OpenACC's routines that work on a device's memory by its own addresses.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use offsim_domain::plan::Way;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Span};
use offsim_openmp_shared::activity;
use offsim_ports::CoiError;
use offsim_runtime_host::Error;
use offsim_runtime_host::openmp::Pointer;

use super::acc_queues::{SYNCHRONOUS, queue};
use crate::current_device::Choice;
use crate::directive::abort_on_failure;
use crate::library::Library;
use crate::library::fail;

/// Runs the body of the routine `name`. OpenACC has no way to report a failure, so that is fatal.
pub(super) fn required<T>(name: &str, body: impl FnOnce() -> Result<T, Error>) -> T {
    let place = || format!("in {name}");
    activity::during(&place, body).unwrap_or_else(|error| fail(error, |it| it.at(place())))
}

fn on_device(pointer: *mut c_void) -> DeviceAddr {
    DeviceAddr::new(HostAddr::of(pointer).get())
}

fn as_pointer(address: DeviceAddr) -> *mut c_void {
    HostAddr::new(address.get()).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn acc_malloc(size: u64) -> *mut c_void {
    match Choice::get().device() {
        _ if size == 0 => null_mut(),
        // SAFETY: `malloc` takes any size, and the program gets the only pointer to the block.
        None => unsafe { libc::malloc(size as usize) },
        Some((_, device)) => required("acc_malloc", || match device.allocate(ByteLen::new(size)) {
            Err(Error::Port { cause: CoiError::OutOfMemory { .. }, .. }) => Ok(null_mut()),
            outcome => outcome.map(as_pointer),
        }),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn acc_free(pointer: *mut c_void) {
    match Choice::get().device() {
        _ if pointer.is_null() => {}
        // SAFETY: OpenACC requires the pointer to be from `acc_malloc`, which has used `malloc` here.
        None => unsafe { libc::free(pointer) },
        Some((_, device)) => required("acc_free", || device.free_unmapped(on_device(pointer))),
    }
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn acc_deviceptr(pointer: *mut c_void) -> *mut c_void {
    let Some((_, device)) = Choice::get().device() else { return pointer };
    required("acc_deviceptr", || device.locate(HostAddr::of(pointer)))
        .map_or(null_mut(), as_pointer)
}

#[unsafe(no_mangle)]
extern "C" fn acc_hostptr(pointer: *mut c_void) -> *mut c_void {
    let Some((_, device)) = Choice::get().device() else { return pointer };
    required("acc_hostptr", || device.host_address(on_device(pointer))).unwrap_or_default().as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn acc_map_data(host: *mut c_void, memory: *mut c_void, size: u64) {
    if let Some((_, device)) = Choice::get().device() {
        required("acc_map_data", || {
            device.map_data(Span::new(HostAddr::of(host), ByteLen::new(size))?, on_device(memory))
        });
    }
}

#[unsafe(no_mangle)]
extern "C" fn acc_unmap_data(host: *mut c_void) {
    if let Some((_, device)) = Choice::get().device() {
        required("acc_unmap_data", || device.unmap_data(HostAddr::of(host)));
    }
}

/// Copies between the host and the current device, or within that device if there is no `way`.
///
/// # Safety
/// Both ranges are valid on their sides until the work of the queue with this `number` is over.
unsafe fn copy(
    name: &'static str,
    way: Option<Way>,
    [to, from]: [*mut c_void; 2],
    size: u64,
    number: c_int,
) {
    let (current, len) = (Choice::get().device(), ByteLen::new(size));
    let deferred = queue(number).zip(current);
    if let Some((queue, (Library { checker: Some(checker), .. }, device))) = deferred {
        // SAFETY: both ranges are valid now.
        let at_once = || unsafe { copy(name, way, [to, from], size, SYNCHRONOUS) };
        return checker.on_queue(device.index(), queue.number(), at_once);
    }
    required(name, || {
        if let (Some((queue, (library, device))), None) = (deferred, way) {
            // Such a copy passes through the host, so it waits for its turn here.
            library.wait(device, Some(queue), None)?;
        } else if let Some(((queue, (library, device)), way)) = deferred.zip(way) {
            let (host, memory) = if way == Way::ToHost { (to, from) } else { (from, to) };
            let host = Span::new(HostAddr::of(host), len)?.into();
            let memory = Span::new(on_device(memory), len)?.into();
            let watch = |signal: &_| abort_on_failure(signal, move || format!("in {name}"));
            // SAFETY: the host's range stays valid until the copy is over.
            return unsafe {
                library.queues.push_copy((device, queue), way, (&host, &memory), watch)
            };
        }
        let end = |pointer, is_host: bool| {
            Pointer::new(current.filter(|_| !is_host).map(|it| &**it.1), HostAddr::of(pointer))
        };
        // SAFETY: both ranges are valid on their sides.
        unsafe {
            end(from, way == Some(Way::ToDevice)).copy_to(end(to, way == Some(Way::ToHost)), len)
        }
    });
}

macro_rules! copies {
    ($($name:ident $asynchronous:ident => $way:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(to: *mut c_void, from: *mut c_void, size: u64) {
            // SAFETY: OpenACC requires both ranges to be valid.
            unsafe { copy(stringify!($name), $way, [to, from], size, SYNCHRONOUS) };
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $asynchronous(to: *mut c_void, from: *mut c_void, size: u64, number: c_int) {
            // SAFETY: OpenACC requires both ranges to stay valid until the copy is over.
            unsafe { copy(stringify!($asynchronous), $way, [to, from], size, number) };
        }
    )*};
}

copies! {
    acc_memcpy_to_device acc_memcpy_to_device_async => Some(Way::ToDevice);
    acc_memcpy_from_device acc_memcpy_from_device_async => Some(Way::ToHost);
    acc_memcpy_device acc_memcpy_device_async => None;
}
