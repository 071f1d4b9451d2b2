//! OpenMP's routines for device memory, and what LLVM's own routines share with them.

use std::ffi::{c_int, c_void};

use offsim_openmp_shared::routines::{self, FrontEnd};
use offsim_runtime_host::Error;

use crate::abi::c_array;
use crate::fatal::Llvm;
use crate::libomp::target_tasks::Pending;
use crate::libomp::{Dependence, Settings, Tasks};
use crate::runtime::Caller;
use crate::start;

offsim_openmp_shared::export_routines!(Llvm);

impl FrontEnd for Llvm {
    type Settings = Settings;

    fn caller() -> Caller {
        start::library().inspect(|library| library.watch_for_exit());
        start::caller()
    }

    unsafe fn later(count: c_int, objects: *const c_void, work: impl FnOnce() + 'static) {
        // SAFETY: the list has `count` initialised objects, each of which is a pointer in libomp.
        let after = unsafe {
            let objects =
                c_array(objects.cast::<*const Dependence>(), count.try_into().unwrap_or(0));
            objects.iter().flat_map(|&it| Dependence::of_object(it)).copied().collect::<Vec<_>>()
        };
        // A program that has no libomp has no tasks either.
        let Some(tasks) = Tasks::get() else { return work() };
        let pending = Pending::new();
        let work = || {
            work();
            drop(pending);
        };
        // SAFETY: `work` may run on another thread, and what it uses outlasts the task.
        unsafe { tasks.spawn(&after, work) };
    }
}

/// Runs the body of the routine `name`, and warns if that fails.
pub(super) fn routine<T>(name: &str, body: impl FnOnce(Caller) -> Result<T, Error>) -> Option<T> {
    routines::routine::<Llvm, T>(name, body)
}
