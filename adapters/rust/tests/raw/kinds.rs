//! The kinds of C and C++, in each direction.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use offsim::raw::{Flags, Kind, Offload, Tables, VarDesc};

use crate::harness::*;

/// A struct with pointer members, and the offset of the one in use.
type Members<T> = [T; 3];
const MEMBER: i64 = 16;

fn member(var: VarDesc) -> VarDesc {
    VarDesc { offset: MEMBER, ..var }
}

#[test]
fn values_move_in_each_direction() {
    let runtime = runtime(|| {
        let tables = Tables::new().entry("c_data", entry! {
            x: u64 = 7; seen: u64 = 0; [var(Kind::Data, x), var(Kind::Data, seen)] { *seen = x.replace(9) }
        });
        let tables = tables.entry("c_void_ptr", entry! {
            x: u64 = 7; seen: u64 = 0; [var(Kind::VoidPtr, x), var(Kind::Data, seen)] { *seen = x.replace(9) }
        });
        tables.entry(
            "c_void_ptr_ptr",
            entry! {
                object: Members<u64> = [7; 3]; this: *mut _ = object; seen: u64 = 0;
                [extended(Kind::VoidPtrPtr, this), var(Kind::Data, seen)]
                { assert!(matches!(*object, [7, 7, _])); *seen = object.replace([9; 3])[2] }
            },
        )
    });
    for kind in [Kind::Data, Kind::VoidPtr, Kind::VoidPtrPtr] {
        for direction in DIRECTIONS {
            let (mut x, mut seen) = (5u64, 0u64);
            let x_var = if kind == Kind::VoidPtrPtr {
                member(extended(kind, &raw mut x))
            } else {
                var(kind, &raw mut x)
            };
            let status = runtime.run(
                &kind.to_string(),
                &[x_var.moving(direction, 8, 1), value(OUT, &raw mut seen)],
            );
            assert_eq!(
                (seen, x),
                (after(direction, IN, 7, 5), after(direction, OUT, 5, 9)),
                "{kind}"
            );
            assert_eq!(status.traffic.bytes_sent, after(direction, IN, 0, 8));
            assert_eq!(status.traffic.bytes_received, after(direction, OUT, 8, 16));
        }
    }
}

#[test]
fn values_that_outgrow_a_message_go_through_a_buffer() {
    const LEN: usize = 100_000;
    let runtime = runtime(|| {
        Tables::new().entry(
            "k",
            entry! {
                x: Vec<u32> = vec![0; LEN]; [var(Kind::Data, (*x).as_mut_ptr())] { (*x).reverse() }
            },
        )
    });
    // One message holds 32 KiB, so the path changes among these.
    for len in (8170..8200).chain([LEN]) {
        let mut x: Vec<u32> = (1..).take(len).collect();
        runtime.run("k", &[var(Kind::Data, x.as_mut_ptr()).moving(INOUT, 4, len as i64)]);
        let sent = |at: usize| if at < len { at as u32 + 1 } else { 0 };
        assert!(x.into_iter().eq((0..len).map(|at| sent(LEN - 1 - at))), "{len}");
    }
}

#[test]
fn large_values_keep_their_gaps_and_are_taken_as_they_are_queued() {
    const LEN: usize = 100_000;
    let runtime = runtime(|| {
        let tables = Tables::new().entry("wait", entry! { [] { pass_gate() } });
        tables.entry("k", entry! {
            x: Vec<u32> = vec![7; LEN]; [var(Kind::CeanVar, (*x).as_mut_ptr())] { (*x).rotate_left(2) }
        })
    });
    for (direction, is_queued) in
        [IN, OUT, INOUT].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let mut x: Vec<u32> = (0..).take(LEN).collect();
        let first = x.as_mut_ptr();
        let even = ints(first, [0, LEN as i64 / 2, 2]);
        let vars = [var(Kind::CeanVar, &even).moving(direction, 4, 0)];
        if is_queued {
            runtime.try_run(Offload::kernel("wait").signal(&runtime), &[]).unwrap();
            runtime.try_run(Offload::kernel("k").signal(first), &vars).unwrap();
            unsafe { *first.add(2) = 2222 };
            open_gate(&runtime, 0);
            runtime.raw().wait(0, first).unwrap();
        } else {
            assert_eq!(
                runtime.run("k", &vars).traffic.bytes_sent,
                after(direction, IN, 0, 200_000)
            );
        }
        let seen = after(direction, IN, [7, 7], [2, 99_998]);
        assert_eq!([x[0], x[LEN - 4]], after(direction, OUT, [0, 99_996], seen));
        assert_eq!([x[1], x[LEN - 1]], [1, 99_999]);
    }
}

