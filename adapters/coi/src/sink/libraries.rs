//! The libraries in which the host looks for symbols.

use std::ffi::{CStr, CString, c_int, c_void};

use crate::system::SharedObject;

const NO_SUCH_LIBRARY: &str = "there is no such library";

/// A library's number, as the host knows it, is its position here.
#[derive(Debug, Default)]
pub(super) struct Libraries(Vec<Option<SharedObject>>);

impl Libraries {
    /// # Safety
    /// The image's constructors and destructors are sound to run.
    pub(super) unsafe fn load(
        &mut self,
        image: &[u8],
        shares_symbols: bool,
    ) -> Result<u64, String> {
        let flags =
            if shares_symbols { libc::RTLD_LAZY | libc::RTLD_GLOBAL } else { libc::RTLD_NOW };
        // SAFETY: the conditions are the caller's.
        Ok(self.add(unsafe { SharedObject::from_image(image, flags) }?))
    }

    /// COI says neither where it put a library nor what the loader's handle is.
    pub(super) fn adopt(&mut self, file_name: &[u8]) -> Result<u64, String> {
        let is_it =
            |path: &CString| path.as_bytes().rsplit(|&byte| byte == b'/').next() == Some(file_name);
        let path = loaded_paths().into_iter().find(is_it);
        let library = path.and_then(|path| SharedObject::already_loaded(&path));
        Ok(self.add(library.ok_or("COI did not load it under the name that it was given")?))
    }

    fn add(&mut self, library: SharedObject) -> u64 {
        self.0.push(Some(library));
        self.0.len() as u64 - 1
    }

    /// The address of the symbol, or 0.
    pub(super) fn find(&self, number: u64, name: &[u8]) -> Result<u64, String> {
        let library =
            self.0.get(number as usize).and_then(Option::as_ref).ok_or(NO_SUCH_LIBRARY)?;
        let symbol = CString::new(name).ok().and_then(|name| library.symbol(&name));
        Ok(symbol.map_or(0, |symbol| symbol.as_ptr().expose_provenance() as u64))
    }

    pub(super) fn close(&mut self, number: u64) -> Result<(), String> {
        let library = self.0.get_mut(number as usize).and_then(Option::take);
        library.map(drop).ok_or_else(|| NO_SUCH_LIBRARY.to_owned())
    }
}

fn loaded_paths() -> Vec<CString> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader describes one file, which has a name, and passes our pointer on.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: `add` takes the pointer as this type.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    paths
}
