//! Dope vectors.

use std::ptr::null_mut;

use offsim::ErrorKind;
use offsim::raw::{
    ArrayDim, DopeDim, DopeVector, Flags, Interval, Kind, NonContiguous, Offload, Tables, VarDesc,
};

use crate::harness::*;

type Dope = DopeVector<2>;
type Seen = [i32; 6];

/// An allocated array of integers. Each dimension is an extent, a step in elements and a bound.
pub(crate) fn dope<const RANK: usize>(base: *mut i32, dims: [[i64; 3]; RANK]) -> DopeVector<RANK> {
    let dims =
        dims.map(|[extent, step, lower_bound]| DopeDim { extent, mult: 4 * step, lower_bound });
    DopeVector {
        base: base.cast(),
        len: 4,
        offset: 0,
        flags: 1,
        rank: RANK as i64,
        reserved: 0,
        dims,
    }
}

/// Replaces each element of a 3 by 2 array with 9, as Fortran would find it.
unsafe fn swap_all(array: *const Dope) -> Seen {
    let Dope { base, dims: [rows, columns], .. } = unsafe { *array };
    assert_eq!((rows.extent, rows.lower_bound, columns.extent, columns.lower_bound), (3, -1, 2, 5));
    std::array::from_fn(|at| {
        let offset = (at as i64 % 3) * rows.mult + (at as i64 / 3) * columns.mult;
        unsafe { base.byte_offset(offset as isize).cast::<i32>().replace(9) }
    })
}

fn tables() -> Tables {
    macro_rules! direct {
        ($kind:expr) => {
            entry! {
                d: Dope = dope(null_mut(), [[0; 3]; 2]); seen: Seen = [0; 6];
                [var(Kind::Dv, d), var($kind, d), var(Kind::Data, seen)] { *seen = swap_all(d) }
            }
        };
    }
    macro_rules! behind_pointer {
        ($kind:expr) => {
            entry! {
                d: *mut Dope = null_mut(); seen: Seen = [0; 6];
                [var(Kind::DvPtr, d), var($kind, d), var(Kind::Data, seen)] { *seen = swap_all(*d) }
            }
        };
    }
    Tables::new()
        .entry("c_dv_data", direct!(Kind::DvData))
        .entry("c_dv_data_slice", direct!(Kind::DvDataSlice))
        .entry("c_dv_ptr_data", behind_pointer!(Kind::DvPtrData))
        .entry("c_dv_ptr_data_slice", behind_pointer!(Kind::DvPtrDataSlice))
}

#[test]
fn arrays_and_slices_with_negative_steps_move_in_each_direction() {
    let runtime = runtime(tables);
    for kind in [Kind::DvData, Kind::DvDataSlice, Kind::DvPtrData, Kind::DvPtrDataSlice] {
        for direction in DIRECTIONS {
            let start: [i32; 12] = std::array::from_fn(|at| 100 + at as i32);
            let (mut a, mut seen) = (start, [-1; 6]);
            // The elements are at 4, 2, 0 and 10, 8, 6.
            let d = dope(a.as_mut_ptr().wrapping_add(4), [[3, -2, -1], [2, 6, 5]]);
            let (pointer, size) = (&raw const d, size_of::<Dope>() as i64);
            let is_direct = matches!(kind, Kind::DvData | Kind::DvDataSlice);
            let (descriptor, base) = if is_direct {
                (var(Kind::Dv, pointer), erased(pointer))
            } else {
                (var(Kind::DvPtr, &pointer), erased(&pointer))
            };
            // `a(-1:1:2, 5:6)`
            let axis =
                |lindex, upper, stride| ArrayDim { size: 4, lindex, lower: lindex, upper, stride };
            let slice = section(base, [axis(5, 6, 1), axis(-1, 1, 2)]);
            let is_slice = matches!(kind, Kind::DvDataSlice | Kind::DvPtrDataSlice);
            let data = if is_slice { var(kind, &slice) } else { var(kind, base) };
            let vars = [descriptor.moving(direction, size, 0), data.moving(direction, 0, 0)];
            let [descriptor, data] = vars.map(|var| var.alloc().free());
            runtime.run(&kind.to_string(), &[descriptor, data, value(OUT, &raw mut seen)]);

            let moves = |at: usize| at.is_multiple_of(2) && !(is_slice && at % 6 == 2);
            let sent = [4, 2, 0, 10, 8, 6].map(|at| if moves(at) { start[at] } else { 0 });
            assert_eq!(seen, after(direction, IN, [0; 6], sent), "{kind}");
            let received = std::array::from_fn(|at| if moves(at) { 9 } else { start[at] });
            assert_eq!(a, after(direction, OUT, start, received), "{kind}");
            assert_eq!(d.base, a.as_mut_ptr().wrapping_add(4).cast());
        }
    }
}

