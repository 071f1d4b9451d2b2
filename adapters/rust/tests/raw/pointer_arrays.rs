//! Arrays of pointers, with each of their options.

use std::ffi::{CStr, c_char};
use std::ptr::{null_mut, without_provenance};

use offsim::raw::{ArrayDesc, Flags, Kind, Offload, PointerArray, Tables, VarDesc};

use crate::harness::*;
use crate::kinds::{Function, double, functions, negate};

fn pointers<T>(array: *const T, triplet: [i64; 3]) -> ArrayDesc<1> {
    section(array, [dim(8, triplet)])
}

fn described(pointers: &ArrayDesc<1>, elements: Kind) -> PointerArray {
    PointerArray { pointers: erased(pointers), fields: elements as u32, ..PointerArray::default() }
}

fn list<T, const N: usize>(values: &[T; N]) -> ArrayDesc<1> {
    section(values, [dim(size_of::<T>() as i64, [0, N as i64, 1])])
}

#[test]
fn each_kind_of_element_moves_in_each_direction() {
    type Three<T> = [T; 3];
    let runtime =
        runtime(|| {
            let tables = functions().entry("c_data_ptr_array", entry! {
            rows: Three<*mut i32> = [null_mut(); 3]; at: *mut _ = rows; seen: [i32; 2] = [0; 2];
            [var(Kind::DataPtrArray, at), var(Kind::Data, seen)]
            { assert!((*rows)[1].is_null()); *seen = [0, 2].map(|row| (*rows)[row].replace(9)) }
        });
            let tables = tables.entry("c_string_ptr_array", entry! {
            rows: Three<*mut c_char> = [null_mut(); 3]; at: *mut _ = rows; seen: [i32; 2] = [0; 2];
            [var(Kind::DataPtrArray, at), var(Kind::Data, seen)]
            {
                *seen = [0, 2].map(|row| CStr::from_ptr((*rows)[row]).count_bytes() as i32);
                *(*rows)[2] = b'!' as c_char;
            }
        });
            let tables = tables.entry("c_void_ptr_array", entry! {
            rows: Three<usize> = [7; 3]; at: *mut _ = rows; seen: Three<usize> = [0; 3];
            [var(Kind::DataPtrArray, at), var(Kind::Data, seen)] { *seen = rows.replace([9; 3]) }
        });
            tables.entry(
                "c_func_ptr_array",
                entry! {
                    rows: Three<Function> = [None; 3]; at: *mut _ = rows; seen: Three<i32> = [0; 3];
                    [var(Kind::DataPtrArray, at), var(Kind::Data, seen)]
                    { *seen = rows.replace([Some(negate); 3]).map(|f| f.map_or(0, |f| f(3))) }
                },
            )
        });
    for direction in DIRECTIONS {
        let run = |kind: Kind, rows, size, seen: VarDesc| {
            let ends = pointers::<()>(rows, [0, 2, 2]);
            let mut array = described(&ends, kind);
            // Pointers that move themselves have no extent, whatever it says.
            if size == 8 {
                (array.extent_start, array.fields) =
                    (without_provenance(2), array.fields | PointerArray::EXTENT_START_IS_SCALAR);
            }
            let array = var(Kind::DataPtrArray, &array).moving(direction, size, 1).alloc().free();
            runtime.run(&kind.to_string(), &[array, seen]);
        };
        let (mut a, mut seen) = ([1, 2, 3], [-1; 2]);
        let rows = a.each_mut().map(std::ptr::from_mut);
        run(Kind::DataPtrArray, rows.as_ptr().cast(), 4, value(OUT, &raw mut seen));
        assert_eq!(
            (seen, a),
            (after(direction, IN, [0; 2], [1, 3]), after(direction, OUT, [1, 2, 3], [9, 2, 9]))
        );

        let mut texts = [*b"a\0\0\0", *b"bb\0\0", *b"ccc\0"];
        let rows = texts.each_mut().map(std::ptr::from_mut);
        run(Kind::StringPtrArray, rows.as_ptr().cast(), 1, value(OUT, &raw mut seen));
        assert_eq!(
            (seen, texts[2][0]),
            (after(direction, IN, [0; 2], [1, 3]), after(direction, OUT, b'c', b'!'))
        );

        let (mut rows, mut seen) = ([1usize, 2, 3], [0usize; 3]);
        run(Kind::VoidPtrArray, rows.as_mut_ptr().cast(), 8, value(OUT, &raw mut seen));
        assert_eq!(
            (seen, rows),
            (after(direction, IN, [7; 3], [1, 7, 3]), after(direction, OUT, [1, 2, 3], [9, 2, 9]))
        );

        let (mut rows, mut seen): (Three<Function>, _) = ([Some(double); 3], [-1; 3]);
        run(Kind::FuncPtrArray, rows.as_mut_ptr().cast(), 8, value(OUT, &raw mut seen));
        assert_eq!(seen, after(direction, IN, [0; 3], [6, 0, 6]));
        assert_eq!(rows.map(|f| f.unwrap()(1)), after(direction, OUT, [2; 3], [-1, 2, -1]));
    }
}

