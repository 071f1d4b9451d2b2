//! OpenMP's routines for device memory, which are the same in every compiler's library.

mod copies;
mod memory;
mod routine;

pub use self::copies::*;
pub use self::memory::*;
pub use self::routine::{FrontEnd, routine, status};

/// Exports each of the routines from the library that expands this, which is the given [`FrontEnd`].
#[macro_export]
macro_rules! export_routines {
    ($front_end:ty) => {
        const _: () = {
            use std::ffi::{c_int, c_void};

            $crate::export_routines! {
                $front_end;
                fn omp_target_memcpy(to: *mut c_void, from: *const c_void, len: u64, to_offset: u64,
                    from_offset: u64, to_device: c_int, from_device: c_int) -> c_int;
                fn omp_target_memcpy_rect(to: *mut c_void, from: *const c_void, element_size: u64,
                    rank: c_int, volume: *const u64, to_offsets: *const u64,
                    from_offsets: *const u64, to_extents: *const u64, from_extents: *const u64,
                    to_device: c_int, from_device: c_int) -> c_int;
                fn omp_target_memset(to: *mut c_void, value: c_int, len: u64, device: c_int) ->
                    *mut c_void;
                fn omp_target_memcpy_async(to: *mut c_void, from: *const c_void, len: u64,
                    to_offset: u64, from_offset: u64, to_device: c_int, from_device: c_int,
                    count: c_int, objects: *const c_void) -> c_int;
                fn omp_target_memcpy_rect_async(to: *mut c_void, from: *const c_void,
                    element_size: u64, rank: c_int, volume: *const u64, to_offsets: *const u64,
                    from_offsets: *const u64, to_extents: *const u64, from_extents: *const u64,
                    to_device: c_int, from_device: c_int, count: c_int, objects: *const c_void) ->
                    c_int;
                fn omp_target_memset_async(to: *mut c_void, value: c_int, len: u64, device: c_int,
                    count: c_int, objects: *const c_void) -> *mut c_void;
                fn omp_get_mapped_ptr(pointer: *const c_void, device: c_int) -> *mut c_void;
                fn omp_target_is_present(pointer: *const c_void, device: c_int) -> c_int;
                fn omp_target_is_accessible(pointer: *const c_void, size: u64, device: c_int) ->
                    c_int;
                fn omp_target_associate_ptr(host: *const c_void, memory: *const c_void, size: u64,
                    offset: u64, device: c_int) -> c_int;
                fn omp_target_disassociate_ptr(host: *const c_void, device: c_int) -> c_int;
                fn omp_target_alloc(size: u64, device: c_int) -> *mut c_void;
                fn omp_target_free(pointer: *mut c_void, device: c_int);
            }
        };
    };
    ($front_end:ty; $(fn $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "some of the routines are safe")]
        unsafe extern "C" fn $name($($parameter: $type),*) $(-> $result)? {
            // SAFETY: the program passes the arguments that OpenMP requires.
            unsafe { $crate::routines::$name::<$front_end>($($parameter),*) }
        }
    )*};
}
