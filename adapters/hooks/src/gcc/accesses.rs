//! The hooks of loads, stores and block operations. Unlike clang's, they get every access.

use std::arch::naked_asm;
use std::cell::Cell;

use offsim_linux::asan::UNWRITTEN;

use crate::access::{
    self, aligned, copy, copy_from, fill, hooks, store_block, store_exactly as store,
};
use crate::copies;
use crate::shadow::{Poison, bytes_at};

/// The most bytes of code between the two hooks of one assignment.
const ONE_ASSIGNMENT: u64 = 48;

/// A store of a block, and the return address of its hook.
#[derive(Clone, Copy)]
struct Stored {
    start: u64,
    len: u64,
    caller: u64,
}

thread_local! {
    static LATEST: Cell<Option<Stored>> = const { Cell::new(None) };
    /// Where the latest read starts, if [`pass`] has found fault with it.
    static REPORTED: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Only AddressSanitizer's checks see a struct that is passed by value. They see most other reads
/// too, just before those are announced, and cannot say which is which. So this takes each read for
/// a copy, and leaves unwritten bytes to the announcement.
extern "C" fn pass(start: u64, len: u64, caller: u64) {
    let bytes = bytes_at(start, len);
    let is_finding = Poison::on(&bytes).worst != UNWRITTEN && copy_from(&bytes, caller).is_finding;
    REPORTED.set(is_finding.then_some(start));
}

extern "C" fn load(start: u64, len: u64, caller: u64) {
    if REPORTED.take() != Some(start) {
        access::load(start, len, caller);
    }
}

extern "C" fn store_struct(start: u64, len: u64, caller: u64) {
    LATEST.set(Some(Stored { start, len, caller }));
    store_block(start, len, caller);
}

/// The assignment of a struct announces its destination, and then its source.
extern "C" fn load_struct(start: u64, len: u64, caller: u64) {
    let source = bytes_at(start, len);
    let is_its_own = |it: &Stored| it.len == len && caller.wrapping_sub(it.caller) < ONE_ASSIGNMENT;
    let destination = LATEST.take().filter(is_its_own);
    if REPORTED.take() != Some(start)
        && copy_from(&source, caller).is_unwritten
        && let Some(destination) = destination
        && copies::hold_filler(&source)
    {
        copies::note(&source, destination.start);
    }
}

aligned! { load, store, "xor esi, esi";
    __tsan_read1 __tsan_write1 1 "byte";
    __tsan_read2 __tsan_write2 2 "byte";
    __tsan_read4 __tsan_write4 4 "byte";
    __tsan_read8 __tsan_write8 8 "byte";
    __tsan_read16 __tsan_write16 16 "word";
}

// A constructor stores the address of its class's table of virtual functions.
aligned!(__tsan_vptr_update 8 "byte" => store, Write, "xor esi, esi");

hooks! {
    __tsan_read_range: "mov rdx, [rsp]" => load_struct;
    __tsan_write_range: "mov rdx, [rsp]" => store_struct;
    offsim_gcc___asan_report_load1_noabort: "mov esi, 1", "mov rdx, [rsp]" => pass;
    offsim_gcc___asan_report_load2_noabort: "mov esi, 2", "mov rdx, [rsp]" => pass;
    offsim_gcc___asan_report_load4_noabort: "mov esi, 4", "mov rdx, [rsp]" => pass;
    offsim_gcc___asan_report_load8_noabort: "mov esi, 8", "mov rdx, [rsp]" => pass;
    offsim_gcc___asan_report_load16_noabort: "mov esi, 16", "mov rdx, [rsp]" => pass;
    offsim_gcc___asan_report_load_n_noabort: "mov rdx, [rsp]" => pass;
    offsim_gcc_memcpy: "mov rcx, [rsp]" => copy;
    offsim_gcc_memmove: "mov rcx, [rsp]" => copy;
    offsim_gcc_memset: "mov rcx, [rsp]" => fill;
}
