//! The hooks of loads, stores and block operations. `caller` is always a hook's return address.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::check::shadow::{Mode, Usage};
use offsim_linux::asan::{
    RED_ZONE, STALE, UNWRITTEN, WATCHED, follows_heap_or_global, granules, mask_of,
};

use crate::shadow::{self, Poison, bytes_at};
use crate::{checker, copies, locked};

/// Takes in a load, and says whether it is a finding.
#[inline]
pub(crate) fn load_bytes(bytes: &Range<u64>, poison: Poison, caller: u64) -> bool {
    match poison.worst {
        0 => note_overrun(bytes, Usage::Load, caller),
        // A value of which any byte was written may be a struct with padding.
        UNWRITTEN if poison.count < bytes.end - bytes.start => false,
        UNWRITTEN => load_unwritten(bytes, caller),
        RED_ZONE => touch_red_zone(bytes, Usage::Load, caller),
        _ => checker::tell(bytes, Usage::Load, caller),
    }
}

#[cold]
fn load_unwritten(bytes: &Range<u64>, caller: u64) -> bool {
    let Some(origin) = copies::origin(bytes) else {
        return checker::tell(bytes, Usage::Load, caller);
    };
    if !copies::hold_filler(bytes) {
        shadow::memory().unpoison(bytes, |shadow| shadow == UNWRITTEN);
        return false;
    }
    let is_finding = checker::tell(&origin, Usage::Load, caller);
    if is_finding {
        // The checker wants to hear of the next store, which may show that this is a bit-field.
        shadow::poison(bytes, WATCHED);
    }
    is_finding
}

/// Takes in a store, after which the bytes are neither stale nor unwritten.
#[inline]
pub(crate) fn store_bytes(bytes: &Range<u64>, poison: Poison, caller: u64) {
    let is_finding = match poison.worst {
        0 => {
            note_overrun(bytes, Usage::Store, caller);
            return;
        }
        RED_ZONE => touch_red_zone(bytes, Usage::Store, caller),
        WATCHED => {
            copies::origin(bytes).inspect(|origin| _ = checker::tell(origin, Usage::Store, caller));
            checker::tell(bytes, Usage::Store, caller)
        }
        _ => false,
    };
    // Bytes outside a buffer stay poisoned, so that other instructions are reported too.
    let most = if is_finding { STALE } else { WATCHED };
    shadow::memory().unpoison(bytes, |shadow| shadow <= most);
}

/// The checker hears of an instruction's first overrun only. It learns from the masks how far the
/// others went.
#[cold]
fn touch_red_zone(bytes: &Range<u64>, usage: Usage, caller: u64) -> bool {
    let (memory, is_finding) = (shadow::memory(), checker::tell(bytes, usage, caller));
    for (granule, _) in memory.poisoned(granules(bytes)).filter(|&(_, it)| it == RED_ZONE) {
        memory.mask(granule).fetch_and(!mask_of(granule, bytes), Relaxed);
    }
    is_finding
}

/// Tells the checker if an access runs past the end of a heap block or of a global variable.
#[inline]
fn note_overrun(bytes: &Range<u64>, usage: Usage, caller: u64) -> bool {
    let memory = shadow::memory();
    let is_past_end = memory.poisoned(granules(bytes)).any(|(granule, shadow)| match shadow {
        1..=7 => {
            mask_of(granule, bytes) >> shadow != 0
                && follows_heap_or_global(memory.byte(granule + 1).load(Relaxed))
        }
        _ => follows_heap_or_global(shadow),
    });
    is_past_end && checker::tell(bytes, usage, caller)
}

pub(crate) extern "C" fn load(start: u64, len: u64, caller: u64) {
    checker::record(start, len, caller, Mode::Read);
    if !shadow::is_clean(start, len) {
        let bytes = bytes_at(start, len);
        load_bytes(&bytes, Poison::on(&bytes), caller);
    }
}

