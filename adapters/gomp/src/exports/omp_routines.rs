//! OpenMP's routines whose answers depend on the devices.

use std::ffi::{c_int, c_void};

use offsim_openmp_shared::identity;
use offsim_openmp_shared::routines::FrontEnd;

use crate::libgomp::Settings;
use crate::library::{Caller, Gcc, Library, caller, libgomp, library};
use crate::target_tasks::Clause;

offsim_openmp_shared::export_routines!(Gcc);

impl FrontEnd for Gcc {
    type Settings = Settings;

    fn caller() -> Caller {
        library().map(Library::prepare);
        caller()
    }

    unsafe fn later(count: c_int, objects: *const c_void, work: impl FnOnce() + 'static) {
        /// The size of GCC's `omp_depend_t`.
        const OBJECT: usize = 16;
        let count = if objects.is_null() { 0 } else { count.try_into().unwrap_or(0) };
        let after: Vec<_> = (0..count).map(|at| objects.wrapping_byte_add(at * OBJECT)).collect();
        // After a zero come the number of all entries, and those of the three sorts that are no objects.
        let header = [0, after.len(), 0, 0, 0].map(std::ptr::without_provenance);
        let mut list = [&header[..], &after].concat();
        let list = if after.is_empty() { std::ptr::null_mut() } else { list.as_mut_ptr().cast() };
        // SAFETY: that is the compiler's form of a list of objects, each of which is initialised. `work` may
        // run later on another thread.
        unsafe { Clause::new(list).spawn(work) };
    }
}

/// Defines routines that take nothing and return an integer, for C and for Fortran.
macro_rules! queries {
    ($($name:ident $fortran:ident => $answer:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> u32 {
            $answer
        }

        #[unsafe(no_mangle)]
        extern "C" fn $fortran() -> u32 {
            $answer
        }
    )*};
}

queries! {
    omp_get_num_devices omp_get_num_devices_ => caller().device_count();
    omp_get_initial_device omp_get_initial_device_ => caller().device_count();
    omp_get_device_num omp_get_device_num_ => caller().device_number();
    omp_is_initial_device omp_is_initial_device_ => identity::get().is_none().into();
}

/// GCC's library has another number for the host. A device has nothing that it must give up.
#[unsafe(no_mangle)]
extern "C" fn omp_pause_resource(kind: c_int, device: c_int) -> c_int {
    match (device, caller().device_count().cast_signed()) {
        (0.., count) if device < count => 0,
        (_, count) if device == count || device == -1 => (libgomp().pause_all)(kind),
        _ => -1,
    }
}

#[unsafe(no_mangle)]
extern "C" fn omp_pause_resource_(kind: &c_int, device: &c_int) -> c_int {
    omp_pause_resource(*kind, *device)
}