#[test]
fn extents_are_given_once_or_for_each_pointer() {
    let runtime = runtime(Tables::new);
    let mut a = [[1, 2, 3, 4], [5, 6, 7, 8]];
    let rows = a.each_mut().map(|row| row.as_mut_ptr());
    let (both, starts, lengths) = (pointers(&rows, [0, 2, 1]), [1i8, 2], [3i16, 1]);
    let (starts, lengths, allocated) = (list(&starts), list(&lengths), [4i64, 3]);
    let (plain, allocated) = (described(&both, Kind::DataPtrArray), list(&allocated));
    let send = |array| {
        runtime.transfer(&[var(Kind::DataPtrArray, &raw const array).moving(IN, 4, 0).alloc()]);
        let copies = (runtime.copy_of::<4>(rows[0]), runtime.copy_of::<3>(rows[1]));
        runtime.transfer(&[var(Kind::DataPtrArray, &plain).moving(NOCOPY, 4, 1).free()]);
        copies
    };
    let listed = PointerArray {
        extent_start: erased(&starts),
        extent_elements: erased(&lengths),
        fields: plain.fields
            | PointerArray::EXTENT_START_IS_ARRAY
            | PointerArray::EXTENT_ELEMENTS_IS_ARRAY,
        ..plain
    };
    assert_eq!(send(listed), ([0, 2, 3, 4], [0, 0, 7]));
    let once = PointerArray {
        extent_start: without_provenance(1),
        extent_elements: without_provenance(1),
        alloc_elements: erased(&allocated),
        fields: plain.fields
            | PointerArray::EXTENT_START_IS_SCALAR
            | PointerArray::EXTENT_ELEMENTS_IS_SCALAR
            | PointerArray::ALLOC_ELEMENTS_IS_ARRAY,
        ..plain
    };
    assert_eq!(send(once), ([0, 2, 0, 0], [0, 6, 0]));
    assert!(!runtime.has(rows[0], 4) && !runtime.has(rows[1], 4));
}

#[test]
fn allocation_is_given_for_each_pointer() {
    let runtime = runtime(|| {
        Tables::new().entry(
            "k",
            entry! {
                rows: [usize; 2] = [0; 2]; at: *mut _ = rows; [var(Kind::DataPtrArray, at)]
                { assert_eq!([((*rows)[0] + 4) % 256, ((*rows)[1] + 8) % 8192], [0, 0]) }
            },
        )
    });
    let mut a = [[1; 4]; 2];
    let rows = a.each_mut().map(|row| row.as_mut_ptr());
    let (both, aligns, starts) = (pointers(&rows, [0, 2, 1]), [256i32, 8192], [1i32, 2]);
    let (first, second) = ([true, false], [0u8, 7, 1]);
    let (aligns, starts, first) = (list(&aligns), list(&starts), list(&first));
    let second = section(&second, [dim(1, [0, 2, 2])]);
    let plain = described(&both, Kind::DataPtrArray);
    let array = PointerArray {
        align: erased(&aligns),
        free_if: erased(&first),
        alloc_start: erased(&starts),
        alloc_elements: without_provenance(2),
        fields: plain.fields
            | PointerArray::ALIGN_IS_ARRAY
            | PointerArray::FREE_IF_IS_ARRAY
            | PointerArray::ALLOC_START_IS_ARRAY
            | PointerArray::ALLOC_ELEMENTS_IS_SCALAR,
        ..plain
    };
    runtime.run("k", &[var(Kind::DataPtrArray, &array).moving(NOCOPY, 4, 0).alloc()]);
    let has = |row: usize, at| runtime.has(rows[row].wrapping_add(at), 8);
    assert_eq!([has(0, 1), has(1, 0), has(1, 2)], [false, false, true]);

    // The first pointer is only mentioned now, and the second takes another reference.
    let array = PointerArray {
        alloc_if: erased(&second),
        alloc_start: without_provenance(2),
        alloc_elements: without_provenance(2),
        fields: plain.fields
            | PointerArray::ALLOC_IF_IS_ARRAY
            | PointerArray::ALLOC_START_IS_SCALAR
            | PointerArray::ALLOC_ELEMENTS_IS_SCALAR,
        ..plain
    };
    runtime.transfer(&[var(Kind::DataPtrArray, &array).moving(NOCOPY, 4, 0)]);
    let tail = rows[1].wrapping_add(2);
    for is_left in [true, false] {
        runtime.transfer(&[var(Kind::DataPtr, &tail).moving(NOCOPY, 4, 2).free()]);
        assert_eq!([has(0, 2), has(1, 2)], [false, is_left]);
    }
}

