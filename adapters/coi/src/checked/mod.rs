//! COI's functions with Rust's types: results are errors, and lists keep COI's rules.
//!
//! Handles are still raw, so most functions are unsafe. A handle is **live** if it came from the
//! same copy of the library, and has not been destroyed.

/// Calls a function of a table, and checks its result.
macro_rules! call {
    ($table:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $crate::checked::check(stringify!($function), ($table.$function)($($argument),*))
    };
}

mod array;
mod buffers;
mod device;
mod pipelines;
mod processes;
mod status;

use std::ptr;

use offsim_linux::library::Library;

pub(crate) use self::array::Arrays;
pub(crate) use self::device::DeviceApi;
pub(crate) use self::pipelines::{Call, WaitMode};
pub(crate) use self::processes::Launch;
pub use self::status::Status;
pub(crate) use self::status::{Failure, check};
use crate::raw::{HostFunctions, LoadError};

/// `libcoi_host`.
#[derive(Debug)]
pub(crate) struct HostApi(HostFunctions);

impl HostApi {
    /// # Safety
    /// `library` is an implementation of COI.
    pub(crate) unsafe fn new(library: Library) -> Result<Self, LoadError> {
        // SAFETY: the library implements COI, so its symbols of these names are COI's functions.
        unsafe { HostFunctions::new(library) }.map(Self)
    }

    pub(crate) fn library(&self) -> &Library {
        &self.0.library
    }
}

/// The pointer by which COI takes `list`. It refuses an empty list whose pointer is not null.
fn first_of<T>(list: &[T]) -> *const T {
    if list.is_empty() { ptr::null() } else { list.as_ptr() }
}
