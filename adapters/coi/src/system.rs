//! The dynamic loader, as both sides use it.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::NonNull;

use rustix::fs::{MemfdFlags, memfd_create};

/// A shared library, which stays loaded while this lives. Errors are the loader's words.
#[derive(Debug)]
pub(crate) struct SharedObject {
    handle: NonNull<c_void>,
    /// The loader knows a library by its path. So a library that came from memory keeps its file:
    /// if the number came back for another image, the loader would answer with this one.
    file: Option<File>,
}

// SAFETY: the loader's handles belong to no thread, and its functions lock for themselves.
unsafe impl Send for SharedObject {}
// SAFETY: as above.
unsafe impl Sync for SharedObject {}

impl SharedObject {
    /// Loads a library by its path, or by its name from the loader's search path.
    ///
    /// # Safety
    /// Its constructors and destructors are sound to run.
    pub(crate) unsafe fn open(name: &OsStr) -> Result<Self, String> {
        // SAFETY: the conditions are the caller's.
        unsafe { Self::open_with(name, libc::RTLD_NOW) }
    }

    unsafe fn open_with(name: &OsStr, flags: libc::c_int) -> Result<Self, String> {
        let name = CString::new(name.as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: the conditions are the caller's.
        let handle = NonNull::new(unsafe { libc::dlopen(name.as_ptr(), flags) });
        Ok(Self { handle: handle.ok_or_else(last_error)?, file: None })
    }

    /// Loads `image` with globals of its own, even if the same bytes are loaded already.
    ///
    /// # Safety
    /// As for [`Self::open`].
    pub(crate) unsafe fn from_image(image: &[u8], flags: libc::c_int) -> Result<Self, String> {
        let file = memfd_create(c"offsim-image", MemfdFlags::CLOEXEC);
        let mut file = File::from(file.map_err(|error| error.to_string())?);
        file.write_all(image).map_err(|error| error.to_string())?;
        let path = path_of(&file);
        // SAFETY: the conditions are the caller's.
        let loaded = unsafe { Self::open_with(path.as_ref(), flags) };
        let mut loaded = loaded.map_err(|error| error.replace(&format!("{path}: "), ""))?;
        loaded.file = Some(file);
        Ok(loaded)
    }

    /// The library at `path`, if it is loaded.
    pub(crate) fn already_loaded(path: &CStr) -> Option<Self> {
        // SAFETY: with this flag nothing is loaded, so no code runs.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        Some(Self { handle: NonNull::new(handle)?, file: None })
    }

    pub(crate) fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the library is open.
        NonNull::new(unsafe { libc::dlsym(self.handle.as_ptr(), name.as_ptr()) })
    }

    pub(crate) fn versioned_symbol(&self, name: &CStr, version: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the library is open.
        NonNull::new(unsafe { libc::dlvsym(self.handle.as_ptr(), name.as_ptr(), version.as_ptr()) })
    }

    /// Where the loader found it.
    pub(crate) fn path(&self) -> PathBuf {
        /// The start of glibc's `link_map`.
        #[repr(C)]
        struct LinkMap {
            base: usize,
            name: *const std::ffi::c_char,
        }
        let mut map = std::ptr::null::<LinkMap>();
        // SAFETY: for an open library, this request stores a pointer to its map, which has a name.
        let name = unsafe {
            libc::dlinfo(self.handle.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            CStr::from_ptr((*map).name)
        };
        OsStr::from_bytes(name.to_bytes()).into()
    }
}

impl Drop for SharedObject {
    fn drop(&mut self) {
        // SAFETY: the library is open, and whoever loaded it vouched for its destructors.
        unsafe { libc::dlclose(self.handle.as_ptr()) };
        let Some(file) = self.file.take() else { return };
        // Some libraries can never be unloaded.
        if CString::new(path_of(&file)).is_ok_and(|path| Self::already_loaded(&path).is_some()) {
            let _ = file.into_raw_fd();
        }
    }
}

fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn last_error() -> String {
    // SAFETY: a call of the loader has just failed on this thread, so there is a message.
    unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned()
}
