//! Copying between two shapes in this process's memory.

use std::ptr::copy;

use offsim_domain::section::{Shape, Stripe, stripes};

/// Copies the bytes of the shape `from`, whose first run is at `source`, in order to those of the
/// shape `to` at `target`, until either ends.
///
/// # Safety
/// Every byte of `from` at `source` must be readable, and every byte of `to` at `target` writable.
#[inline]
pub unsafe fn copy_shaped(source: *const u8, from: &Shape, target: *mut u8, to: &Shape) {
    if from.is_contiguous() && to.is_contiguous() {
        // SAFETY: each shape is one run of at least this length, so the first is readable and the
        // second writable that far. `copy` allows them to overlap.
        unsafe { copy(source, target, from.run().min(to.run()).as_usize()) };
    } else {
        // SAFETY: the pointers and shapes are those that our caller keeps readable and writable.
        unsafe { copy_strided(source, from, target, to) };
    }
}

/// # Safety
/// Every byte of `from` at `source` must be readable, and every byte of `to` at `target` writable.
unsafe fn copy_strided(source: *const u8, from: &Shape, target: *mut u8, to: &Shape) {
    for stripe in stripes(from, to) {
        // A constant length turns the call of `memmove` into a load and a store.
        // SAFETY: a stripe's pieces lie within the two shapes, whose bytes our caller keeps
        // readable and writable, and each arm passes the length of a piece.
        unsafe {
            match stripe.piece.as_usize() {
                1 => copy_stripe(source, target, stripe, 1),
                2 => copy_stripe(source, target, stripe, 2),
                4 => copy_stripe(source, target, stripe, 4),
                8 => copy_stripe(source, target, stripe, 8),
                16 => copy_stripe(source, target, stripe, 16),
                32 => copy_stripe(source, target, stripe, 32),
                64 => copy_stripe(source, target, stripe, 64),
                len => copy_stripe(source, target, stripe, len),
            }
        }
    }
}

/// # Safety
/// At each of the stripe's positions, `len` bytes must be readable from `source` and writable from
/// `target`.
#[inline(always)]
#[allow(clippy::inline_always, reason = "each caller's constant length must reach the loop")]
unsafe fn copy_stripe(source: *const u8, target: *mut u8, stripe: Stripe, len: usize) {
    for (from, to) in stripe.pieces() {
        // SAFETY: these are the positions of one of the stripe's pieces, at which our caller keeps
        // `len` bytes readable and writable.
        unsafe { copy(source.offset(from as isize), target.offset(to as isize), len) };
    }
}
