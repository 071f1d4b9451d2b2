//! OpenACC's routines that do what a data directive with one item does.

use std::ffi::{c_int, c_void};

use offsim_domain::source::Model;
use offsim_domain::{ByteLen, HostAddr, Span};
use offsim_runtime_host::openmp::Action;

use super::acc_memory::{acc_deviceptr, required};
use super::acc_queues::{SYNCHRONOUS, queue};
use crate::abi::RawItem;
use crate::current_device::Choice;
use crate::directive::Directive;
use crate::items::Lifetime;

/// The start of gfortran's descriptor of an array of any rank. Its dimensions follow.
#[repr(C)]
struct Descriptor {
    start: *mut c_void,
    offset: usize,
    element_size: u64,
    version: i32,
    rank: u8,
    span: usize,
    /// The stride, the lower bound and the upper bound of each.
    dimensions: [[i64; 3]; 0],
}

/// The address and the size of a contiguous array.
///
/// # Safety
/// `array` is a whole descriptor.
unsafe fn bytes_of(array: *const Descriptor) -> (*mut c_void, u64) {
    // SAFETY: the descriptor has as many dimensions as its rank says.
    let (array, dimensions) = unsafe {
        let first = (&raw const (*array).dimensions).cast::<[i64; 3]>();
        (&*array, std::slice::from_raw_parts(first, (*array).rank.into()))
    };
    let extents =
        dimensions.iter().map(|[_, lower, upper]| (upper - lower + 1).max(0).cast_unsigned());
    (array.start, extents.fold(array.element_size, u64::saturating_mul))
}

/// Does what a directive would with one item of this map `kind`.
///
/// # Safety
/// The range is the program's, and stays until the work of the queue with this `number` is over.
unsafe fn run((action, kind): (Action, u16), start: *mut c_void, size: u64, number: c_int) {
    if let Some(device) = Choice::get().device() {
        let item = RawItem { address: start.expose_provenance() as u64, size, kind };
        let rules = (Model::OpenAcc, action, Lifetime::Dynamic);
        // SAFETY: this is the item that the compiler would emit for that range.
        unsafe { Directive::read(device, rules, [item].into_iter()).run_on(queue(number)) };
    }
}

/// Defines the three forms that gfortran calls of a routine whose first arguments are a range: with a
/// size of either kind, and with a whole array.
macro_rules! fortran_forms {
    ($name:ident($($more:ident)?) $(-> $result:ty)?) => {
        fortran_forms!($name($($more)?) $(-> $result)?, "_32_h_", i32);
        fortran_forms!($name($($more)?) $(-> $result)?, "_64_h_", i64);
        const _: () = {
            #[unsafe(export_name = concat!(stringify!($name), "_array_h_"))]
            unsafe extern "C" fn form(array: *const Descriptor $(, $more: &c_int)?) $(-> $result)? {
                // SAFETY: gfortran passes a descriptor, of an array that is as the routine needs it.
                unsafe {
                    let (start, size) = bytes_of(array);
                    $name(start, size $(, *$more)?)
                }
            }
        };
    };
    ($name:ident($($more:ident)?) $(-> $result:ty)?, $suffix:literal, $size:ty) => {
        const _: () = {
            #[unsafe(export_name = concat!(stringify!($name), $suffix))]
            unsafe extern "C" fn form(start: *mut c_void, size: &$size $(, $more: &c_int)?) $(-> $result)? {
                // SAFETY: the range is as the routine needs it.
                unsafe { $name(start, i64::from(*size).cast_unsigned() $(, *$more)?) }
            }
        };
    };
}

/// Defines routines with their asynchronous forms. Each is followed by its action and its map kind.
macro_rules! data_routines {
    ($($name:ident $($asynchronous:ident)? => $action:ident $kind:literal;)*) => {$(
        /// Those that map give the device's address, and nobody looks at what the others give.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(start: *mut c_void, size: u64) -> *mut c_void {
            // SAFETY: OpenACC requires the range to be the program's.
            unsafe { run((Action::$action, $kind), start, size, SYNCHRONOUS) };
            if matches!(Action::$action, Action::Enter) { acc_deviceptr(start) } else { start }
        }
        fortran_forms!($name() -> *mut c_void);
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $asynchronous(start: *mut c_void, size: u64, number: c_int) {
                // SAFETY: OpenACC requires the range to stay until the queue's work is over.
                unsafe { run((Action::$action, $kind), start, size, number) };
            }
            fortran_forms!($asynchronous(number));
        )?
    )*};
}

data_routines! {
    acc_create acc_create_async => Enter 0x00;
    acc_pcreate => Enter 0x00;
    acc_present_or_create => Enter 0x00;
    acc_copyin acc_copyin_async => Enter 0x01;
    acc_pcopyin => Enter 0x01;
    acc_present_or_copyin => Enter 0x01;
    acc_copyout acc_copyout_async => Exit 0x02;
    acc_copyout_finalize acc_copyout_finalize_async => Exit 0x82;
    acc_delete acc_delete_async => Exit 0x17;
    acc_delete_finalize acc_delete_finalize_async => Exit 0x07;
    acc_update_device acc_update_device_async => Update 0x81;
    acc_update_self acc_update_self_async => Update 0x82;
}

/// Defines routines that attach or detach a pointer, with their asynchronous forms.
macro_rules! pointer_routines {
    ($($name:ident $asynchronous:ident => $action:ident $kind:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(pointer: *mut c_void) {
            // SAFETY: OpenACC requires this to be the address of a pointer.
            unsafe { $asynchronous(pointer, SYNCHRONOUS) };
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $asynchronous(pointer: *mut c_void, number: c_int) {
            // SAFETY: OpenACC requires this to be the address of a pointer.
            unsafe { run((Action::$action, $kind), pointer, 0, number) };
        }
    )*};
}

pointer_routines! {
    acc_attach acc_attach_async => Enter 0x50;
    acc_detach acc_detach_async => Exit 0x51;
    acc_detach_finalize acc_detach_finalize_async => Exit 0xD1;
}

/// It only compares addresses. It is `unsafe` as the other routines with Fortran forms are.
#[unsafe(no_mangle)]
unsafe extern "C" fn acc_is_present(start: *mut c_void, size: u64) -> c_int {
    let is_present = |(_, device): (_, &crate::library::Device)| {
        required("acc_is_present", || {
            device.has_all_of(Span::new(HostAddr::of(start), ByteLen::new(size))?)
        })
    };
    (!start.is_null() && size != 0 && Choice::get().device().is_none_or(is_present)).into()
}
fortran_forms!(acc_is_present() -> c_int);
