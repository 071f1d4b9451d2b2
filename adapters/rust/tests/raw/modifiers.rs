//! The modifiers, under Intel's rules.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

use offsim::ErrorKind;
use offsim::raw::{Flags, Interval, Kind, NonContiguous, Offload, Tables, VarDesc};

use crate::harness::*;

fn tables() -> Tables {
    Tables::new()
        .entry("address", entry! {
            p: usize = 0; seen: usize = 0; [var(Kind::DataPtr, p), var(Kind::Data, seen)] { *seen = *p }
        })
        .entry("increment", entry! { p: *mut i32 = null_mut(); [var(Kind::DataPtr, p)] { **p += 1 } })
}

/// The value that the sink's pointer gets.
pub(crate) fn address(runtime: &offsim::Runtime, pointer: VarDesc) -> usize {
    let mut seen = 0usize;
    runtime.run("address", &[pointer, value(OUT, &raw mut seen)]);
    seen
}

#[test]
fn memory_lasts_from_its_first_reference_to_its_last() {
    let (runtime, mut a) = (runtime(tables), [1, 2, 3, 4]);
    let (p, inner) = (a.as_mut_ptr(), a.as_mut_ptr().wrapping_add(2));
    let all = var(Kind::DataPtr, &p).moving(NOCOPY, 4, 4);
    runtime.transfer(&[all.moving(IN, 4, 4).alloc(), all.alloc()]);
    // `length(0)` only sets the sink's pointer.
    runtime.run("increment", &[var(Kind::DataPtr, &inner).moving(IN, 4, 0)]);
    runtime.transfer(&[all.free()]);
    assert_eq!(runtime.copy_of(p), [1, 2, 4, 4]);
    runtime.transfer(&[all.moving(OUT, 4, 3).free()]);
    assert_eq!((a, runtime.has(p, 4)), ([1, 2, 4, 4], false));

    runtime.transfer(&[all.alloc(), all.alloc(), all.alloc()]);
    runtime.transfer(&[all.free().flags(Flags::ALWAYS_DELETE)]);
    assert!(!runtime.has(p, 4));
}

#[test]
fn a_transfer_runs_its_entry_only_to_change_or_read_the_sinks_variables() {
    static POINTER: AtomicPtr<i32> = AtomicPtr::new(null_mut());
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let runtime = runtime(|| {
        let tables = Tables::new().entry(
            "list",
            entry! {
                [var(Kind::DataPtr, POINTER.as_ptr())] { RUNS.fetch_add(1, SeqCst); }
            },
        );
        tables.entry(
            "use",
            entry! { [var(Kind::DataPtr, POINTER.as_ptr())] { *POINTER.load(SeqCst) += 1 } },
        )
    });
    let mut x = 1;
    let p = &raw mut x;
    let transfer = |var| {
        runtime.try_run(Offload::transfer(Some("list")), &[var]).unwrap();
        runtime.device(0).unwrap().offload((), || RUNS.load(SeqCst)).unwrap()
    };
    let pointer = var(Kind::DataPtr, &p);
    assert_eq!(transfer(pointer.moving(IN, 4, 1).alloc()), 1);
    // A bare `nocopy` leaves the sink's pointer as it was.
    runtime.run("use", &[var(Kind::DataPtr, null_mut::<()>())]);
    assert_eq!((transfer(pointer.moving(OUT, 4, 1)), x), (1, 2));
    assert_eq!(transfer(pointer.moving(NOCOPY, 4, 1).free()), 2);
}

#[test]
fn new_memory_is_aligned_as_asked() {
    #[repr(align(4096))]
    struct Pages([u8; 8192]);
    let (runtime, mut pages) = (runtime(tables), Box::new(Pages([0; 8192])));
    let mut place = |offset: usize, len, align| {
        let p = pages.0.as_mut_ptr().wrapping_add(offset);
        address(
            &runtime,
            VarDesc { align, ..var(Kind::DataPtr, &p).moving(NOCOPY, 1, len).alloc().free() },
        )
    };
    assert_eq!([place(4, 8, 0) % 64, place(512, 512, 0) % 512], [0, 0]);
    assert_eq!([place(4, 8, 256) % 256, place(4, 8, 2 << 20) % (2 << 20)], [0, 0]);
    // What is so aligned on the host keeps its place in the page.
    assert_eq!(place(1040, 8, 16) % 4096, 1040);
}

