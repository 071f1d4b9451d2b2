//! The hooks of loads, stores and block operations. Unlike clang's, they get every access.

use std::arch::naked_asm;
use std::cell::Cell;

use offsim_linux::asan::SHADOW;

use crate::access::{copy, copy_from, fill, hooks, load, store_block};
use crate::copies;
use crate::shadow::bytes_at;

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
}

extern "C" fn store(start: u64, len: u64, caller: u64) {
    store_block(start, len, caller);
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
    if copy_from(&source, caller).is_unwritten
        && let Some(destination) = destination
        && copies::hold_filler(&source)
    {
        copies::note(&source, destination.start);
    }
}

/// Defines hooks that return at once if `$shadow`, which is all that describes an aligned access of
/// `$len` bytes, is zero.
macro_rules! aligned {
    ($($load:ident $store:ident $len:literal $shadow:literal;)*) => {$(
        aligned!($load $len $shadow => load);
        aligned!($store $len $shadow => store);
    )*};
    ($name:ident $len:literal $shadow:literal => $body:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!(
                // The top bits are dropped, so that a wild pointer faults in the program's own code.
                "mov rax, rdi",
                "shl rax, 17",
                "shr rax, 20",
                concat!("cmp ", $shadow, " ptr [rax + {shadow}], 0"),
                "jne 2f",
                "ret",
                "2: mov esi, {len}",
                "mov rdx, [rsp]",
                "jmp {body}",
                shadow = const SHADOW.start,
                len = const $len,
                body = sym $body,
            )
        }
    };
}

aligned! {
    __tsan_read1 __tsan_write1 1 "byte";
    __tsan_read2 __tsan_write2 2 "byte";
    __tsan_read4 __tsan_write4 4 "byte";
    __tsan_read8 __tsan_write8 8 "byte";
    __tsan_read16 __tsan_write16 16 "word";
}

// A constructor stores the address of its class's table of virtual functions.
aligned!(__tsan_vptr_update 8 "byte" => store);

hooks! {
    __tsan_read_range: "mov rdx, [rsp]" => load_struct;
    __tsan_write_range: "mov rdx, [rsp]" => store_struct;
    __wrap_memcpy: "mov rcx, [rsp]" => copy;
    __wrap_memmove: "mov rcx, [rsp]" => copy;
    __wrap_memset: "mov rcx, [rsp]" => fill;
}
