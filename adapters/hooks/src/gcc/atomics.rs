//! Atomic operations, which GCC replaces with calls. Each is performed with the strongest ordering.

use std::arch::asm;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use super::call::detoured;
use crate::access::{load, store_block, update};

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

/// Exports one operation, which `$hook` takes in and `$body` performs.
macro_rules! operation {
    ($bits:literal $name:ident, $hook:ident, |$place:ident: $word:ty $(, $parameter:ident: $type:ty)*|
        -> $result:ty $body:block
    ) => {
        detoured!(concat!("__tsan_atomic", $bits, "_", stringify!($name)), |call| {
            unsafe extern "C" fn perform($place: *mut $word $(, $parameter: $type)*) -> $result {
                // SAFETY: the program asked for an atomic operation on this place.
                unsafe { $body }
            }
            $hook(call.arguments[0], $bits / 8, call.caller);
            perform as *const ()
        });
    };
}

macro_rules! operations {
    ($($bits:literal $word:ty),*) => {$(
        operation!($bits load, load, |place: $word| -> $word { Word::get(place) });
        operation!($bits store, store_block, |place: $word, new: $word| -> $word {
            Word::change(place, |_| new)
        });
        operations!($bits $word; exchange |_old, new| new);
        operations!($bits $word; fetch_add |old, other| old.wrapping_add(other));
        operations!($bits $word; fetch_sub |old, other| old.wrapping_sub(other));
        operations!($bits $word; fetch_and |old, other| old & other);
        operations!($bits $word; fetch_or |old, other| old | other);
        operations!($bits $word; fetch_xor |old, other| old ^ other);
        operations!($bits $word; fetch_nand |old, other| !(old & other));
        operations!($bits $word; compare_exchange_strong);
        operations!($bits $word; compare_exchange_weak);
    )*};
    ($bits:literal $word:ty; $name:ident |$old:ident, $operand:ident| $new:expr) => {
        operation!($bits $name, update, |place: $word, $operand: $word| -> $word {
            Word::change(place, |$old| $new)
        });
    };
    ($bits:literal $word:ty; $name:ident) => {
        operation!($bits $name, update, |place: $word, expected: &mut $word, new: $word| -> bool {
            let found = Word::replace(place, *expected, new);
            std::mem::replace(expected, found) == found
        });
    };
}

operations!(8 u8, 16 u16, 32 u32, 64 u64, 128 u128);

#[unsafe(no_mangle)]
extern "C" fn __tsan_atomic_thread_fence() {
    fence(SeqCst);
}

/// The call itself keeps the compiler from moving accesses across it.
#[unsafe(no_mangle)]
extern "C" fn __tsan_atomic_signal_fence() {}