extern "C" fn store(start: u64, len: u64, caller: u64) {
    let bytes = bytes_at(start, len);
    let poison = if shadow::is_clean(start, len) { None } else { Some(Poison::on(&bytes)) };
    let has_checkers = poison.is_some_and(|it| !matches!(it.worst, 0 | RED_ZONE));
    if (has_checkers || checker::is_recording()) && locked::is_update(caller) {
        return atomic(start, len, caller, [true, true]);
    }
    checker::record(start, len, caller, Mode::Write);
    poison.inspect(|&poison| store_bytes(&bytes, poison, caller));
}

/// Takes in an atomic access, which `loads`, or `stores`, or does both in one.
pub(crate) fn atomic(start: u64, len: u64, caller: u64, [loads, stores]: [bool; 2]) {
    checker::record(start, len, caller, if stores { Mode::AtomicWrite } else { Mode::AtomicRead });
    let bytes = bytes_at(start, len);
    let poison = Poison::on(&bytes);
    if !stores {
        load_bytes(&bytes, poison, caller);
    } else if loads && !matches!(poison.worst, 0 | RED_ZONE) && load_bytes(&bytes, poison, caller) {
        // The checker is not told of this store, which it would take for that of a bit-field.
        shadow::memory().unpoison(&bytes, |shadow| shadow < WATCHED || poison.worst < WATCHED);
    } else {
        store_bytes(&bytes, poison, caller);
    }
}

/// An access that has an odd size, or is not aligned, is checked at its first byte and at its last.
/// The hook is not told which of them `edge` is, so only that one byte can be a finding.
extern "C" fn load_edge(edge: u64, len: u64, caller: u64) {
    let is_all_poisoned = |start| Poison::on(&bytes_at(start, len)).count == len;
    checker::record(edge, 1, caller, Mode::Read);
    let byte = bytes_at(edge, 1);
    let poison = Poison::on(&byte);
    if poison.worst != UNWRITTEN || [edge, edge + 1 - len].into_iter().any(is_all_poisoned) {
        load_bytes(&byte, poison, caller);
    }
}

extern "C" fn store_edge(edge: u64, len: u64, caller: u64) {
    store_block(edge, 1, caller);
    // All but the members of packed structs start at an even address.
    if len.is_multiple_of(2) {
        let start = if edge.is_multiple_of(2) { edge } else { edge + 1 - len };
        shadow::memory().unpoison(&bytes_at(start, len), |shadow| shadow < WATCHED);
    }
}

/// Takes in a store of a block. `caller` is zero if no instruction of the user's makes it.
#[inline]
pub(crate) fn store_block(start: u64, len: u64, caller: u64) {
    checker::record(start, len, caller, Mode::Write);
    let bytes = bytes_at(start, len);
    store_bytes(&bytes, Poison::on(&bytes), caller);
}

/// What is known of the source of a block copy.
pub(crate) struct Source {
    /// Whether nothing has written any of it.
    pub(crate) is_unwritten: bool,
    pub(crate) is_finding: bool,
}

/// Takes in the reading half of a block copy.
#[inline]
pub(crate) fn copy_from(source: &Range<u64>, caller: u64) -> Source {
    checker::record(source.start, source.end - source.start, caller, Mode::Read);
    let poison = Poison::on(source);
    let is_unwritten = poison == Poison { worst: UNWRITTEN, count: source.end - source.start };
    let is_finding = match poison.worst {
        0 => note_overrun(source, Usage::Copy, caller),
        UNWRITTEN if !is_unwritten => false,
        RED_ZONE => touch_red_zone(source, Usage::Copy, caller),
        _ => checker::tell(source, Usage::Copy, caller),
    };
    Source { is_unwritten, is_finding }
}

/// # Safety
/// `len` bytes are readable at `from`, and writable at `to`.
pub(crate) unsafe extern "C" fn copy(
    to: *mut c_void,
    from: *const c_void,
    len: usize,
    caller: u64,
) -> *mut c_void {
    let source = bytes_at(from as u64, len as u64);
    let is_unwritten = copy_from(&source, caller).is_unwritten;
    store_block(to as u64, len as u64, caller);
    // SAFETY: the program called `memcpy` or `memmove`, so both blocks have `len` bytes.
    unsafe { libc::memmove(to, from, len) };
    if is_unwritten && copies::hold_filler(&source) {
        copies::note(&source, to as u64);
    }
    to
}