#[test]
fn one_array_goes_into_another_and_back() {
    let runtime =
        runtime(|| {
            // A destination is the array itself, and a source that is a member is two pointers away.
            let tables = Tables::new().entry(
                "in",
                entry! {
                    to: [*mut [i32; 4]; 3] = [null_mut(); 3];
                    [var(Kind::DataPtrArray, null_mut::<()>()).with_into(Kind::DataPtrArray, to)]
                    { assert_eq!([*(*to)[1], *(*to)[2]], [[0, 0, 1, 2], [0, 3, 4, 0]]) }
                },
            );
            tables.entry("out", entry! {
            object: [*mut i32; 4] = [null_mut(); 4]; this: *mut _ = object; at: *mut _ = this;
            [var(Kind::DataPtrArray, at)] { *(*object)[3] = 9 }
        })
        });
    let (mut a, mut b) = ([[1, 2], [3, 4]], [[0; 4]; 3]);
    let (from, to) =
        (a.each_mut().map(|it| it.as_mut_ptr()), b.each_mut().map(|it| it.as_mut_ptr()));
    let (from, to, starts, lengths) =
        (pointers(&from, [0, 2, 1]), pointers(&to, [1, 2, 1]), [2, 1], [2, 3]);
    let (starts, lengths, plain) =
        (list(&starts), list(&lengths), described(&from, Kind::DataPtrArray));
    let fields =
        plain.fields | PointerArray::INTO_START_IS_ARRAY | PointerArray::INTO_ELEMENTS_IS_ARRAY;
    let array = PointerArray {
        into_start: erased(&starts),
        into_elements: erased(&lengths),
        fields,
        ..plain
    };
    let copy = var(Kind::DataPtrArray, &array).with_into(Kind::DataPtrArray, &to);
    runtime.run("in", &[copy.moving(IN, 4, 2).alloc()]);

    let plain = described(&to, Kind::DataPtrArray);
    let (one, fields) = (
        without_provenance(1),
        plain.fields | PointerArray::INTO_START_IS_SCALAR | PointerArray::INTO_ELEMENTS_IS_SCALAR,
    );
    let array = PointerArray { into_start: one, into_elements: one, fields, ..plain };
    let copy = var(Kind::DataPtrArray, &array).with_into(Kind::DataPtrArray, &from);
    runtime.run("out", &[VarDesc { offset: 8, ..copy.moving(OUT, 4, 1).flags(Flags::IS_POINTER) }]);
    assert_eq!((a, b), ([[1, 0], [3, 9]], [[0; 4]; 3]));
}

#[test]
fn lists_that_do_not_fit_the_pointers_are_refused() {
    let runtime = runtime(Tables::new);
    let mut a = [1, 2];
    let rows = a.each_mut().map(std::ptr::from_mut);
    let (both, short, wide, negative) = (pointers(&rows, [0, 2, 1]), [1], [1i128; 2], [1i8, -1]);
    let plain = described(&both, Kind::DataPtrArray);
    for (lengths, words) in [
        (list(&short), "1 values for 2 pointers"),
        (list(&wide), "has 16 bytes"),
        (list(&negative), "length -1 is negative"),
    ] {
        let array = PointerArray {
            extent_elements: erased(&lengths),
            fields: plain.fields | PointerArray::EXTENT_ELEMENTS_IS_ARRAY,
            ..plain
        };
        let array = var(Kind::DataPtrArray, &array).moving(IN, 4, 0).alloc();
        let error = runtime.try_run(Offload::transfer(None), &[array]).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert!(!runtime.has(rows[0], 4));
    }
}

#[test]
fn the_pointers_are_set_after_a_later_variable_that_holds_them() {
    let runtime = runtime(|| {
        Tables::new().entry(
            "k",
            entry! {
                rows: [*mut i32; 1] = [null_mut()]; at: *mut _ = rows;
                [var(Kind::DataPtrArray, at), var(Kind::Data, rows)] { *(*rows)[0] += 1 }
            },
        )
    });
    let mut x = 1;
    let rows = [&raw mut x];
    let all = pointers(&rows, [0, 1, 1]);
    let array = described(&all, Kind::DataPtrArray);
    runtime.run(
        "k",
        &[var(Kind::DataPtrArray, &array).moving(INOUT, 4, 1).alloc().free(), value(IN, &rows)],
    );
    assert_eq!(x, 2);
}
