//! Finding libomp's functions, and the types that several of them share.

use std::ffi::{CStr, c_int};
use std::path::PathBuf;

use offsim_linux::library::{Library, Symbol};

pub(super) const SONAME: &str = "libomp.so.5";

/// The body of a task. It is given the thread's number and the task.
pub(super) type Routine = unsafe extern "C-unwind" fn(c_int, *mut Task) -> c_int;

/// The start of `kmp_task_t`.
#[repr(C)]
pub(super) struct Task {
    shared: u64,
    pub(super) routine: Routine,
}

/// At least the size of `kmp_task_t`.
pub(super) const TASK_SIZE: usize = 64;

/// The file of this process's libomp. Its name differs between distributions.
pub(crate) fn file() -> Option<PathBuf> {
    let any = symbol(c"__kmpc_global_thread_num")?;
    offsim_linux::modules::file_at(any.address()).map(|(file, _)| file)
}

/// libomp's function `name`, if the process has libomp and that version has the function.
///
/// # Safety
/// `F` is the type of a pointer to that function.
pub(crate) unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: `F` is the function's type. libomp stays loaded as long as any binary that offloads.
    symbol(name).map(|symbol| unsafe { symbol.function() })
}

fn symbol(name: &CStr) -> Option<Symbol> {
    // libomp may have come with a library that was opened locally, after this one.
    Symbol::global(name).or_else(|| Library::already_loaded(SONAME)?.leak().symbol(name))
}