#[test]
fn elements_behind_pointers_move_in_each_direction() {
    type Four = [i32; 4];
    let runtime = runtime(|| {
        let tables = Tables::new().entry(
            "c_data_ptr",
            entry! {
                p: *mut Four = null_mut(); seen: Four = [0; 4];
                [var(Kind::DataPtr, p), var(Kind::Data, seen)] { *seen = (*p).replace([9; 4]) }
            },
        );
        let tables = tables.entry(
            "c_cean_var_ptr",
            entry! {
                p: *mut Four = null_mut(); seen: Four = [0; 4];
                [var(Kind::CeanVarPtr, p), var(Kind::Data, seen)] { *seen = (*p).replace([9; 4]) }
            },
        );
        let tables = tables.entry("c_data_ptr_ptr", entry! {
            object: Members<*mut Four> = [null_mut(); 3]; this: *mut _ = object; seen: Four = [0; 4];
            [extended(Kind::DataPtrPtr, this), var(Kind::Data, seen)] { *seen = (*object)[2].replace([9; 4]) }
        });
        tables.entry("c_cean_var_ptr_ptr", entry! {
            object: Members<*mut Four> = [null_mut(); 3]; this: *mut _ = object; seen: Four = [0; 4];
            [extended(Kind::CeanVarPtrPtr, this), var(Kind::Data, seen)] { *seen = (*object)[2].replace([9; 4]) }
        })
    });
    for kind in [Kind::DataPtr, Kind::CeanVarPtr, Kind::DataPtrPtr, Kind::CeanVarPtrPtr] {
        for direction in DIRECTIONS {
            let (mut a, mut seen) = ([1, 2, 3, 4], [-1; 4]);
            let p = a.as_mut_ptr();
            let odd = ints(&p, [1, 2, 2]);
            let (described, sent, received) = match kind {
                Kind::DataPtr => (var(kind, &p), [1, 2, 3, 4], [9; 4]),
                Kind::DataPtrPtr => (member(extended(kind, &p)), [1, 2, 3, 4], [9; 4]),
                Kind::CeanVarPtr => (var(kind, &odd), [0, 2, 0, 4], [1, 9, 3, 9]),
                _ => (member(extended(kind, &odd)), [0, 2, 0, 4], [1, 9, 3, 9]),
            };
            let described = described.moving(direction, 4, 4).alloc().free();
            runtime.run(&kind.to_string(), &[described, value(OUT, &raw mut seen)]);
            assert_eq!(seen, after(direction, IN, [0; 4], sent), "{kind}");
            assert_eq!(a, after(direction, OUT, [1, 2, 3, 4], received), "{kind}");
            assert!(!runtime.has(p, 4));
        }
    }
}

#[test]
fn a_member_follows_the_pointer_that_an_earlier_variable_sets() {
    let runtime =
        runtime(|| {
            Tables::new().entry("k", entry! {
            this: *mut Members<*mut i32> = null_mut();
            [var(Kind::DataPtr, this), extended(Kind::DataPtrPtr, this)] { *(**this)[2] += 1 }
        })
        });
    let mut x = 41;
    let mut object = [null_mut(), null_mut(), &raw mut x];
    let this = &raw mut object;
    let pointee = member(extended(Kind::DataPtrPtr, &object[2])).moving(INOUT, 4, 1);
    runtime.run(
        "k",
        &[var(Kind::DataPtr, &this).moving(IN, 24, 1).alloc().free(), pointee.alloc().free()],
    );
    assert_eq!(x, 42);
}

