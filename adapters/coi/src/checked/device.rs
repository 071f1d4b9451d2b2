//! The sink's library.

use std::ffi::c_void;

use offsim_linux::library::{Binding, Library};

use super::Failure;
use crate::raw::{DeviceFunctions, LoadError};

/// `libcoi_device`.
#[derive(Debug)]
pub(crate) struct DeviceApi(DeviceFunctions);

impl DeviceApi {
    pub(crate) fn open() -> Result<Self, LoadError> {
        // SAFETY: a library of this name is COI's, so it is sound to load and has COI's functions.
        unsafe {
            let library = Library::open("libcoi_device.so.0", Binding::Local);
            DeviceFunctions::new(library.map_err(|cause| LoadError::NotLoaded(cause.into()))?)
                .map(Self)
        }
    }

    /// Lets run functions run, until the host stops this process.
    pub(crate) fn serve(&self) -> Result<(), Failure> {
        // SAFETY: neither takes an argument, and COI lets any of a sink's threads call them.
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
        // SAFETY: COI allows it within the run function that received the buffer, which is where
        // the caller is.
        unsafe { call!(self.0, COIBufferAddRef(buffer)) }
    }

    /// # Safety
    /// The buffer has a reference, and the run function on this thread did not receive it.
    pub(crate) unsafe fn release_reference(&self, buffer: *mut c_void) -> Result<(), Failure> {
        // SAFETY: the buffer has a reference to release, and is not one that the current run
        // function is using.
        unsafe { call!(self.0, COIBufferReleaseRef(buffer)) }
    }

    /// Waits until the host has what this process has printed, if COI carries it there.
    pub(crate) fn flush_output(&self) {
        if let Some(flush) = self.0.COIProcessProxyFlush {
            // SAFETY: it takes no argument, and COI lets any of a sink's threads call it.
            unsafe { flush() };
        }
    }
}