/// # Safety
/// `len` bytes are writable at `to`.
pub(crate) unsafe extern "C" fn fill(
    to: *mut c_void,
    byte: c_int,
    len: usize,
    caller: u64,
) -> *mut c_void {
    store_block(to as u64, len as u64, caller);
    // SAFETY: the program called `memset`, so the block has `len` bytes.
    unsafe { libc::memset(to, byte, len) }
}

/// Defines hooks that run these instructions, which add arguments, and then jump to `$body`.
macro_rules! hooks {
    ($($name:ident: $($instruction:literal),+ => $body:path;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!($($instruction,)+ "jmp {}", sym $body)
        }
    )*};
}

pub(crate) use hooks;

/// Defines hooks for every aligned access of `$len` bytes, all of whose shadow bytes are one `$shadow`.
/// If that is zero they return at once, unless races are looked for. `$slot` is the instruction that puts the
/// access's own slot, or null, in the second argument. GCC's code skips the call after the
/// [same test](offsim_linux::instrumented::test_of_access).
macro_rules! aligned {
    ($load:ident, $store:ident, $slot:expr; $($loading:ident $storing:ident $len:literal $shadow:literal;)*) => {$(
        $crate::access::aligned!($loading $len $shadow => $load, Read, $slot);
        $crate::access::aligned!($storing $len $shadow => $store, Write, $slot);
    )*};
    ($name:ident $len:literal $shadow:literal => $body:ident, $mode:ident, $slot:expr) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            use offsim_linux::mailbox::Mailbox;
            std::arch::naked_asm!(
                // The top bits are dropped, so that a wild pointer faults in the program's own code.
                "mov rax, rdi",
                "shl rax, 17",
                "shr rax, 20",
                "mov rdx, [rsp]",
                concat!("cmp ", $shadow, " ptr [rax + {shadow}], 0"),
                "jne 3f",
                "mov eax, {watched}",
                "cmp byte ptr [rax], 0",
                "jne 2f",
                "ret",
                "2:",
                $slot,
                "mov rax, [rip + {listener}]",
                "jmp [rax + {watchers} + 8 * (2 * {shift} + {mode})]",
                "3:",
                "mov esi, {len}",
                "jmp {body}",
                shadow = const offsim_linux::asan::SHADOW.start,
                watched = const Mailbox::ADDRESS + std::mem::offset_of!(Mailbox, watched) as u64,
                mode = const offsim_domain::check::shadow::Mode::$mode as u8,
                len = const $len,
                body = sym $body,
                listener = sym $crate::checker::FIRST,
                watchers = const std::mem::offset_of!(offsim_ports::hooks::Listener, watched_by_size),
                shift = const u32::ilog2($len),
            )
        }
    };
}

pub(crate) use aligned;

/// Takes in a store that is known to be no atomic update.
pub(crate) extern "C" fn store_exactly(start: u64, len: u64, caller: u64) {
    if shadow::is_clean(start, len) {
        checker::record(start, len, caller, Mode::Write);
    } else {
        store_block(start, len, caller);
    }
}

// In a build for races, clang's kernels call these for every access that is not in a run.
aligned! { load, store_exactly, "";
    __offsim_load1 __offsim_store1 1 "byte";
    __offsim_load2 __offsim_store2 2 "byte";
    __offsim_load4 __offsim_store4 4 "byte";
    __offsim_load8 __offsim_store8 8 "byte";
}

// They call these for the largest accesses, and for all in code that was not compiled from source.
aligned! { load, store_exactly, "xor esi, esi";
    __asan_load1_noabort __asan_store1_noabort 1 "byte";
    __asan_load2_noabort __asan_store2_noabort 2 "byte";
    __asan_load4_noabort __asan_store4_noabort 4 "byte";
    __asan_load8_noabort __asan_store8_noabort 8 "byte";
    __asan_load16_noabort __asan_store16_noabort 16 "word";
}

hooks! {
    __asan_loadN_noabort: "mov rdx, [rsp]" => load;
    __asan_storeN_noabort: "mov rdx, [rsp]" => store_exactly;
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
