//! Loading shared libraries, and finding symbols in them.
//!
//! Every function here takes the loader's lock, and so does dropping a [`Library`].

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::mapping::memory_file;
use crate::sync::Mutex;

/// The files of images that were closed but are still loaded. Some libraries can never be unloaded,
/// and one that another's destructor closes goes only after that other one.
///
/// Nobody holds this lock across a call of the loader.
static STILL_LOADED: Mutex<Vec<Image>> = Mutex::new(Vec::new());

/// Why a library cannot be loaded, in the words of the loader or of the system.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LoadError(String);

impl LoadError {
    /// The reason why this thread's last call of the loader failed.
    fn last() -> Self {
        // SAFETY: `dlerror` reads only this thread's state.
        let message = NonNull::new(unsafe { libc::dlerror() });
        // SAFETY: a message is a C string that lives until this thread next calls the loader.
        let message = message.map(|message| unsafe { CStr::from_ptr(message.as_ptr()) });
        Self(message.unwrap_or(c"the loader gave no reason").to_string_lossy().into_owned())
    }
}

impl From<io::Error> for LoadError {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<LoadError> for String {
    fn from(error: LoadError) -> Self {
        error.0
    }
}

/// How a library's symbols are bound, and who sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// Loading fails if the library needs a symbol that is missing. Later libraries do not see its
    /// symbols.
    Local,
    /// A function is looked up at its first call. Later libraries do not see the library's symbols.
    LocalLazy,
    /// A function is looked up at its first call. Later libraries see the library's symbols.
    Global,
}

impl Binding {
    fn flags(self) -> c_int {
        match self {
            Self::Local => libc::RTLD_NOW,
            Self::LocalLazy => libc::RTLD_LAZY,
            Self::Global => libc::RTLD_LAZY | libc::RTLD_GLOBAL,
        }
    }
}

/// The address of a function or a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol(NonNull<c_void>);

impl Symbol {
    /// The first definition of `name` that the code of this module would find.
    pub fn global(name: &CStr) -> Option<Self> {
        // SAFETY: `RTLD_DEFAULT` is always a valid handle, and `name` is a C string.
        NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).map(Self)
    }

    /// The first definition of `name` after the module that this crate is linked into.
    pub fn next(name: &CStr) -> Option<Self> {
        // SAFETY: `RTLD_NEXT` is a valid handle in any loaded module, and `name` is a C string.
        NonNull::new(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }).map(Self)
    }

    /// The symbol's address.
    pub fn address(self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }

    /// The symbol's address, as a pointer.
    pub fn as_ptr(self) -> *mut c_void {
        self.0.as_ptr()
    }

    /// The symbol as a function pointer.
    ///
    /// # Safety
    /// `F` is the type of a pointer to this function, and the result is not called once the
    /// function's library is unloaded.
    pub unsafe fn function<F: Copy>(self) -> F {
        const { assert!(size_of::<F>() == size_of::<NonNull<c_void>>()) };
        // SAFETY: the sizes are equal, the address is not null, and the caller knows that a
        // function of type `F` is there.
        unsafe { std::mem::transmute_copy(&self.0) }
    }
}

/// The bytes of a shared library, in a file in memory from which the loader can map them.
#[derive(Debug)]
pub struct Image(File);

impl Image {
    /// An image of no bytes.
    pub fn new() -> io::Result<Self> {
        Ok(Self(memory_file(c"offsim-image")?.into()))
    }

    /// Adds `bytes` at the end.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    /// Loads the image with globals of its own, even if the same bytes are loaded already.
    ///
    /// # Safety
    /// The library's constructors and destructors are sound to run in this process.
    pub unsafe fn load(self, binding: Binding) -> Result<Library, LoadError> {
        let path = self.path();
        // SAFETY: this function's caller has promised that the library's code is sound to run.
        match unsafe { Library::open(&path, binding) } {
            Ok(mut library) => {
                library.image = Some(self);
                Ok(library)
            }
            // The path of a file in memory means nothing to a user.
            Err(error) => Err(LoadError(error.0.replace(&format!("{}: ", path.display()), ""))),
        }
    }

    /// A debugger opens this path too, and to a debugger `/proc/self` is its own process.
    fn path(&self) -> PathBuf {
        let process = std::fs::read_link("/proc/self").unwrap_or_else(|_| "self".into());
        format!("/proc/{}/fd/{}", process.display(), self.0.as_raw_fd()).into()
    }
}

/// A shared library, which stays loaded while this value lives.
#[derive(Debug)]
pub struct Library {
    handle: NonNull<c_void>,
    /// The loader knows a library by its path. So an image's file stays open while the library is
    /// loaded: if another image got the file's number, the loader would answer with this library.
    image: Option<Image>,
}

// SAFETY: the loader's handles belong to no thread.
unsafe impl Send for Library {}
// SAFETY: each method only passes the handle to the loader, which locks for itself.
unsafe impl Sync for Library {}

