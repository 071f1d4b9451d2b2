//! The hooks of loads, stores and block operations.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::check::shadow::{STALE, UNWRITTEN, Usage, WATCHED, granules, is_ours, share};

use crate::shadow::{mask, trap, trapped};
use crate::start::ask;

/// The marked bytes of an access, as the greatest of their traps and their number.
#[inline]
fn marked(start: u64, len: u64) -> (u8, u64) {
    let bytes = start..start.saturating_add(len);
    let ours = trapped(granules(&bytes)).filter(|&(_, trap)| is_ours(trap));
    ours.fold((0, 0), |(worst, count), (granule, trap)| {
        match mask(granule).load(Relaxed) & share(granule, &bytes) {
            0 => (worst, count),
            bits => (worst.max(trap), count + u64::from(bits.count_ones())),
        }
    })
}

extern "C" fn load(start: u64, len: u64, caller: u64) {
    match marked(start, len) {
        (0, _) => {}
        (UNWRITTEN, count) if count < len => {}
        _ => _ = ask(start, len, Usage::Load, caller),
    }
}

pub(crate) extern "C" fn store(start: u64, len: u64, caller: u64) {
    let (worst, _) = marked(start, len);
    if worst == 0 || (worst == WATCHED && ask(start, len, Usage::Store, caller)) {
        return;
    }
    unmark(start, len, is_ours);
}

/// An access that has an odd size, or is not aligned, tells of its first byte or of its last, and
/// does not say which. Only that one byte can be a finding.
extern "C" fn load_edge(edge: u64, len: u64, caller: u64) {
    let is_whole = [edge, edge + 1 - len].into_iter().any(|start| marked(start, len).1 == len);
    if is_whole || marked(edge, 1).0 > UNWRITTEN {
        load(edge, 1, caller);
    }
}

extern "C" fn store_edge(edge: u64, len: u64, caller: u64) {
    store(edge, 1, caller);
    // All but the members of packed structs start at an even address.
    if len.is_multiple_of(2) {
        unmark(if edge.is_multiple_of(2) { edge } else { edge + 1 - len }, len, |trap| {
            matches!(trap, UNWRITTEN | STALE)
        });
    }
}

#[inline]
fn unmark(start: u64, len: u64, is_wanted: fn(u8) -> bool) {
    let bytes = start..start.saturating_add(len);
    for (granule, _) in trapped(granules(&bytes)).filter(|&(_, trap)| is_wanted(trap)) {
        let (mask, stored) = (mask(granule), share(granule, &bytes));
        // Only another thread that has some of the granule can race with us.
        if stored == u8::MAX || mask.fetch_and(!stored, Relaxed) & !stored == 0 {
            trap(granule).store(0, Relaxed);
        }
    }
}

unsafe extern "C" fn copy(
    to: *mut c_void,
    from: *const c_void,
    len: usize,
    caller: u64,
) -> *mut c_void {
    if marked(from as u64, len as u64).0 > UNWRITTEN {
        ask(from as u64, len as u64, Usage::Copy, caller);
    }
    store(to as u64, len as u64, caller);
    // SAFETY: the conditions are the program's.
    unsafe { libc::memmove(to, from, len) }
}

unsafe extern "C" fn fill(to: *mut c_void, byte: c_int, len: usize, caller: u64) -> *mut c_void {
    store(to as u64, len as u64, caller);
    // SAFETY: the conditions are the program's.
    unsafe { libc::memset(to, byte, len) }
}

/// Defines hooks that run these instructions, which add arguments, and then go on to `$body`.
macro_rules! hooks {
    ($($name:ident: $($instruction:literal),+ => $body:ident;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!($($instruction,)+ "jmp {}", sym $body)
        }
    )*};
}

hooks! {
    __asan_report_load1_noabort: "mov esi, 1", "mov rdx, [rsp]" => load;
    __asan_report_load2_noabort: "mov esi, 2", "mov rdx, [rsp]" => load;
    __asan_report_load4_noabort: "mov esi, 4", "mov rdx, [rsp]" => load;
    __asan_report_load8_noabort: "mov esi, 8", "mov rdx, [rsp]" => load;
    __asan_report_load16_noabort: "mov esi, 16", "mov rdx, [rsp]" => load;
    __asan_report_load_n_noabort: "mov rdx, [rsp]" => load_edge;
    __asan_report_store1_noabort: "mov esi, 1", "mov rdx, [rsp]" => store;
    __asan_report_store2_noabort: "mov esi, 2", "mov rdx, [rsp]" => store;
    __asan_report_store4_noabort: "mov esi, 4", "mov rdx, [rsp]" => store;
    __asan_report_store8_noabort: "mov esi, 8", "mov rdx, [rsp]" => store;
    __asan_report_store16_noabort: "mov esi, 16", "mov rdx, [rsp]" => store;
    __asan_report_store_n_noabort: "mov rdx, [rsp]" => store_edge;
    __asan_memcpy: "mov rcx, [rsp]" => copy;
    __asan_memmove: "mov rcx, [rsp]" => copy;
    __asan_memset: "mov rcx, [rsp]" => fill;
}
