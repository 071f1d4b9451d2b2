//! COI's functions with Rust's types: results are errors, and lists keep COI's rules.
//!
//! Handles are still raw, so most functions are unsafe. Their common condition is that **each
//! handle came from the same library and has not been destroyed**.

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

pub(crate) use self::array::Arrays;
pub(crate) use self::device::DeviceApi;
pub(crate) use self::pipelines::{Call, Patience};
pub(crate) use self::processes::Launch;
pub use self::status::Status;
pub(crate) use self::status::{Failure, check};
use crate::raw::{HostFunctions, LoadError};
use crate::system::SharedObject;

/// `libcoi_host`.
#[derive(Debug)]
pub(crate) struct HostApi(HostFunctions);

impl HostApi {
    /// # Safety
    /// `library` is an implementation of COI.
    pub(crate) unsafe fn new(library: SharedObject) -> Result<Self, LoadError> {
        // SAFETY: the conditions are the caller's.
        unsafe { HostFunctions::new(library) }.map(Self)
    }

    pub(crate) fn library(&self) -> &SharedObject {
        &self.0.library
    }
}

/// COI refuses a list that has a pointer and no items.
fn first_of<T>(list: &[T]) -> *const T {
    if list.is_empty() { ptr::null() } else { list.as_ptr() }
}
