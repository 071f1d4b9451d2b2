//! What we need of libomp, the host OpenMP runtime. It is found at run time, since we do not link
//! against it.

mod marker;
mod tasks;
mod threads;

use std::ffi::{CStr, c_int, c_void};
use std::path::PathBuf;

use offsim_domain::HostAddr;

pub(crate) use self::marker::remove_marker_file;
pub(crate) use self::tasks::{Dependence, Tasks};
pub(crate) use self::threads::DeviceThreads;
use crate::abi::Ident;
use crate::loader;

const SONAME: &CStr = c"libomp.so.5";

/// The value of `OMP_TARGET_OFFLOAD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
    Disabled,
    Default,
    Mandatory,
}

type Query = unsafe extern "C" fn() -> c_int;

/// The host's settings. A program without libomp has the defaults.
pub(crate) struct Settings {
    target_offload: Option<Query>,
    default_device: Option<Query>,
    thread_limit: Option<Query>,
}

impl Settings {
    pub(crate) fn find() -> Self {
        // SAFETY: these are the functions' types.
        unsafe {
            Self {
                target_offload: function(c"__kmpc_get_target_offload"),
                default_device: function(c"omp_get_default_device"),
                thread_limit: function(c"omp_get_thread_limit"),
            }
        }
    }

    #[inline]
    pub(crate) fn policy(&self) -> Policy {
        // SAFETY: it has no conditions.
        match self.target_offload.map(|query| unsafe { query() }) {
            Some(0) => Policy::Disabled,
            Some(2) => Policy::Mandatory,
            _ => Policy::Default,
        }
    }

    #[inline]
    pub(crate) fn default_device(&self) -> i64 {
        // SAFETY: it has no conditions.
        self.default_device.map_or(0, |query| unsafe { query() }).into()
    }

    /// The current task's limit on threads, if it has one.
    pub(crate) fn thread_limit(&self) -> Option<i32> {
        // SAFETY: it has no conditions.
        self.thread_limit.map(|query| unsafe { query() }).filter(|&limit| limit != i32::MAX)
    }
}

type TaskEntry = extern "C" fn(i32, *mut c_void) -> i32;

/// At least the size of `kmp_task_t`.
const TASK_SIZE: usize = 64;

const NOWHERE: Ident = Ident { reserved: [0, 2, 0, 0], text: c";unknown;unknown;0;0;;".as_ptr() };

/// The file of this process's libomp. Its name differs between distributions.
pub(crate) fn file() -> Option<PathBuf> {
    // SAFETY: it is never called.
    let any: Query = unsafe { function(c"__kmpc_global_thread_num") }?;
    loader::file_at(HostAddr::of(any as *const ())).map(|(file, _)| file)
}

/// # Safety
/// `F` is the type of a pointer to the function `name`.
pub(crate) unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: an optional function pointer has the layout of `dlsym`'s result.
    unsafe {
        let mut found = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if found.is_null() {
            // It may have come with a library that was opened locally, after this one.
            let libomp = libc::dlopen(SONAME.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            found = if libomp.is_null() { found } else { libc::dlsym(libomp, name.as_ptr()) };
        }
        std::mem::transmute_copy(&found)
    }
}
