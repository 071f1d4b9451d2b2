//! Loading the shared libraries that the host sends.

use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::ptr::NonNull;

use rustix::fs::{MemfdFlags, memfd_create};

#[derive(Debug, Default)]
pub(super) struct Loader {
    /// The image that is being received.
    image: Option<File>,
    /// A library's handle, as the host knows it, is its position here.
    libraries: Vec<Option<NonNull<c_void>>>,
}

impl Loader {
    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<(), String> {
        let mut image = self.take_image()?;
        image.write_all(bytes).map_err(|error| error.to_string())?;
        self.image = Some(image);
        Ok(())
    }

    fn take_image(&mut self) -> Result<File, String> {
        let create = || memfd_create(c"offsim-image", MemfdFlags::CLOEXEC).map(File::from);
        self.image.take().map_or_else(create, Ok).map_err(|error| error.to_string())
    }

    pub(super) fn load(&mut self) -> Result<u64, String> {
        let image = self.take_image()?;
        let path = format!("/proc/self/fd/{}", image.as_raw_fd());
        let name = CString::new(path.as_str()).map_err(|error| error.to_string())?;
        // SAFETY: running the image's code is what this process is for.
        let library = NonNull::new(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) });
        let library = library.ok_or_else(|| last_error().replace(&format!("{path}: "), ""))?;
        // The loader knows a library by its path, even one that it could not unload. If this
        // number came back for another image, it would answer with the old one.
        let _ = image.into_raw_fd();
        self.libraries.push(Some(library));
        Ok(self.libraries.len() as u64 - 1)
    }

    /// The address of the symbol, or 0.
    pub(super) fn find(&mut self, handle: u64, name: &[u8]) -> Result<u64, String> {
        let library = self.library(handle)?.ok_or("the library is unloaded")?;
        let name = CString::new(name).map_err(|error| error.to_string())?;
        // SAFETY: the library is open.
        Ok(unsafe { libc::dlsym(library.as_ptr(), name.as_ptr()) } as u64)
    }

    pub(super) fn unload(&mut self, handle: u64) -> Result<(), String> {
        let library = self.library(handle)?.take().ok_or("the library is unloaded")?;
        // SAFETY: the library is open, and the host has given up its handle.
        if unsafe { libc::dlclose(library.as_ptr()) } == 0 { Ok(()) } else { Err(last_error()) }
    }

    fn library(&mut self, handle: u64) -> Result<&mut Option<NonNull<c_void>>, &'static str> {
        self.libraries.get_mut(handle as usize).ok_or("there is no such library")
    }
}

fn last_error() -> String {
    // SAFETY: a call of the loader has just failed on this thread, so there is a message.
    unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned()
}
