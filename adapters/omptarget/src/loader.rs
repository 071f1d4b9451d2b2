//! What the dynamic loader knows about this process.

use std::ffi::{OsStr, OsString, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use offsim_domain::{Address, HostAddr};

use crate::abi::c_text;

/// The file that holds `address`, and the address's distance from where that file is loaded.
pub(crate) fn file_at(address: HostAddr) -> Option<(PathBuf, i64)> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: on success `info` is filled, and its name lives while the file is loaded.
    unsafe {
        let info =
            (libc::dladdr(address.as_ptr(), info.as_mut_ptr()) != 0).then(|| info.assume_init())?;
        let path = OsStr::from_bytes(c_text(info.dli_fname));
        Some((path.into(), address.offset_from(HostAddr::of(info.dli_fbase))))
    }
}

/// The loader and the shared libraries of this process.
pub(crate) struct LoadedFiles(Vec<PathBuf>);

impl LoadedFiles {
    pub(crate) fn now() -> Self {
        unsafe extern "C" fn add(
            info: *mut libc::dl_phdr_info,
            _: usize,
            files: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes one file's description, and our list.
            let (name, files) =
                unsafe { (c_text((*info).dlpi_name), &mut *files.cast::<Vec<PathBuf>>()) };
            if name.contains(&b'/') {
                files.push(OsStr::from_bytes(name).into());
            }
            0
        }
        let mut files = Vec::<PathBuf>::new();
        // SAFETY: `add` takes the list as this type.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut files).cast()) };
        Self(files)
    }

    /// The dynamic loader itself.
    pub(crate) fn interpreter(&self) -> PathBuf {
        const STANDARD: &str = "/lib64/ld-linux-x86-64.so.2";
        let found = self.0.iter().find(|file| file.file_name() == Path::new(STANDARD).file_name());
        found.cloned().unwrap_or_else(|| STANDARD.into())
    }

    /// A search path with which another process finds the libraries that this one has. An image
    /// needs them too, and cannot use a path relative to `$ORIGIN`, as it has no file.
    pub(crate) fn search_path(&self) -> OsString {
        let inherited = std::env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty());
        let mut folders: Vec<&OsStr> = inherited.as_deref().into_iter().collect();
        for folder in self.0.iter().filter_map(|file| file.parent()).map(Path::as_os_str) {
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        folders.join(OsStr::new(":"))
    }
}

/// Where this thread's innermost call of this library returns to. It walks the stack, which is
/// slow, but costs nothing to those who do not ask.
pub(crate) fn caller() -> *const c_void {
    unsafe extern "C" {
        // The linker defines these two.
        static __ehdr_start: u8;
        static _etext: u8;
    }
    let ours = (&raw const __ehdr_start).addr()..(&raw const _etext).addr();
    let mut frames = [std::ptr::null_mut(); 128];
    // SAFETY: it fills at most that many.
    unsafe { libc::backtrace(frames.as_mut_ptr(), 128) };
    // A sanitizer's wrapper may come first.
    let mut frames = frames.into_iter().skip_while(|frame| !ours.contains(&frame.addr()));
    frames.find(|frame| !ours.contains(&frame.addr())).unwrap_or_default()
}
