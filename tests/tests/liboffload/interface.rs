//! Our symbols, layouts and header, against GCC's.

use std::collections::BTreeSet;
use std::mem::offset_of;

use offsim::raw::{
    ArrayDesc, ArrayDim, DopeDim, DopeVector, ExtendedType, Flags, Kind, NonContiguous,
    PointerArray, VarDesc,
};
use offsim_tests::{finish, fixture, plain, run, start};

use crate::build::{LIBDIR, REFERENCE, compiler};

fn exports(folder: &str, side: &str) -> BTreeSet<String> {
    let library = format!("{folder}/liboffloadmic_{side}.so.5");
    let listed = run(plain("nm").args(["-D", "--defined-only", "-j", &library])).success();
    listed.stdout.lines().map(str::to_owned).collect()
}

#[test]
fn the_libraries_export_the_interface_of_gccs_and_little_else() {
    // GCC's also leak the members of their classes, and what their two halves share.
    let leaks = ["_ZN", "_ZS", "server_", "offload_", "mic_library_path"];
    let c_names = [
        "__offload_console_trace",
        "omp_target_associate_ptr",
        "omp_target_disassociate_ptr",
        "omp_target_is_present",
        "omp_target_memcpy",
        "omp_target_memcpy_rect",
    ];
    for (side, added) in [("host", &c_names[..]), ("target", &[])] {
        let mut expected = exports(&format!("{}/lib", *REFERENCE), side);
        expected.retain(|name| !leaks.iter().any(|leak| name.starts_with(leak)));
        expected.extend(added.iter().chain(&["offsim_coi_run"]).map(|&name| name.to_owned()));
        assert_eq!(exports(&LIBDIR, side), expected);
    }
}

/// C++ conditions: that a C struct has the size and the offsets of a Rust one.
macro_rules! layout {
    ($c:literal = $rust:ty { $($theirs:ident: $ours:ident),* }) => {
        vec![
            format!("sizeof({}) == {}", $c, size_of::<$rust>()),
            $(format!("offsetof({}, {}) == {}", $c, stringify!($theirs), offset_of!($rust, $ours)),)*
        ]
    };
}

fn conditions() -> Vec<String> {
    let layouts = [
        layout!("VarDesc" = VarDesc {
            type: kinds, direction: direction, alloc_if: alloc_if, free_if: free_if, align: align,
            flags: flags, offset: offset, size: size, count: count, alloc: alloc, into: into, ptr: ptr
        }),
        layout!(
            "VarDesc3" = PointerArray {
                ptr_array: pointers,
                align_array: align,
                alloc_if_array: alloc_if,
                free_if_array: free_if,
                extent_start: extent_start,
                extent_elements: extent_elements,
                into_start: into_start,
                into_elements: into_elements,
                alloc_start: alloc_start,
                alloc_elements: alloc_elements,
                array_fields: fields
            }
        ),
        layout!("VarDescExtendedType" = ExtendedType { extended_type: kind, ptr: ptr }),
        layout!("Arr_Desc" = ArrayDesc<1> { base: base, rank: rank, dim: dims }),
        layout!(
            "Dim_Desc" =
                ArrayDim { size: size, lindex: lindex, lower: lower, upper: upper, stride: stride }
        ),
        layout!("ArrDesc" = DopeVector<31> { Base: base, Len: len, Flags: flags, Rank: rank, Dim: dims }),
        layout!("DimDesc" = DopeDim { Extent: extent, Mult: mult, LowerBound: lower_bound }),
        layout!("NonContigDesc" = NonContiguous<1> { base: base, interval_cnt: count, interval: intervals }),
    ];
    let kinds = (1..=23).map(|code| format!("{} == {code}", Kind::from_code(code).unwrap()));
    let flags = Flags::all().iter_names().map(|(name, flag)| {
        format!("BITS(varDescFlags, {}) == {}", name.to_lowercase(), flag.bits())
    });
    let options = [
        ("align_is_array", PointerArray::ALIGN_IS_ARRAY),
        ("alloc_if_is_array", PointerArray::ALLOC_IF_IS_ARRAY),
        ("free_if_is_array", PointerArray::FREE_IF_IS_ARRAY),
        ("extent_start_is_scalar", PointerArray::EXTENT_START_IS_SCALAR),
        ("extent_elements_is_array", PointerArray::EXTENT_ELEMENTS_IS_ARRAY),
        ("into_start_is_scalar", PointerArray::INTO_START_IS_SCALAR),
        ("into_elements_is_array", PointerArray::INTO_ELEMENTS_IS_ARRAY),
        ("alloc_start_is_scalar", PointerArray::ALLOC_START_IS_SCALAR),
        ("alloc_elements_is_array", PointerArray::ALLOC_ELEMENTS_IS_ARRAY),
    ]
    .map(|(name, bit)| format!("1 << flag_{name} == {bit}"));
    let others = [
        "BITS(VarDesc, type.src) == 0x10 && BITS(VarDesc, direction.out) == 0x200",
        "BITS(OffloadFlags, bits.omp_async) == 2 && sizeof(VarDesc2) == 16",
        "sizeof(_Offload_status) == 24 && offsetof(_Offload_status, data_sent) == 8",
        "OFFLOAD_PROCESS_DIED == 4 && TARGET_MIC == 2 && OFFLOAD_VERSION_17 == 1700",
        "sizeof(omp_lock_target_t) == 4 && sizeof(omp_nest_lock_target_t) == 16",
    ]
    .map(str::to_owned);
    layouts.into_iter().flatten().chain(kinds).chain(flags).chain(options).chain(others).collect()
}

#[test]
fn the_layouts_are_those_of_gccs_headers_and_of_ours() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("layouts");
    let checks: Vec<_> =
        conditions().iter().map(|it| format!("if (!({it})) puts(\"{it}\");")).collect();
    let ours = fixture("../adapters/liboffload/liboffloadmic.h");
    for header in ["compiler_if_host.h", ours.to_str().unwrap()] {
        let source = format!(
            "#include \"{header}\"\n#include <stdio.h>\n#include <string.h>\n\
             #define BITS(T, f) [] {{ T v; unsigned u; memset(&v, 0, sizeof v); v.f = 1; \
                memcpy(&u, &v, 4); return u; }}()\n\
             int main() {{ {} }}",
            checks.join("\n")
        );
        finish(start(compiler(true).args(["-xc++", "-", "-o"]).arg(&program)), &source).success();
        assert_eq!(run(&mut plain(&program)).success().stdout, "", "in {header}");
    }
}
