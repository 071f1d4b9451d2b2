//! OpenMP's rules: bytes move with the first and the last reference, and in updates.

use std::ptr::null_mut;

use offsim::raw::{Flags, Kind, Offload, Tables, VarDesc};
use offsim::{ErrorKind, Runtime};

use crate::harness::*;

static mut AUTOMATIC: i32 = 0;
static mut DECLARED: i32 = 0;
static mut LINKED: i32 = 0;

fn tables() -> Tables {
    let tables = unsafe {
        Tables::new()
            .variable("declared", &raw mut DECLARED)
            .linked_variable("linked", &raw mut LINKED)
    };
    tables
        .entry("c_data", entry! { [var(Kind::Data, &raw mut AUTOMATIC)] })
        .entry("c_data_ptr", entry! { p: *mut i32 = null_mut(); [var(Kind::DataPtr, p)] })
}

/// Whether the variable's bytes moved.
fn moves(runtime: &Runtime, entry: Kind, var: VarDesc) -> bool {
    let entry = entry.to_string();
    let traffic = runtime.try_run(Offload::kernel(&entry).openmp(), &[var]).unwrap().traffic;
    traffic.bytes_sent + traffic.bytes_received > 0
}

/// What moves in nested data regions with updates in them.
fn nest(runtime: &Runtime, kind: Kind, x: VarDesc) -> [bool; 8] {
    let (to, from) = (x.moving(IN, 4, 1), x.moving(OUT, 4, 1));
    let [always_to, always_from] = [to, from].map(|var| var.flags(Flags::ALWAYS_COPY));
    [
        to.alloc(),
        to.alloc(),
        always_to.alloc(),
        to,
        from,
        always_from.free(),
        from.free(),
        from.free(),
    ]
    .map(|var| moves(runtime, kind, var))
}

#[test]
fn the_first_and_the_last_reference_move_bytes() {
    let (runtime, mut x, mut y) = (runtime(tables), 1, 2);
    let (p, counted) = (&raw mut y, [true, false, true, true, true, true, false, true]);
    let is_static = |variable| var(Kind::Data, variable).flags(Flags::IS_STATIC);
    for _ in 0..2 {
        assert_eq!(nest(&runtime, Kind::Data, var(Kind::Data, &raw mut x)), counted);
        assert_eq!(nest(&runtime, Kind::DataPtr, var(Kind::DataPtr, &p)), counted);
        assert_eq!(nest(&runtime, Kind::Data, is_static(&raw mut LINKED)), counted);
        let only_updates = [false, false, true, true, true, true, false, false];
        assert_eq!(nest(&runtime, Kind::Data, is_static(&raw mut DECLARED)), only_updates);
    }
    assert_eq!(runtime.device(0).unwrap().offload((), || unsafe { AUTOMATIC }), Ok(1));
}

#[test]
fn delete_drops_every_reference_and_a_device_pointer_takes_none() {
    let (runtime, mut x) = (runtime(tables), 1);
    let to = value(IN, &raw mut x).alloc();
    let delete = value(NOCOPY, &raw mut x).free().flags(Flags::ALWAYS_DELETE);
    let steps = [to, to, to.flags(Flags::IS_DEVICE_PTR), delete, to];
    assert_eq!(steps.map(|var| moves(&runtime, Kind::Data, var)), [true, false, true, false, true]);
}

#[test]
fn what_is_absent_or_empty_is_skipped_but_cannot_be_freed() {
    let (runtime, mut x) = (runtime(tables), 1);
    let p = &raw mut x;
    let from = var(Kind::DataPtr, &p).moving(OUT, 4, 1);
    for var in
        [from, from.free().flags(Flags::ALWAYS_COPY), from.moving(INOUT, 4, 0).alloc().free()]
    {
        assert!(!moves(&runtime, Kind::DataPtr, var));
    }
    let error = runtime.try_run(Offload::transfer(None).openmp(), &[from.free()]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unmapped);
}

#[test]
fn an_empty_array_is_entered_and_left() {
    let (runtime, mut x) = (runtime(tables), 1);
    let p = &raw mut x;
    let empty = var(Kind::DataPtr, &p).moving(INOUT, 4, 0);
    assert_eq!(
        [empty.alloc(), empty.free()].map(|var| moves(&runtime, Kind::DataPtr, var)),
        [false; 2]
    );
}

#[test]
fn each_thread_counts_its_own_references_to_a_variable() {
    let (runtime, x) = (runtime(tables), 1);
    let enter = || moves(&runtime, Kind::Data, value(IN, &x).alloc());
    assert_eq!([enter(), enter()], [true, false]);
    assert_eq!(
        std::thread::scope(|scope| scope.spawn(|| [enter(), enter()]).join().unwrap()),
        [true, false]
    );
}
