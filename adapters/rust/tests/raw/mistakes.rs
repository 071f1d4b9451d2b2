//! Bad input gets an error that names its variable. Nothing has moved, and the next offload works.

use std::ptr::{null, null_mut};

use offsim::ErrorKind::{self, BadArgument, Mismatch, OutOfMemory, Overlap, Unmapped};
use offsim::raw::{ArrayDesc, ArrayDim, Flags, Kind, Offload, PointerArray, Tables, VarDesc};

use crate::harness::*;
use crate::kinds::{Function, double, negate};

#[test]
fn a_wrong_descriptor_is_refused_and_changes_nothing() {
    let (runtime, mut a, mut remote) = (runtime(Tables::new), [1; 16], null_mut::<i32>());
    let [mapped, fresh, absent] = [4, 8, 12].map(|at| a.as_mut_ptr().wrapping_add(at));
    let (below, nowhere) = (a.as_mut_ptr(), null_mut::<i32>());
    let pointer = |p: &*mut i32, count| var(Kind::DataPtr, p).moving(IN, 4, count);
    let cean = |section: &ArrayDesc<1>| var(Kind::CeanVarPtr, section).moving(IN, 4, 0).alloc();
    runtime.transfer(&[pointer(&mapped, 4).alloc()]);
    a.fill(2);

    let with = |dim| ArrayDesc { dims: [dim], ..ints(&absent, [0, 1, 1]) };
    let (one, two, far) =
        (ints(&absent, [0, 1, 1]), ints(&absent, [0, 2, 2]), ints(&below, [13, 1, 1]));
    let still = with(ArrayDim { stride: 0, ..dim(4, [0, 2, 1]) });
    let (backwards, huge) = (with(dim(4, [3, -2, 1])), with(dim(1 << 40, [0, 1 << 40, 2])));
    let (flat, deep) = (ArrayDesc { rank: 0, ..one }, ArrayDesc { rank: 32, ..one });
    let pairs = section(&below, [dim(12, [0, 3, 1]), dim(4, [0, 2, 1])]);
    let triples = section(&absent, [dim(16, [0, 2, 1]), dim(4, [0, 3, 1])]);
    let (f, no_kind): (Function, _) =
        (Some(double), PointerArray { pointers: erased(&one), ..PointerArray::default() });
    let target = var(Kind::DataPtr, &raw mut remote).flags(Flags::TARGETPTR).alloc();
    let cases: &[(VarDesc, ErrorKind, &str)] = &[
        (pointer(&absent, 1), Unmapped, "is not mapped"),
        (pointer(&absent, 0), Unmapped, "is not mapped"),
        (pointer(&absent, 1).moving(NOCOPY, 4, 1).free(), Unmapped, "is not mapped"),
        (pointer(&mapped, 5), Overlap, "partly overlaps"),
        (pointer(&below, 5).alloc(), Overlap, "partly overlaps"),
        (cean(&far), Overlap, "partly"),
        (VarDesc { alloc: erased(&one), ..cean(&two) }, BadArgument, "outside its allocation"),
        (
            pointer(&below, 3).with_into(Kind::CeanVarPtr, &two).alloc(),
            BadArgument,
            "12 bytes, and the other 8",
        ),
        (
            var(Kind::CeanVarPtr, &pairs)
                .moving(IN, 4, 0)
                .with_into(Kind::CeanVarPtr, &triples)
                .alloc(),
            BadArgument,
            "neither divides",
        ),
        (cean(&still), BadArgument, "stride of zero"),
        (cean(&backwards), BadArgument, "length -2 is negative"),
        (pointer(&absent, -1).alloc(), BadArgument, "length -1 is negative"),
        (pointer(&absent, 0).alloc(), BadArgument, "length is zero"),
        (var(Kind::Data, &f).moving(IN, 8, 0), BadArgument, "length is zero"),
        (pointer(&absent, i64::MAX).alloc(), BadArgument, "overflows"),
        (cean(&huge), BadArgument, "overflows"),
        (
            pointer(&absent, 1 << 40).moving(NOCOPY, 4, 1 << 40).flags(Flags::TARGETPTR).alloc(),
            OutOfMemory,
            "out of memory",
        ),
        (cean(&flat), BadArgument, "has 0 dimensions"),
        (cean(&deep), BadArgument, "has 32 dimensions"),
        (VarDesc { align: 48, ..pointer(&absent, 1).alloc() }, BadArgument, "alignment 48"),
        (pointer(&nowhere, 1).alloc(), BadArgument, "null pointer"),
        (var(Kind::StringPtr, &nowhere).moving(IN, 0, 0).alloc(), BadArgument, "null pointer"),
        (var(Kind::DataPtr, null::<()>()).moving(IN, 4, 1), BadArgument, "null pointer"),
        (var(Kind::CeanVar, null::<()>()).moving(IN, 4, 1), BadArgument, "description is null"),
        (var(Kind::DvPtrData, &nowhere).moving(IN, 4, 1), BadArgument, "dope vector is null"),
        (var(Kind::ExtendedType, null::<()>()), BadArgument, "extended type is null"),
        (var(Kind::DataPtrPtr, &absent), BadArgument, "0 is not the number of a kind"),
        (extended(Kind::VoidPtrArray, &absent), BadArgument, "17 is not the number of a kind"),
        (var(Kind::DataPtrArray, &no_kind), BadArgument, "0 is not the number of a kind"),
        (var(Kind::Dv, &one).moving(IN, 4, 0), BadArgument, "smaller than its base"),
        (
            cean(&far).moving(INOUT, 4, 0).with_into(Kind::DataPtr, &absent),
            BadArgument,
            "cannot have an `into`",
        ),
        (pointer(&below, 2).with_into(Kind::FuncPtr, &f), BadArgument, "cannot hold its source"),
        (var(Kind::FuncPtr, &f).moving(IN, 8, 1), BadArgument, "not in the function table"),
        (value(IN, &f), BadArgument, "needs an entry"),
        (target.moving(IN, 4, 1), BadArgument, "needs an `into`"),
        (
            pointer(&below, 1)
                .with_into(Kind::DataPtr, &raw mut remote)
                .alloc()
                .flags(Flags::PREALLOCATED),
            BadArgument,
            "cannot be `in`",
        ),
    ];
    for &(wrong, kind, words) in cases {
        // Before it stand a copy, a release and two allocations, none of which may happen.
        let vars = [
            pointer(&mapped, 4).free(),
            pointer(&fresh, 1).alloc(),
            target.moving(NOCOPY, 4, 1),
            wrong,
        ];
        let offload = Offload::transfer(None).names(&["a", "b", "c", "wrong"]);
        let error = runtime.try_run(offload, &vars).unwrap_err();
        let text = error.to_string();
        assert_eq!((error.kind(), error.argument()), (kind, Some(3)), "{words}: {text}");
        assert!(text.starts_with("variable `wrong`: ") && text.contains(words), "{words}: {text}");
        assert_eq!((runtime.copy_of(mapped), runtime.has(fresh, 4)), ([1; 4], false));
        assert!(remote.is_null());
    }
}

