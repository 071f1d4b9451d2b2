//! Loading the shared libraries that the host sends.

use std::ffi::{CStr, CString, c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;

use offsim_domain::{Address, DeviceAddr};

use crate::system::memory_file;

#[derive(Debug, Default)]
pub(super) struct Loader {
    /// The image that is being received.
    image: Option<File>,
    /// A library's handle, as the host knows it, is its position here.
    libraries: Vec<Option<Library>>,
    /// The files of libraries that were closed but are still loaded. Some can never be unloaded,
    /// and one that is closed by another's destructor goes only after that one.
    lingering: Vec<File>,
}

/// The dynamic loader knows a library by its path. So the file stays open while the library is
/// loaded: if its number came back for another image, the loader would answer with this one.
#[derive(Debug)]
struct Library {
    handle: NonNull<c_void>,
    file: File,
}

// SAFETY: any thread may use the loader's handles.
unsafe impl Send for Library {}

/// Loads `image` into this process for good, as a device would, and gives the address of its
/// symbol `name`. The error is the loader's reason.
///
/// # Safety
/// The image's constructors are sound to run.
pub unsafe fn load_image(image: &[u8], name: &str) -> Result<DeviceAddr, String> {
    let mut loader = ManuallyDrop::new(Loader::default());
    loader.append(image)?;
    let library = loader.load(false)?;
    match loader.find(library, name.as_bytes())? {
        0 => Err(format!("it has no symbol `{name}`")),
        address => Ok(DeviceAddr::new(address)),
    }
}

const NO_SUCH_LIBRARY: &str = "there is no such library";

impl Loader {
    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<(), String> {
        let mut image = self.take_image()?;
        image.write_all(bytes).map_err(|error| error.to_string())?;
        self.image = Some(image);
        Ok(())
    }

    fn take_image(&mut self) -> Result<File, String> {
        let create = || memory_file(c"offsim-image").map(File::from);
        self.image.take().map_or_else(create, Ok).map_err(|error| error.to_string())
    }

    pub(super) fn load(&mut self, shares_symbols: bool) -> Result<u64, String> {
        let file = self.take_image()?;
        let prefix = format!("{}: ", path_of(&file));
        let flags =
            if shares_symbols { libc::RTLD_LAZY | libc::RTLD_GLOBAL } else { libc::RTLD_NOW };
        let handle = open(&file, flags).ok_or_else(|| last_error().replace(&prefix, ""))?;
        self.libraries.push(Some(Library { handle, file }));
        Ok(self.libraries.len() as u64 - 1)
    }

    /// The address of the symbol, or 0.
    pub(super) fn find(&self, library: u64, name: &[u8]) -> Result<u64, String> {
        let library =
            self.libraries.get(library as usize).and_then(Option::as_ref).ok_or(NO_SUCH_LIBRARY)?;
        let name = CString::new(name).map_err(|error| error.to_string())?;
        // SAFETY: the library is open.
        Ok(unsafe { libc::dlsym(library.handle.as_ptr(), name.as_ptr()) } as u64)
    }

    pub(super) fn unload(&mut self, library: u64) -> Result<(), String> {
        let library = self.libraries.get_mut(library as usize).and_then(Option::take);
        let Library { handle, file } = library.ok_or(NO_SUCH_LIBRARY)?;
        // SAFETY: the library is open, and the host has given up its handle.
        let outcome =
            if unsafe { libc::dlclose(handle.as_ptr()) } == 0 { Ok(()) } else { Err(last_error()) };
        self.lingering.push(file);
        self.lingering.retain(is_loaded);
        outcome
    }
}

fn is_loaded(file: &File) -> bool {
    // SAFETY: this only takes back the reference that asking has added.
    let close = |handle: NonNull<c_void>| unsafe { libc::dlclose(handle.as_ptr()) };
    open(file, libc::RTLD_LAZY | libc::RTLD_NOLOAD).map(close).is_some()
}

/// A debugger opens this path too, and to it `self` would be its own process.
fn path_of(file: &File) -> String {
    let process = std::fs::read_link("/proc/self").unwrap_or_else(|_| "self".into());
    format!("/proc/{}/fd/{}", process.display(), file.as_raw_fd())
}

fn open(file: &File, flags: c_int) -> Option<NonNull<c_void>> {
    let path = CString::new(path_of(file)).expect("the path has no zero byte");
    // SAFETY: running the image's code is what this process is for.
    NonNull::new(unsafe { libc::dlopen(path.as_ptr(), flags) })
}

fn last_error() -> String {
    // SAFETY: a call of the loader has just failed on this thread, so there is a message.
    unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned()
}
