//! The allocator's functions, which note where each block ends, and when it is freed.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::check::shadow::{GRANULE, HEAP_END, Usage, granules};

use crate::next::next;
use crate::{shadow, start};

/// Whether the whole process frees through this library. One that `dlopen` loads comes too late.
pub(crate) fn is_in_front() -> bool {
    let file_of = |function: *const c_void| {
        // SAFETY: zeros are a valid `Dl_info`, which is all that `dladdr` writes to.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(function, &raw mut info);
            info.dli_fbase
        }
    };
    // SAFETY: it only looks a symbol up.
    file_of(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"free".as_ptr()) })
        == file_of(is_in_front as *const c_void)
}

/// Has `allocate` make a block with a granule to spare, whose trap says where the `len` bytes end.
fn with_end(len: usize, allocate: impl FnOnce(usize) -> *mut c_void) -> *mut c_void {
    start::reserve();
    let block = allocate(len.saturating_add(2 * GRANULE as usize - 1) & !(GRANULE as usize - 1));
    if !block.is_null() {
        let end = block as u64 + len as u64;
        let slack = end.wrapping_neg() % GRANULE;
        shadow::trap(end.div_ceil(GRANULE)).store(HEAP_END | slack as u8, Relaxed);
    }
    block
}

/// Takes all marks off memory that is about to have another use.
fn forget(bytes: &Range<u64>) {
    start::reserve();
    start::ask(bytes.start, bytes.end - bytes.start, Usage::Free, 0);
    shadow::clear(granules(bytes));
}

/// # Safety
/// `block` is null, or is a live one of the allocator's.
unsafe fn forget_block(block: *mut c_void) {
    if !block.is_null() {
        // SAFETY: the conditions are the caller's.
        forget(&(block as u64..block as u64 + unsafe { libc::malloc_usable_size(block) } as u64));
    }
}

type Aligned = unsafe extern "C" fn(usize, usize) -> *mut c_void;

#[unsafe(no_mangle)]
extern "C" fn malloc(len: usize) -> *mut c_void {
    // SAFETY: it is that function's type.
    with_end(len, |len| unsafe { next!(malloc: unsafe extern "C" fn(usize) -> *mut c_void)(len) })
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    // SAFETY: it is that function's type.
    with_end(count.saturating_mul(size), |len| unsafe { next!(calloc: Aligned)(1, len) })
}

#[unsafe(no_mangle)]
extern "C" fn memalign(align: usize, len: usize) -> *mut c_void {
    // SAFETY: it is that function's type.
    with_end(len, |len| unsafe { next!(memalign: Aligned)(align, len) })
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(align: usize, len: usize) -> *mut c_void {
    memalign(align, len)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(place: *mut *mut c_void, align: usize, len: usize) -> c_int {
    type Next = unsafe extern "C" fn(*mut *mut c_void, usize, usize) -> c_int;
    let mut status = 0;
    // SAFETY: it is that function's type, and the conditions are the program's.
    with_end(len, |len| unsafe {
        status = next!(posix_memalign: Next)(place, align, len);
        if status == 0 { *place } else { std::ptr::null_mut() }
    });
    status
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, len: usize) -> *mut c_void {
    // SAFETY: it is that function's type, and the conditions are the program's.
    unsafe {
        let next = next!(realloc: unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void);
        forget_block(block);
        if len == 0 { next(block, 0) } else { with_end(len, |len| next(block, len)) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: it is that function's type, and the conditions are the program's.
    unsafe {
        forget_block(block);
        next!(free: unsafe extern "C" fn(*mut c_void))(block);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(first: *mut c_void, len: usize) -> c_int {
    start::reserve();
    // The checker clears its own marks. A vast range has no others that are worth a search.
    start::ask(first as u64, len as u64, Usage::Free, 0);
    // SAFETY: it is that function's type, and the conditions are the program's.
    unsafe { next!(munmap: unsafe extern "C" fn(*mut c_void, usize) -> c_int)(first, len) }
}
