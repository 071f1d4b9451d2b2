//! The sink's library.

use std::ffi::c_void;

use super::Failure;
use crate::raw::{DeviceFunctions, LoadError};
use crate::system::SharedObject;

/// `libcoi_device`.
#[derive(Debug)]
pub(crate) struct DeviceApi(DeviceFunctions);

impl DeviceApi {
    pub(crate) fn open() -> Result<Self, LoadError> {
        // SAFETY: a library of this name is COI's.
        unsafe {
            let library = SharedObject::open("libcoi_device.so.0".as_ref());
            DeviceFunctions::new(library.map_err(LoadError::NotLoaded)?).map(Self)
        }
    }

    /// Lets run functions run, until the host stops this process.
    pub(crate) fn serve(&self) -> Result<(), Failure> {
        // SAFETY: they have no conditions.
        unsafe {
            call!(self.0, COIPipelineStartExecutingRunFunctions())?;
            call!(self.0, COIProcessWaitForShutdown())
        }
    }

    /// Keeps a buffer on the device after the run function has returned.
    ///
    /// # Safety
    /// This thread is in a run function that received the buffer.
    pub(crate) unsafe fn add_reference(&self, buffer: *mut c_void) -> Result<(), Failure> {
        // SAFETY: the conditions are the caller's.
        unsafe { call!(self.0, COIBufferAddRef(buffer)) }
    }

    /// # Safety
    /// The buffer has a reference, and the run function on this thread did not receive it.
    pub(crate) unsafe fn release_reference(&self, buffer: *mut c_void) -> Result<(), Failure> {
        // SAFETY: the conditions are the caller's.
        unsafe { call!(self.0, COIBufferReleaseRef(buffer)) }
    }

    /// Waits until the host has what this process has printed, if COI carries it there.
    pub(crate) fn flush_output(&self) {
        if let Some(flush) = self.0.COIProcessProxyFlush {
            // SAFETY: it has no conditions. It has no failures either.
            unsafe { flush() };
        }
    }
}
