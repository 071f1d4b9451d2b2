//! Naming a function by its offset in the executable. The host and the device run the same file, so
//! the offset is the same in both, though each has loaded the file at another address.

use std::sync::LazyLock;

use offsim_linux::modules::{Executable, executable};

use crate::{Error, ErrorKind};

static EXECUTABLE: LazyLock<Executable> = LazyLock::new(executable);

/// The offset of `function`, or an error if it is in a shared library.
#[inline]
pub(crate) fn offset_of(function: *const ()) -> Result<u64, Error> {
    let address = function.addr() as u64;
    if EXECUTABLE.code.contains(&address) {
        return Ok(address.wrapping_sub(EXECUTABLE.base));
    }
    let cause = "offsim and its kernels must be linked into the executable, not a shared library";
    Err(Error::new(ErrorKind::ForeignKernel, cause))
}

/// The function at an offset that the other process has found with [`offset_of`].
#[inline]
pub(crate) fn function_at(offset: u64) -> *const () {
    std::ptr::with_exposed_provenance(EXECUTABLE.base.wrapping_add(offset) as usize)
}