#[test]
fn alloc_names_the_part_of_an_array_that_gets_memory() {
    let runtime = runtime(|| {
        Tables::new().entry(
            "k",
            entry! { p: *mut i32 = null_mut(); [var(Kind::CeanVarPtr, p)] { *(*p).add(5) += 10 } },
        )
    });
    let mut a = [0, 1, 2, 3, 4, 5, 6, 7];
    let p = a.as_mut_ptr();
    let (part, moved) = (ints(&p, [4, 3, 1]), ints(&p, [5, 1, 1]));
    let moved = VarDesc { alloc: erased(&part), ..var(Kind::CeanVarPtr, &moved) };
    runtime.run("k", &[moved.moving(INOUT, 4, 0).alloc()]);
    assert_eq!((a[5], runtime.copy_of(p.wrapping_add(4))), (15, [0, 15, 0]));
    // The part before it is free for another allocation.
    assert!(!runtime.has(p, 16));
    runtime.transfer(&[var(Kind::DataPtr, &p).moving(IN, 4, 4).alloc()]);
    assert_eq!(runtime.copy_of(p), [0, 1, 2, 3]);
}

#[test]
fn into_pairs_the_elements_of_different_shapes() {
    let runtime = runtime(Tables::new);
    let (mut a, mut b, mut c) = ([[1, 2, 3], [4, 5, 6]], [0; 8], [[0; 3]; 2]);
    let q = b.as_mut_ptr();
    let (left, backwards) =
        (section(&raw mut a, [dim(12, [0, 2, 1]), dim(4, [0, 2, 1])]), ints(&q, [7, 4, -2]));
    runtime.transfer(&[var(Kind::CeanVar, &left)
        .moving(IN, 4, 0)
        .with_into(Kind::CeanVarPtr, &backwards)
        .alloc()]);
    assert_eq!(runtime.copy_of(q), [0, 5, 0, 4, 0, 2, 0, 1]);

    let right = section(&raw mut c, [dim(12, [1, 2, -1]), dim(4, [1, 2, 1])]);
    let back = var(Kind::CeanVarPtr, &backwards).moving(OUT, 4, 0).with_into(Kind::CeanVar, &right);
    runtime.transfer(&[back.free()]);
    assert_eq!((b, c, runtime.has(q, 4)), ([0; 8], [[0, 4, 5], [0, 1, 2]], false));
}

#[test]
fn a_larger_destination_is_filled_from_its_start() {
    let runtime = runtime(Tables::new);
    let (a, mut b) = ([1, 2, 3, 4, 5], [0; 9]);
    let q = b.as_mut_ptr();
    let left = section(&q, [dim(12, [0, 3, 1]), dim(4, [0, 2, 1])]);
    let send = |count| {
        let copy = var(Kind::Data, &a).moving(IN, 4, count).with_into(Kind::CeanVarPtr, &left);
        runtime.try_run(Offload::transfer(None), &[copy.alloc()]).map(|_| runtime.copy_of(q))
    };
    assert_eq!(send(1), Ok([1, 0, 0, 0, 0, 0, 0, 0]));
    assert_eq!(send(4), Ok([1, 2, 0, 3, 4, 0, 0, 0]));
    assert_eq!(send(5).unwrap_err().kind(), ErrorKind::BadArgument);
}

#[test]
fn values_go_into_other_variables() {
    let runtime = runtime(|| {
        Tables::new().entry("k", entry! {
            to: [i32; 4] = [7; 4]; from: [i32; 4] = [1, 2, 3, 4];
            [var(Kind::DataPtr, null_mut::<()>()).with_into(Kind::CeanVar, to), var(Kind::CeanVar, from).with_into(Kind::DataPtr, null_mut::<()>())]
            { assert_eq!(*to, [7, 6, 7, 5]) }
        })
    });
    let (mut a, mut unused) = ([5, 6], [0; 4]);
    let (p, odd) = (a.as_mut_ptr(), ints(&raw mut unused, [3, 2, -2]));
    let send = var(Kind::DataPtr, &p).moving(IN, 4, 2).with_into(Kind::CeanVar, &odd);
    runtime
        .run("k", &[send, var(Kind::CeanVar, &odd).moving(OUT, 4, 0).with_into(Kind::DataPtr, &p)]);
    assert_eq!((a, unused), ([4, 2], [0; 4]));
}

