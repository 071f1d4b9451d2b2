//! The settings that libomp keeps on the host.

use std::ffi::c_int;

use offsim_runtime_host::openmp::{HostSettings, Policy};

use super::function;

/// One of libomp's functions that only read a setting. Any thread may call one at any time.
type Query = extern "C" fn() -> c_int;

/// The host's settings. A program without libomp has the defaults.
pub(crate) struct Settings {
    target_offload: Option<Query>,
    default_device: Option<Query>,
    thread_limit: Option<Query>,
}

impl Settings {
    pub(crate) fn find() -> Self {
        // SAFETY: each of these functions takes nothing, and returns an `int`.
        unsafe {
            Self {
                target_offload: function(c"__kmpc_get_target_offload"),
                default_device: function(c"omp_get_default_device"),
                thread_limit: function(c"omp_get_thread_limit"),
            }
        }
    }

    /// The current task's limit on threads, if it has one.
    pub(crate) fn thread_limit(&self) -> Option<i32> {
        self.thread_limit.map(|query| query()).filter(|&limit| limit != i32::MAX)
    }
}

impl HostSettings for Settings {
    #[inline]
    fn policy(&self) -> Policy {
        match self.target_offload.map(|query| query()) {
            Some(0) => Policy::Disabled,
            Some(2) => Policy::Mandatory,
            _ => Policy::Default,
        }
    }

    #[inline]
    fn default_device(&self) -> i64 {
        self.default_device.map_or(0, |query| query()).into()
    }
}
