//! A warm offload from Rust allocates on neither side.

#![allow(clippy::unwrap_used)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use offsim::{Axis, Runtime, inout, input};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it only counts, and leaves the rest to `System`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the conditions are the caller's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the conditions are the caller's.
        unsafe { System.dealloc(block, layout) };
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_warm_offload_allocates_nothing() {
    let device = Runtime::new().unwrap().device(0).unwrap();
    let (table, mut matrix) = (device.resident(&[1u32; 100]).unwrap(), vec![0u32; 4096]);
    let mut offload = || {
        let column = inout(&mut matrix).section(&[Axis::new(64), Axis::new(64).index(1)]);
        let on_device =
            device.offload((2, &table, input(&[3]), column), |two, table, three, matrix| {
                matrix[1] += two * table[0] * three[0];
                ALLOCATIONS.get()
            });
        (ALLOCATIONS.get(), on_device.unwrap())
    };
    offload();
    let warm = offload();
    assert!((0..1000).all(|_| offload() == warm));
    assert_eq!(matrix[1], 6 * 1002);
}
