//! A warm offload from Rust allocates on neither side, and makes no system call.

#![allow(clippy::unwrap_used)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use offsim::raw::{ArrayDesc, ArrayDim, Kind, Offload, Refusal, Region, Tables, VarDesc};
use offsim::{Axis, IntoArgument, Runtime, inout, input};
use offsim_tests::{plain, run};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every block comes from `System` and goes back to it, so `System` keeps the trait's
// promises. The counter is a constant thread-local, which neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: `layout` has a size above zero, which `GlobalAlloc::alloc` requires of it.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `block` came from `alloc` above with this `layout`, and so from `System`.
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

#[test]
fn buffers_structs_and_compound_values_allocate_nothing_either() {
    #[derive(IntoArgument)]
    struct Step<'a, To> {
        terms: &'a [u32],
        limit: Option<u32>,
        to: To,
    }
    let device = Runtime::new().unwrap().device(0).unwrap();
    let (stream, mut buffer) = (device.stream().unwrap(), device.buffer::<u32>(4).unwrap());
    stream.offload((&mut buffer,), |values| values.fill(1)).unwrap();
    let mut sum = [0];
    let mut offload = || {
        let step = Step { terms: &[2], limit: None, to: buffer.view_mut(1..).unwrap() };
        let on_device = device.offload((step, true), |step, is_added| {
            step.to[0] += step.terms[0] * u32::from(is_added);
            (step.limit, ALLOCATIONS.get())
        });
        buffer.view(1..2).unwrap().download(&mut sum).unwrap();
        (ALLOCATIONS.get(), on_device.unwrap())
    };
    offload();
    let warm = offload();
    assert!((0..1000).all(|_| offload() == warm));
    assert_eq!(sum, [1 + 2 * 1002]);
}

#[test]
fn a_warm_offload_of_a_buffer_makes_no_system_call() {
    let folder = tempfile::tempdir().unwrap();
    let calls = |rounds: &str| {
        let (log, mut strace) = (folder.path().join(rounds), plain("strace"));
        // A side that loses its core makes the other sleep, so futexes are not counted.
        strace.args(["-f", "-qq", "-e", "trace=!futex,sched_yield", "-e", "signal=none", "-o"]);
        run(strace.arg(&log).args([env!("CARGO_BIN_EXE_rust-program"), "warm", rounds])).success();
        std::fs::read_to_string(log).unwrap().lines().filter(|it| !it.contains(" resumed>")).count()
    };
    let (few, many) = (calls("1"), calls("2000"));
    assert!(few > 20 && many < few + 20, "{few} calls grew to {many}");
}

#[test]
fn a_warm_raw_offload_of_16_variables_allocates_nothing() {
    unsafe fn count(region: &mut Region) -> Result<(), Refusal> {
        let mut words = [0u64; 16];
        let at = words.each_mut().map(std::ptr::from_mut);
        let kind = |position| if position == 15 { Kind::CeanVarPtr } else { Kind::Data };
        // SAFETY: each descriptor points to one element of `words`, which is as large as what the
        // host sends for it, and lives until `leave` returns.
        unsafe {
            region.enter(&std::array::from_fn::<_, 16, _>(|it| VarDesc::new(kind(it), at[it])))?;
            *at[0] = ALLOCATIONS.get();
            region.leave()
        }
    }
    let runtime =
        Runtime::builder().tables(|| Tables::new().entry("count", count)).build().unwrap();
    let (mut words, mut array) = ([0u64; 16], [0u64; 9]);
    let (at, pointer) = (words.each_mut().map(std::ptr::from_mut), array.as_mut_ptr());
    let dims = [ArrayDim { size: 8, lindex: 0, lower: 0, upper: 8, stride: 2 }];
    let section = ArrayDesc { base: (&raw const pointer).cast_mut().cast(), rank: 1, dims };
    let mut vars = at.map(|word| VarDesc::new(Kind::Data, word));
    vars[15] =
        VarDesc { alloc_if: 1, free_if: 1, ..VarDesc::new(Kind::CeanVarPtr, &raw const section) };
    let vars = vars.map(|var| VarDesc { direction: VarDesc::INOUT, size: 8, count: 1, ..var });
    // SAFETY: `words`, `array` and `section` outlive each offload, and the descriptors have the
    // kinds and sizes that `count` enters with.
    let offload = || unsafe {
        runtime.raw().offload(&Offload::kernel("count"), &vars).unwrap();
        (ALLOCATIONS.get(), *at[0])
    };
    offload();
    let warm = offload();
    assert!((0..1000).all(|_| offload() == warm));
}