#[test]
fn a_targetptr_holds_memory_that_only_the_device_has() {
    let (runtime, mut a) = (runtime(tables), [1, 2, 3, 4]);
    let (p, mut remote) = (a.as_mut_ptr(), null_mut::<i32>());
    let target = var(Kind::DataPtr, &raw mut remote).flags(Flags::TARGETPTR);
    let send = var(Kind::DataPtr, &p).moving(IN, 4, 2).with_into(Kind::DataPtr, &raw mut remote);
    // A later variable of the same offload already finds it.
    runtime.transfer(&[target.moving(NOCOPY, 4, 4).alloc(), send.flags(Flags::TARGETPTR)]);
    assert_eq!(address(&runtime, target.moving(IN, 4, 0)), remote.addr());
    assert!(!runtime.has(remote, 4) && !runtime.has(p, 4));

    let third = remote.wrapping_add(2);
    runtime
        .run("increment", &[var(Kind::DataPtr, &third).moving(IN, 4, 0).flags(Flags::TARGETPTR)]);
    let fetch = target.moving(OUT, 4, 4).with_into(Kind::DataPtr, &p).free();
    runtime.transfer(&[fetch]);
    assert_eq!(a, [1, 2, 1, 0]);
    assert_eq!(
        runtime.try_run(Offload::transfer(None), &[fetch]).unwrap_err().kind(),
        ErrorKind::Unmapped
    );
}

#[test]
fn a_new_targetptr_can_be_sent_by_value_at_once() {
    let runtime = runtime(|| {
        Tables::new().entry("k", entry! {
            p: usize = 0; copy: usize = 1; [var(Kind::DataPtr, p), var(Kind::Data, copy)] { assert_eq!(*p, *copy) }
        })
    });
    let mut remote = null_mut::<i32>();
    let target = var(Kind::DataPtr, &raw mut remote).moving(NOCOPY, 4, 1).flags(Flags::TARGETPTR);
    runtime.run("k", &[target.alloc(), value(IN, &raw mut remote)]);
}

#[test]
fn a_targetptr_keeps_the_indices_of_its_alloc() {
    let (runtime, mut x, mut remote) = (runtime(tables), 5, null_mut::<i32>());
    let part = ints(&raw mut remote, [6, 1, 1]);
    let send = value(IN, &x).with_into(Kind::CeanVarPtr, &part).flags(Flags::TARGETPTR);
    runtime.transfer(&[VarDesc { alloc: erased(&part), ..send.alloc() }]);
    let target = |pointer| var(Kind::DataPtr, pointer).moving(IN, 4, 0).flags(Flags::TARGETPTR);
    assert_eq!(address(&runtime, target(&remote)), remote.addr());
    let element = remote.wrapping_add(6);
    runtime.run(
        "increment",
        &[target(&element).moving(OUT, 4, 1).with_into(Kind::DataPtr, &&raw mut x)],
    );
    assert_eq!(x, 6);
}

#[test]
fn a_preallocated_pointer_brings_back_what_the_kernel_allocated() {
    type Block = [i32; 3];
    let runtime = runtime(|| {
        let tables = tables().entry("allocate", entry! {
            p: *mut Block = null_mut(); [var(Kind::DataPtr, p)] { *p = Box::into_raw(Box::new([7, 8, 9])) }
        });
        tables.entry("free", entry! {
            p: *mut Block = null_mut(); [var(Kind::DataPtr, p)] { assert_eq!(*Box::from_raw(*p), [8, 8, 9]) }
        })
    });
    // Even a signalled offload has the address when it returns.
    for offload in [Offload::kernel("allocate"), Offload::kernel("allocate").signal(&runtime)] {
        let (mut remote, mut copy) = (null_mut::<i32>(), [0; 3]);
        let block = var(Kind::DataPtr, &raw mut remote).flags(Flags::PREALLOCATED);
        let fetch =
            block.moving(OUT, 4, 3).with_into(Kind::DataPtr, Box::leak(Box::new(&raw mut copy)));
        let status = runtime.try_run(offload, &[fetch.alloc()]).unwrap();
        assert_eq!((copy, status.traffic.bytes_received), ([7, 8, 9], 20));
        runtime.run("increment", &[fetch]);
        assert_eq!(copy, [8, 8, 9]);
        runtime.run("free", &[block.moving(NOCOPY, 4, 3).free()]);
        assert_eq!(
            runtime.try_run(Offload::transfer(None), &[fetch]).unwrap_err().kind(),
            ErrorKind::Unmapped
        );
    }
    assert_eq!(runtime.raw().is_signaled(0, &runtime), Ok(true));
}

