//! Making room for the marks, and finding the checker.

use std::sync::{Once, OnceLock};

use offsim_domain::check::shadow::{AccessHook, BYTE_MASKS, CONNECT, SHADOW, Usage};

static CHECKER: OnceLock<AccessHook> = OnceLock::new();

/// Maps the marks, unless that is done. `malloc` may need them before any constructor has run.
#[inline]
pub(crate) fn reserve() {
    static RESERVED: Once = Once::new();
    RESERVED.call_once(|| {
        let (start, len) =
            (SHADOW.start as *mut libc::c_void, (BYTE_MASKS.end - SHADOW.start) as usize);
        let flags = libc::MAP_PRIVATE
            | libc::MAP_ANONYMOUS
            | libc::MAP_NORESERVE
            | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: the mapping replaces none, and the advice is only about it.
        unsafe {
            if libc::mmap(start, len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) != start {
                // Compiled code reads the marks without asking, so nothing can run.
                let text = "offsim: error: a program from `offsim cc --check` needs 32 TiB of \
                            address space; lift `ulimit -v`, and use no other sanitizer\n";
                libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len());
                libc::_exit(125);
            }
            libc::madvise(start, len, libc::MADV_DONTDUMP);
            libc::madvise(start, len, libc::MADV_NOHUGEPAGE);
        }
    });
}

/// Whether the checker takes this use of marked bytes for a finding.
#[inline]
pub(crate) fn ask(start: u64, len: u64, usage: Usage, caller: u64) -> bool {
    // SAFETY: the runtime has given us the function for just this, and is never unloaded.
    CHECKER.get().is_some_and(|ask| unsafe { ask(start, len, usage, caller) })
}

/// Each instrumented module's constructor calls this.
#[unsafe(no_mangle)]
extern "C" fn __asan_init() {
    static CONNECTED: Once = Once::new();
    reserve();
    CONNECTED.call_once(|| {
        // SAFETY: a symbol of that name has this type.
        let checker = unsafe {
            let connect: Option<extern "C" fn(bool) -> Option<AccessHook>> =
                std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, CONNECT.as_ptr()));
            connect.and_then(|connect| connect(crate::heap::is_in_front()))
        };
        checker.map(|ask| CHECKER.get_or_init(|| ask));
    });
}

#[unsafe(no_mangle)]
extern "C" fn __asan_version_mismatch_check_v8() {}
