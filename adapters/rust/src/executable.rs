//! Naming code by its place in the executable, which the linker has fixed for both processes.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::LazyLock;

use crate::{Error, ErrorKind};

/// Where this process has loaded its executable.
struct Executable {
    base: u64,
    /// Relative to `base`.
    code: Range<u64>,
}

static EXECUTABLE: LazyLock<Executable> = LazyLock::new(|| {
    unsafe extern "C" fn first(
        info: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes one file and its headers, and passes our pointer on.
        let (base, headers, found) = unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            ((*info).dlpi_addr, headers, &mut *found.cast::<Executable>())
        };
        let code = headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0);
        let code = code.map(|header| header.p_vaddr..header.p_vaddr + header.p_memsz);
        *found = Executable {
            base,
            code: code.reduce(|low, high| low.start..high.end).unwrap_or_default(),
        };
        // The executable comes first, and is all that we want.
        1
    }
    let mut found = Executable { base: 0, code: 0..0 };
    // SAFETY: `first` takes the pointer as this type.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut found).cast()) };
    found
});

/// The place of `function`, unless it is in a shared library.
#[inline]
pub(crate) fn place_of(function: *const ()) -> Result<u64, Error> {
    let place = (function.addr() as u64).wrapping_sub(EXECUTABLE.base);
    let cause = "offsim and its kernels must be linked into the executable, not a shared library";
    EXECUTABLE
        .code
        .contains(&place)
        .then_some(place)
        .ok_or_else(|| Error::new(ErrorKind::ForeignKernel, cause))
}

/// The function whose place the other process has found.
#[inline]
pub(crate) fn function_at(place: u64) -> *const () {
    std::ptr::with_exposed_provenance(EXECUTABLE.base.wrapping_add(place) as usize)
}