#[test]
fn pinned_memory_takes_none_on_the_device() {
    let (runtime, mut a) = (runtime(tables), [1, 2]);
    let p = a.as_mut_ptr();
    let all = var(Kind::DataPtr, &p).moving(NOCOPY, 4, 2);
    runtime.transfer(&[all.alloc().flags(Flags::PIN), all.alloc().flags(Flags::PIN)]);
    assert!(!runtime.has(p, 4));
    runtime.transfer(&[all.moving(IN, 4, 2).alloc()]);
    // A release means the pin if it says so, and else only if the device has no copy.
    runtime.transfer(&[all.free().flags(Flags::PIN)]);
    assert_eq!(runtime.copy_of(p), [1, 2]);
    runtime.transfer(&[all.free()]);
    assert!(!runtime.has(p, 4));
    runtime.transfer(&[all.free()]);
    let error = runtime.try_run(Offload::transfer(None), &[all.free()]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unmapped);
}

#[test]
fn only_the_listed_members_of_a_struct_move() {
    type Struct = [i32; 6];
    static mut PAIRED: Struct = [7; 6];
    let runtime = runtime(|| {
        let tables = unsafe { Tables::new().variable("paired", &raw mut PAIRED) };
        let tables = tables.entry("value", entry! {
            s: Struct = [7; 6]; [var(Kind::Data, s)] { assert_eq!(s.replace([9; 6]), [7, 2, 7, 7, 5, 6]) }
        });
        let tables = tables.entry("static", entry! {
            [var(Kind::Data, &raw mut PAIRED)] { assert_eq!((&raw mut PAIRED).replace([9; 6]), [7, 2, 7, 7, 5, 6]) }
        });
        tables.entry("pointer", entry! {
            s: *mut Struct = null_mut(); [var(Kind::DataPtr, s)] { assert_eq!((*s).replace([9; 6]), [0, 2, 0, 0, 5, 6]) }
        })
    });
    let mut automatic = [0; 6];
    let p = &raw mut automatic;
    for (entry, kind, base, host, flags) in [
        ("value", Kind::Data, erased(p), p, Flags::empty()),
        ("static", Kind::Data, erased(&raw mut PAIRED), &raw mut PAIRED, Flags::IS_STATIC),
        ("pointer", Kind::DataPtr, erased(&p), p, Flags::empty()),
    ] {
        unsafe { *host = [1, 2, 3, 4, 5, 6] };
        let intervals = [Interval { offset: 16, size: 8 }, Interval { offset: 4, size: 4 }];
        let members = NonContiguous { base: base.cast_mut(), count: 2, intervals };
        let members =
            var(kind, &members).moving(INOUT, 0, 0).flags(flags | Flags::IS_NON_CONT_STRUCT);
        assert_eq!(runtime.run(entry, &[members.alloc().free()]).traffic.bytes_sent, 12);
        assert_eq!(unsafe { *host }, [1, 9, 3, 4, 9, 9], "{entry}");
    }
}

#[test]
fn device_pointers_are_lent_to_the_host_and_passed_back_as_they_are() {
    let (runtime, mut a) = (runtime(tables), [1, 2]);
    let (first, second) = (a.as_mut_ptr(), a.as_mut_ptr().wrapping_add(1));
    let start = address(&runtime, var(Kind::DataPtr, &first).moving(IN, 4, 2).alloc());
    let (mut p, mut array) = (second, crate::fortran::dope(second, []));
    let (pointer, behind) = (&raw mut p, &raw mut array);
    let part = ints(pointer, [0, 1, 1]);
    for (kind, at, base) in [
        (Kind::DataPtr, erased(pointer), pointer),
        (Kind::CeanVarPtr, erased(&part), pointer),
        (Kind::Dv, erased(behind), behind.cast()),
        (Kind::DvPtr, erased(&behind), behind.cast()),
    ] {
        let lend = |direction| [var(kind, at).moving(direction, 4, 0).flags(Flags::USE_DEVICE_PTR)];
        runtime.transfer(&lend(IN));
        assert_eq!(unsafe { *base }.addr(), start + 4);
        assert!(runtime.try_run(Offload::transfer(None), &lend(IN)).is_err());
        runtime.run(
            "increment",
            &[var(Kind::DataPtr, base).moving(IN, 8, 1).flags(Flags::IS_DEVICE_PTR)],
        );
        runtime.transfer(&lend(OUT));
        assert_eq!(unsafe { *base }, second);
        assert!(runtime.try_run(Offload::transfer(None), &lend(OUT)).is_err());
    }
    assert_eq!(runtime.copy_of(first), [1, 6]);
}
