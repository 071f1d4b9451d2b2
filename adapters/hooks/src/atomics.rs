//! Atomic operations, which the compiler replaces with calls. Each is performed with the strongest ordering.

use std::arch::{asm, naked_asm};
use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use offsim_ports::hooks::{Atomic, Event};

use crate::{access, checker};

/// An integer that can be used atomically. Each method requires that `place` is aligned, and is one
/// that the program may use in that way.
trait Word: Copy + Eq {
    unsafe fn get(place: *mut Self) -> Self;
    /// Stores `new` if the value is `expected`, and returns the value that it found.
    unsafe fn replace(place: *mut Self, expected: Self, new: Self) -> Self;

    unsafe fn change(place: *mut Self, to: impl Fn(Self) -> Self) -> Self {
        // SAFETY: these methods require what this one does.
        unsafe {
            loop {
                let old = Self::get(place);
                if Self::replace(place, old, to(old)) == old {
                    return old;
                }
            }
        }
    }
}

macro_rules! words {
    ($($word:ty: $atomic:ty),*) => {$(
        impl Word for $word {
            unsafe fn get(place: *mut Self) -> Self {
                // SAFETY: the trait requires an aligned place that may be used atomically.
                unsafe { <$atomic>::from_ptr(place) }.load(SeqCst)
            }

            unsafe fn replace(place: *mut Self, expected: Self, new: Self) -> Self {
                // SAFETY: the trait requires an aligned place that may be used atomically.
                let place = unsafe { <$atomic>::from_ptr(place) };
                place.compare_exchange(expected, new, SeqCst, SeqCst).unwrap_or_else(|found| found)
            }
        }
    )*};
}

words!(u8: AtomicU8, u16: AtomicU16, u32: AtomicU32, u64: AtomicU64);

impl Word for u128 {
    unsafe fn get(place: *mut Self) -> Self {
        // SAFETY: `replace` requires the same, and this leaves any value as it was.
        unsafe { Self::replace(place, 0, 0) }
    }

    unsafe fn replace(place: *mut Self, expected: Self, new: Self) -> Self {
        let (mut low, mut high) = (expected as u64, (expected >> 64) as u64);
        // SAFETY: the trait requires an aligned place that may be used atomically. Rust keeps `rbx`
        // for itself, so that is put back. Its own intrinsic may call libatomic.
        unsafe {
            asm!(
                "xchg rsi, rbx",
                "lock cmpxchg16b [rdi]",
                "mov rbx, rsi",
                in("rdi") place,
                inout("rsi") new as u64 => _,
                in("rcx") (new >> 64) as u64,
                inout("rax") low,
                inout("rdx") high,
                options(nostack),
            );
        }
        Self::from(high) << 64 | Self::from(low)
    }
}

/// Whether an operation loads, and whether it stores.
type Effect = [bool; 2];
const LOAD: Effect = [true, false];
const STORE: Effect = [false, true];
const UPDATE: Effect = [true, true];

/// An operation with one of C's orderings. GCC keeps hints in the high bits of that.
fn describe(address: u64, [loads, stores]: Effect, ordering: c_int) -> Atomic {
    const RELEASE: u8 = 3;
    Atomic { address, loads, stores, releases: ordering.to_le_bytes()[0] >= RELEASE }
}

/// Tells of an operation on `place`, which `body` performs.
fn perform<W, R>(
    place: *mut W,
    (effect, ordering, caller): (Effect, c_int, u64),
    body: impl FnOnce() -> R,
) -> R {
    let atomic = describe(place as u64, effect, ordering);
    checker::announce(&Event::BeforeAtomic(atomic));
    access::atomic(atomic.address, size_of::<W>() as u64, caller, effect);
    let result = body();
    checker::announce(&Event::AfterAtomic(atomic));
    result
}

/// Exports one operation. Its entry puts the return address in `$register`, which is the first that
/// its arguments leave free.
macro_rules! operation {
    ($bits:literal $name:ident, $effect:ident, $register:literal,
        |$place:ident: $word:ty $(, $parameter:ident: $type:ty)*| -> $result:ty $body:block
    ) => {
        const _: () = {
            unsafe extern "C" fn body(
                $place: *mut $word,
                $($parameter: $type,)*
                ordering: c_int,
                caller: u64,
            ) -> $result {
                // SAFETY: the program asked for an atomic operation on this place.
                perform($place, ($effect, ordering, caller), || unsafe { $body })
            }

            #[unsafe(naked)]
            #[unsafe(export_name = concat!("__tsan_atomic", $bits, "_", stringify!($name)))]
            extern "C" fn entry() {
                naked_asm!(concat!("mov ", $register, ", [rsp]"), "jmp {}", sym body)
            }
        };
    };
}