impl Library {
    /// Loads a library by its path, or by its name from the loader's search path.
    ///
    /// # Safety
    /// The library's constructors and destructors are sound to run in this process.
    pub unsafe fn open(name: impl AsRef<OsStr>, binding: Binding) -> Result<Self, LoadError> {
        let name = CString::new(name.as_ref().as_bytes()).map_err(io::Error::from)?;
        // SAFETY: `name` is a C string, and the caller has promised that the code which loading
        // runs is sound.
        let handle = NonNull::new(unsafe { libc::dlopen(name.as_ptr(), binding.flags()) });
        Ok(Self { handle: handle.ok_or_else(LoadError::last)?, image: None })
    }

    /// Loads `bytes` as a library with globals of its own.
    ///
    /// # Safety
    /// The library's constructors and destructors are sound to run in this process.
    pub unsafe fn from_bytes(bytes: &[u8], binding: Binding) -> Result<Self, LoadError> {
        let mut image = Image::new()?;
        image.append(bytes)?;
        // SAFETY: the image holds just `bytes`, whose code the caller has promised to be sound.
        unsafe { image.load(binding) }
    }

    /// The library with this path or name, if it is loaded already.
    pub fn already_loaded(name: impl AsRef<OsStr>) -> Option<Self> {
        let name = CString::new(name.as_ref().as_bytes()).ok()?;
        // SAFETY: `name` is a C string. With `RTLD_NOLOAD` nothing is loaded, so no code runs.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        Some(Self { handle: NonNull::new(handle)?, image: None })
    }

    /// Keeps the library loaded until the process ends.
    pub fn leak(self) -> &'static Self {
        Box::leak(Box::new(self))
    }

    /// The definition of `name` in this library or in one that it needs.
    pub fn symbol(&self, name: &CStr) -> Option<Symbol> {
        // SAFETY: the handle is open while `self` lives, and `name` is a C string.
        NonNull::new(unsafe { libc::dlsym(self.handle.as_ptr(), name.as_ptr()) }).map(Symbol)
    }

    /// The definition of `name` that has this symbol version.
    pub fn versioned_symbol(&self, name: &CStr, version: &CStr) -> Option<Symbol> {
        // SAFETY: the handle is open while `self` lives, and both names are C strings.
        let address =
            unsafe { libc::dlvsym(self.handle.as_ptr(), name.as_ptr(), version.as_ptr()) };
        NonNull::new(address).map(Symbol)
    }

    /// Where the loader found the library.
    pub fn path(&self) -> PathBuf {
        /// The public start of glibc's `link_map`.
        #[repr(C)]
        struct LinkMap {
            base: usize,
            name: *const c_char,
        }
        let mut map = std::ptr::null::<LinkMap>();
        // SAFETY: for an open handle this request always stores a pointer to the library's map.
        // The map and its name, a C string, live while `self` keeps the library loaded.
        let name = unsafe {
            libc::dlinfo(self.handle.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            CStr::from_ptr((*map).name)
        };
        OsStr::from_bytes(name.to_bytes()).into()
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open and is not used again. Whoever loaded the library promised
        // that its destructors are sound.
        unsafe { libc::dlclose(self.handle.as_ptr()) };
        let Some(image) = self.image.take() else { return };
        let mut images = std::mem::take(&mut *STILL_LOADED.lock());
        images.push(image);
        images.retain(|image| Self::already_loaded(image.path()).is_some());
        STILL_LOADED.lock().append(&mut images);
    }
}

/// Open libraries, which another process names by number.
///
/// Its lock is never held across a call of the loader, so a constructor or a destructor may use it.
#[derive(Debug, Default)]
pub struct Libraries(Mutex<Vec<Option<Arc<Library>>>>);

/// A number names none of the [`Libraries`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no such library")]
pub struct NoSuchLibrary;

impl Libraries {
    /// Keeps `library`, and returns its number. No number is used twice.
    pub fn add(&self, library: Library) -> u64 {
        let mut libraries = self.0.lock();
        libraries.push(Some(Arc::new(library)));
        libraries.len() as u64 - 1
    }

    /// The definition of `name` in the library with this number.
    pub fn symbol(&self, number: u64, name: &[u8]) -> Result<Option<Symbol>, NoSuchLibrary> {
        let library = self.0.lock().get(number as usize).cloned().flatten().ok_or(NoSuchLibrary)?;
        Ok(CString::new(name).ok().and_then(|name| library.symbol(&name)))
    }

    /// Closes the library with this number, which runs its destructors.
    pub fn close(&self, number: u64) -> Result<(), NoSuchLibrary> {
        let library = self.0.lock().get_mut(number as usize).and_then(Option::take);
        library.map(drop).ok_or(NoSuchLibrary)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loaded_library_has_its_symbols() {
        let libc = Library::already_loaded("libc.so.6").unwrap();
        assert_eq!(libc.symbol(c"getppid"), Symbol::global(c"getppid"));
        assert!(libc.symbol(c"getppid").is_some());
        assert_eq!(libc.symbol(c"no_such_symbol"), None);
        assert!(libc.path().ends_with("libc.so.6"));
    }

    #[test]
    fn a_bad_image_is_refused_without_its_path() {
        // SAFETY: the bytes are no library, so no code runs.
        let error = unsafe { Library::from_bytes(&[0; 100], Binding::Local) }.unwrap_err();
        assert_eq!(error.to_string(), "invalid ELF header");
    }
}