#[test]
fn an_array_of_rank_31_moves_and_one_of_32_is_refused() {
    let runtime = runtime(Tables::new);
    let mut a: Vec<i32> = (0..81).collect();
    let (p, mut packed) = (a.as_mut_ptr(), [0; 16]);
    let dims = |at: usize| {
        if at.is_multiple_of(10) { [2, 3i64.pow(at as u32 / 10), -7] } else { [1, 1000, 3] }
    };
    let array = dope::<31>(p, std::array::from_fn(dims));
    runtime.transfer(&[var(Kind::DvData, &array).moving(IN, 0, 0).alloc()]);
    let read = var(Kind::DvData, &array).moving(OUT, 0, 0).free();
    runtime.transfer(&[read.with_into(Kind::Data, &raw mut packed)]);
    assert_eq!(packed, [0, 1, 3, 4, 9, 10, 12, 13, 27, 28, 30, 31, 36, 37, 39, 40]);

    let array = dope::<32>(p, std::array::from_fn(dims));
    let refused = runtime.try_run(Offload::transfer(None), &[var(Kind::DvData, &array).alloc()]);
    assert!(refused.unwrap_err().to_string().contains("32 dimensions"));
}

#[test]
fn a_length_replaces_the_arrays_own() {
    let runtime = runtime(Tables::new);
    let mut a = [1, 2, 3, 4, 5, 6];
    let p = a.as_mut_ptr();
    let (odd, scalar) = (dope(p, [[3, 2, 1]]), dope(p, []));
    let first =
        |array, count| var(Kind::DvData, array).moving(IN, 0, count).flags(Flags::HAS_LENGTH);
    runtime
        .transfer(&[var(Kind::DataPtr, &p).moving(NOCOPY, 4, 6).alloc(), first(erased(&odd), 2)]);
    assert_eq!(runtime.copy_of(p), [1, 0, 3, 0, 0, 0]);
    runtime.transfer(&[first(erased(&scalar), 8)]);
    assert_eq!(runtime.copy_of(p), [1, 2, 3, 0, 0, 0]);
}

#[test]
fn arrays_with_no_elements_move_nothing() {
    let runtime = runtime(|| {
        Tables::new().entry("k", entry! {
            d: DopeVector<1> = dope(null_mut(), [[9; 3]]); [var(Kind::Dv, d), var(Kind::DvData, d)]
            { assert!((*d).base.is_null() && (*d).dims[0].extent == 0) }
        })
    });
    let mut x = 1;
    let empty = dope(&raw mut x, [[0, 1, 1]]);
    for array in [empty, DopeVector { flags: 0, base: null_mut(), ..empty }] {
        let descriptor = var(Kind::Dv, &array).moving(IN, size_of_val(&array) as i64, 0);
        let data = var(Kind::DvData, &array).moving(INOUT, 0, 0);
        for data in [data.alloc(), data, data.free()] {
            assert_eq!(runtime.run("k", &[descriptor, data]).traffic.bytes_received, 0);
        }
    }
}

#[test]
fn one_array_goes_into_another_of_its_own_shape() {
    let runtime = runtime(Tables::new);
    let (mut a, mut b) = ([1, 2, 3, 4], [0; 8]);
    let q = b.as_mut_ptr();
    let (from, to) =
        (dope(a.as_mut_ptr(), [[2, 1, 1], [2, 2, 1]]), dope(q.wrapping_add(6), [[4, -2, 1]]));
    let copy = |to| var(Kind::DvData, &from).moving(IN, 0, 0).with_into(Kind::DvData, to).alloc();
    runtime.transfer(&[copy(&to)]);
    assert_eq!(runtime.copy_of(q), [4, 0, 3, 0, 2, 0, 1]);

    let refuse = |var: VarDesc| runtime.try_run(Offload::transfer(None), &[var]).unwrap_err();
    assert!(refuse(copy(&DopeVector { flags: 0, ..to })).to_string().contains("not allocated"));
    // Only an array with no gaps can be sliced in another rank.
    let (flat, square) =
        (ints(&from, [1, 2, 1]), section(&to, [dim(8, [0, 2, 1]), dim(4, [0, 2, 1])]));
    assert_eq!(
        runtime
            .transfer(&[var(Kind::DvDataSlice, &flat).moving(IN, 0, 0).alloc()])
            .traffic
            .bytes_sent,
        8
    );
    assert_eq!(
        refuse(var(Kind::DvDataSlice, &square).moving(IN, 0, 0)).kind(),
        ErrorKind::BadArgument
    );
}

#[test]
fn a_slice_that_ends_before_it_starts_is_empty() {
    let (runtime, mut a) = (runtime(Tables::new), [1; 8]);
    let array = dope(a.as_mut_ptr(), [[8, 1, 1]]);
    for (lower, upper, stride) in [(5, 2, 1), (2, 7, -2)] {
        let slice = section(&array, [ArrayDim { size: 4, lindex: 1, lower, upper, stride }]);
        let slice = var(Kind::DvDataSlice, &slice).moving(INOUT, 0, 0).alloc().free();
        assert_eq!(runtime.transfer(&[slice]).traffic.bytes_sent, 0);
    }
}

#[test]
fn only_the_listed_members_of_an_arrays_element_move() {
    let (runtime, mut a) = (runtime(Tables::new), [1, 2, 3]);
    let (p, intervals) = (a.as_mut_ptr(), [Interval { offset: 4, size: 4 }]);
    let mut array = dope(p, [[3, 1, 1]]);
    let members = NonContiguous { base: (&raw mut array).cast(), count: 1, intervals };
    for kind in [Kind::DvData, Kind::DvPtrData] {
        runtime.transfer(&[var(kind, &members)
            .moving(IN, 0, 0)
            .alloc()
            .flags(Flags::IS_NON_CONT_STRUCT)]);
        assert_eq!(runtime.copy_of(p), [0, 2, 0]);
    }
}