/// `$one` is the free register after a place, a word and an ordering, and `$two` the one if a pointer
/// comes between. A second ordering, for a failure, is not needed.
macro_rules! operations {
    ($($bits:literal $word:ty: $one:literal $two:literal),*) => {$(
        operation!($bits load, LOAD, "rdx", |place: $word| -> $word { Word::get(place) });
        operation!($bits store, STORE, $one, |place: $word, new: $word| -> $word {
            Word::change(place, |_| new)
        });
        operations!($bits $word, $one; exchange |_old, new| new);
        operations!($bits $word, $one; fetch_add |old, other| old.wrapping_add(other));
        operations!($bits $word, $one; fetch_sub |old, other| old.wrapping_sub(other));
        operations!($bits $word, $one; fetch_and |old, other| old & other);
        operations!($bits $word, $one; fetch_or |old, other| old | other);
        operations!($bits $word, $one; fetch_xor |old, other| old ^ other);
        operations!($bits $word, $one; fetch_nand |old, other| !(old & other));
        operations!($bits $word, $two; compare_exchange_strong);
        operations!($bits $word, $two; compare_exchange_weak);
    )*};
    ($bits:literal $word:ty, $register:literal; $name:ident |$old:ident, $operand:ident| $new:expr) => {
        operation!($bits $name, UPDATE, $register, |place: $word, $operand: $word| -> $word {
            Word::change(place, |$old| $new)
        });
    };
    ($bits:literal $word:ty, $register:literal; $name:ident) => {
        operation!($bits $name, UPDATE, $register,
            |place: $word, expected: &mut $word, new: $word| -> bool {
                let found = Word::replace(place, *expected, new);
                std::mem::replace(expected, found) == found
            }
        );
    };
}

operations!(8 u8: "rcx" "r8", 16 u16: "rcx" "r8", 32 u32: "rcx" "r8", 64 u64: "rcx" "r8");
operations!(128 u128: "r8" "r9");

/// GCC's code calls these in place of libatomic's, for a compare-and-swap that the compiler has made itself.
macro_rules! stand_ins {
    ($($name:ident $bits:literal),*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!(concat!("jmp __tsan_atomic", $bits, "_compare_exchange_strong@PLT"))
        }
    )*};
}

stand_ins! {
    offsim_gcc___atomic_compare_exchange_1 8, offsim_gcc___atomic_compare_exchange_2 16,
    offsim_gcc___atomic_compare_exchange_4 32, offsim_gcc___atomic_compare_exchange_8 64,
    offsim_gcc___atomic_compare_exchange_16 128
}

/// clang's form of a compare-and-swap, which takes the expected value and gives the one that it found.
macro_rules! swaps {
    ($($bits:literal $word:ty),*) => {$(
        operation!($bits compare_exchange_val, UPDATE, "r8",
            |place: $word, expected: $word, new: $word| -> $word { Word::replace(place, expected, new) }
        );
    )*};
}

swaps!(8 u8, 16 u16, 32 u32, 64 u64);

/// Its arguments leave no register for the return address, so the access has no line.
///
/// # Safety
/// `place` is aligned, and may be used atomically.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tsan_atomic128_compare_exchange_val(
    place: *mut u128,
    expected: u128,
    new: u128,
    ordering: c_int,
) -> u128 {
    // SAFETY: the program asked for an atomic operation on this place.
    perform(place, (UPDATE, ordering, 0), || unsafe { Word::replace(place, expected, new) })
}

#[unsafe(no_mangle)]
extern "C" fn __tsan_atomic_thread_fence() {
    checker::announce_if_watched(&Event::Fence);
    fence(SeqCst);
}

/// The call itself keeps the compiler from moving accesses across it.
#[unsafe(no_mangle)]
extern "C" fn __tsan_atomic_signal_fence() {}

/// A build for races calls this just before an operation that it performs itself.
extern "C" fn before<const STORES: bool>(address: u64, len: u64, ordering: c_int, caller: u64) {
    let atomic = describe(address, [true, STORES], ordering);
    checker::announce(&Event::BeforeAtomic(atomic));
    access::atomic(address, len, caller, [true, STORES]);
    checker::announce(&Event::AfterAtomic(atomic));
}

access::hooks! {
    __offsim_atomic_load: "mov rcx, [rsp]" => before::<false>;
    __offsim_atomic_update: "mov rcx, [rsp]" => before::<true>;
}