#[test]
fn the_sink_checks_what_it_receives() {
    let runtime = runtime(|| {
        let name = if is_host() { "only on the host" } else { "only on the sink" };
        let long = if is_host() { "short" } else { "a name that is longer than all of the host's" };
        let tables = Tables::new().function(name, double as _).function(long, negate as _);
        tables
            .entry("two", entry! { x: i32 = 0; y: i32 = 0; [var(Kind::Data, x), var(Kind::Data, y)] { *x = 9 } })
            .entry("null", entry! { [var(Kind::Data, null::<()>())] })
            .entry("double", entry! { f: Function = Some(double); x: i32 = 9; [var(Kind::Data, x), var(Kind::FuncPtr, f)] })
            .entry("negate", entry! { f: Function = Some(negate); x: i32 = 9; [var(Kind::Data, x), var(Kind::FuncPtr, f)] })
            .entry("nameless", entry! { f: usize = 77; x: i32 = 9; [var(Kind::Data, x), var(Kind::FuncPtr, f)] })
            .entry("never leaves", |_| Ok(()))
    });
    let (mut x, mut f): (i32, Function) = (1, Some(double));
    let (out, function) = (value(OUT, &raw mut x), var(Kind::FuncPtr, &raw mut f));
    let cases: &[(&str, &[VarDesc], &str)] = &[
        ("absent", &[out], "no entry `absent`"),
        (
            "two",
            &[out, var(Kind::VoidPtr, &x)],
            "`y`: the device refused it: it is c_void_ptr on the host, and c_data here",
        ),
        (
            "two",
            &[out, value(IN, &x).with_into(Kind::VoidPtr, &x)],
            "c_data into c_void_ptr on the host",
        ),
        ("two", &[out], "lists 2 variables, and the host 1"),
        ("two", &[out, out, out], "`z`: the device refused it: the host waits for it"),
        ("null", &[out], "`x`: the device refused it: it lies behind a null pointer"),
        ("double", &[out, function.moving(IN, 8, 1)], "`only on the host` is not in the sink's"),
        ("double", &[out, function.moving(OUT, 8, 1)], "`only on the sink` is not in the host's"),
        ("negate", &[out, function.moving(OUT, 8, 1)], "of the host's` is not in the host's"),
        ("nameless", &[out, function.moving(OUT, 8, 1)], "at 0x4d is not in the sink's"),
        ("never leaves", &[out], "not of the size that the host expects"),
    ];
    for &(entry, vars, words) in cases {
        let error =
            runtime.try_run(Offload::kernel(entry).names(&["x", "y", "z"]), vars).unwrap_err();
        assert!(error.kind() == Mismatch && error.to_string().contains(words), "{words}: {error}");
        assert_eq!((x, f.unwrap()(1)), (1, 2));
    }
    // The host may list more than the entry, if it waits for none of them.
    runtime.run("two", &[out, value(IN, &x), value(IN, &x)]);
    assert_eq!(x, 9);
}