#[test]
fn strings_move_with_their_terminators_in_each_direction() {
    unsafe fn shout(text: *mut c_char) -> usize {
        let len = unsafe { CStr::from_ptr(text) }.count_bytes();
        unsafe { text.copy_from(c"ABC".as_ptr(), 4) };
        len
    }
    let runtime = runtime(|| {
        let tables = Tables::new().entry(
            "c_string_ptr",
            entry! {
                s: *mut c_char = null_mut(); len: usize = 0;
                [var(Kind::StringPtr, s), var(Kind::Data, len)] { *len = shout(*s) }
            },
        );
        tables.entry("c_string_ptr_ptr", entry! {
            object: Members<*mut c_char> = [null_mut(); 3]; this: *mut _ = object; len: usize = 0;
            [extended(Kind::StringPtrPtr, this), var(Kind::Data, len)] { *len = shout((*object)[2]) }
        })
    });
    for kind in [Kind::StringPtr, Kind::StringPtrPtr] {
        for (direction, length) in DIRECTIONS.into_iter().flat_map(|it| [(it, 0), (it, 6)]) {
            let (mut text, mut len) = (*b"abc\0xyz", 99usize);
            let s = text.as_mut_ptr();
            let string =
                if kind == Kind::StringPtr { var(kind, &s) } else { member(extended(kind, &s)) };
            let string = string.moving(direction, (length != 0).into(), length).alloc().free();
            let status = runtime.run(&kind.to_string(), &[string, value(OUT, &raw mut len)]);
            let back = if (direction, length) == (OUT, 6) { b"ABC\0\0\0z" } else { b"ABC\0xyz" };
            assert_eq!(
                (len, &text),
                (after(direction, IN, 0, 3), after(direction, OUT, b"abc\0xyz", back))
            );
            assert_eq!(
                status.traffic.bytes_sent,
                after(direction, IN, 0, length.max(4).cast_unsigned())
            );
        }
    }
}

pub(crate) type Function = Option<extern "C" fn(i32) -> i32>;

pub(crate) extern "C" fn double(x: i32) -> i32 {
    2 * x
}

pub(crate) extern "C" fn negate(x: i32) -> i32 {
    -x
}

pub(crate) fn functions() -> Tables {
    Tables::new().function("double", double as _).function("the negation", negate as _)
}

#[test]
fn function_pointers_move_by_name_in_each_direction() {
    let runtime = runtime(|| {
        let tables = functions().entry(
            "c_func_ptr",
            entry! {
                f: Function = Some(negate); x: i32 = 0; [var(Kind::FuncPtr, f), var(Kind::Data, x)]
                { *x = (*f).map_or(0, |f| f(3)); *f = (*f).and(Some(negate)) }
            },
        );
        tables.entry("c_func_ptr_ptr", entry! {
            object: Members<Function> = [None, None, Some(negate)]; this: *mut _ = object; x: i32 = 0;
            [extended(Kind::FuncPtrPtr, this), var(Kind::Data, x)]
            { let f = &mut (*object)[2]; *x = f.map_or(0, |f| f(3)); *f = f.and(Some(negate)) }
        })
    });
    for kind in [Kind::FuncPtr, Kind::FuncPtrPtr] {
        let run = |direction, mut f: Function| {
            let (mut x, at) = (99, &raw mut f);
            let function =
                if kind == Kind::FuncPtr { var(kind, at) } else { member(extended(kind, at)) };
            runtime.run(
                &kind.to_string(),
                &[function.moving(direction, 8, 1), value(OUT, &raw mut x)],
            );
            (x, f.map(|f| f(1)))
        };
        for direction in DIRECTIONS {
            let expected = (after(direction, IN, -3, 6), Some(after(direction, OUT, 2, -1)));
            assert_eq!(run(direction, Some(double)), expected, "{kind}");
        }
        assert_eq!(run(INOUT, None), (0, None));
    }
}

#[test]
fn a_section_of_a_variable_leaves_its_gaps_alone_on_both_sides() {
    type Matrix = [[i32; 4]; 3];
    static mut PAIRED: Matrix = [[7; 4]; 3];
    let runtime = runtime(|| {
        let tables = unsafe { Tables::new().variable("paired", &raw mut PAIRED) };
        let tables = tables.entry(
            "automatic",
            entry! {
                m: Matrix = [[7; 4]; 3]; seen: Matrix = *m;
                [var(Kind::CeanVar, m), var(Kind::Data, seen)] { *seen = m.replace([[9; 4]; 3]) }
            },
        );
        // The sink's list has no address for it: it is found by name.
        tables.entry("static", entry! {
            seen: Matrix = [[0; 4]; 3]; [var(Kind::CeanVar, null_mut::<()>()), var(Kind::Data, seen)]
            { *seen = (&raw mut PAIRED).replace([[9; 4]; 3]) }
        })
    });
    let start = [[0, 1, 2, 3], [10, 11, 12, 13], [20, 21, 22, 23]];
    let mut automatic = start;
    for (entry, m, flags) in [
        ("automatic", &raw mut automatic, Flags::empty()),
        ("static", &raw mut PAIRED, Flags::IS_STATIC | Flags::IS_STATIC_DSTN),
    ] {
        for direction in DIRECTIONS {
            runtime.device(0).unwrap().offload((), || unsafe { PAIRED = [[7; 4]; 3] }).unwrap();
            unsafe { *m = start };
            let (corners, mut seen) = (section(m, [dim(16, [2, 2, -2]), dim(4, [0, 2, 3])]), start);
            let corners = var(Kind::CeanVar, &corners).moving(direction, 4, 0).flags(flags);
            runtime.run(entry, &[corners, value(OUT, &raw mut seen)]);
            assert_eq!(
                seen,
                after(direction, IN, [[7; 4]; 3], [[0, 7, 7, 3], [7; 4], [20, 7, 7, 23]])
            );
            let received = [[9, 1, 2, 9], start[1], [9, 21, 22, 9]];
            assert_eq!(unsafe { *m }, after(direction, OUT, start, received), "{entry}");
        }
    }
}

#[test]
fn statics_are_paired_by_name_and_others_move_by_value() {
    static mut COUNTER: i32 = 0;
    static mut ON_SINK_ONLY: i32 = 100;
    static mut UNPAIRED: i32 = 0;
    let runtime = runtime(|| {
        let is_host = is_host();
        let counter = if is_host { &raw mut COUNTER } else { &raw mut ON_SINK_ONLY };
        let tables = unsafe { Tables::new().variable("counter", counter) };
        let tables = if is_host {
            unsafe { tables.variable("unpaired", &raw mut UNPAIRED) }
        } else {
            tables
        };
        tables.entry("k", entry! {
            x: i32 = 0; [var(Kind::Data, null_mut::<()>()), var(Kind::Data, x)] { ON_SINK_ONLY += 1; *x += 1 }
        })
    });
    let vars = [value(OUT, &raw mut COUNTER), value(INOUT, &raw mut UNPAIRED)];
    for round in 1..=2 {
        runtime.run("k", &vars.map(|var| var.flags(Flags::IS_STATIC)));
        assert_eq!(unsafe { (COUNTER, UNPAIRED, ON_SINK_ONLY) }, (100 + round, round, 100));
    }
    // A pointer to a static needs no allocation, and cannot free it.
    let p = &raw mut COUNTER;
    runtime.transfer(&[var(Kind::DataPtr, &p).moving(NOCOPY, 4, 1).free()]);
    assert_eq!(runtime.copy_of(p), [102]);
}

#[test]
fn an_entry_may_have_very_many_variables() {
    const COUNT: usize = 5000;
    let runtime = runtime(|| {
        Tables::new().entry("k", |region| unsafe {
            let mut values = vec![0u16; COUNT];
            let first = values.as_mut_ptr();
            region
                .enter(&(0..COUNT).map(|at| var(Kind::Data, first.add(at))).collect::<Vec<_>>())?;
            std::slice::from_raw_parts_mut(first, COUNT).reverse();
            region.leave()
        })
    });
    let mut values: Vec<u16> = (0..).take(COUNT).collect();
    let vars: Vec<_> = values.iter_mut().map(|x| value(INOUT, std::ptr::from_mut(x))).collect();
    runtime.run("k", &vars);
    assert!(values.into_iter().eq((0..COUNT as u16).rev()));
}
