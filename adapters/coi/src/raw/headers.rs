//! Our declarations agree with GCC's copy of COI's headers.

use std::fmt::Write;
use std::mem::offset_of;
use std::process::Command;

use super::*;
use crate::Status;

#[path = "../../tests/common/reference.rs"]
mod reference;

const PRELUDE: &str = "
#include <cstddef>
#include <utility>
#include <type_traits>
#include <common/COIMacros_common.h>
#include <sink/COIBuffer_sink.h>
#include <sink/COIPipeline_sink.h>
#include <sink/COIProcess_sink.h>
#include <source/COIBuffer_source.h>
#include <source/COIEngine_source.h>
#include <source/COIEvent_source.h>
#include <source/COIPipeline_source.h>
#include <source/COIProcess_source.h>
template <class... P> std::index_sequence<sizeof(P)...> sizes(COIRESULT (*)(P...));
";

/// The compiler's complaints about `claims`, which are C++ expressions.
fn refute(claims: impl IntoIterator<Item = String>) -> String {
    let folder = tempfile::tempdir().unwrap();
    let source = claims.into_iter().fold(PRELUDE.to_owned(), |mut source, claim| {
        writeln!(source, "static_assert({claim});").unwrap();
        source
    });
    std::fs::write(folder.path().join("claims.cpp"), source).unwrap();
    let compiled = Command::new("g++")
        .args(["-std=c++17", "-fsyntax-only", "-w", "-DCOI_LIBRARY_VERSION=2", "claims.cpp", "-I"])
        .arg(reference::folder().join("include/coi"))
        .current_dir(&folder)
        .output();
    String::from_utf8(compiled.unwrap().stderr).unwrap()
}

#[test]
fn a_false_claim_is_refuted() {
    assert!(refute(["COI_SINK_MEMORY == 1".into()]).contains("static assertion failed"));
}

#[test]
fn constants_and_results_have_the_headers_values() {
    let constants = CONSTANTS.iter().map(|(name, value)| format!("{name} == {value}"));
    let results = Status::NAMES.iter().map(|(name, code)| format!("COI_{name} == {code}"));
    let count = format!("COI_NUM_RESULTS == {}", Status::NAMES.len() + 1);
    assert_eq!(refute(constants.chain(results).chain([count])), "");
}

#[test]
fn types_have_the_headers_layouts() {
    macro_rules! layouts {
        ($($ours:ty = $theirs:literal { $($field:ident = $member:literal),* })*) => {[$(
            format!("sizeof({}) == {}", $theirs, size_of::<$ours>()),
            format!("alignof({}) == {}", $theirs, align_of::<$ours>()),
            $(format!("offsetof({}, {}) == {}", $theirs, $member, offset_of!($ours, $field)),)*
        )*]};
    }
    let claims = layouts! {
        Code = "COIRESULT" {}
        Mask = "COI_CPU_MASK" {}
        Event = "COIEVENT" {}
        Process = "COIPROCESS" {}
        EngineInfo = "COI_ENGINE_INFO" {
            driver_version = "DriverVersion", device_type = "ISA", cores = "NumCores",
            flags = "MiscFlags", threads = "NumThreads", megahertz = "CoreMaxFrequency",
            load = "Load", memory = "PhysicalMemory", free_memory = "PhysicalMemoryFree",
            swap = "SwapMemory", identifiers = "VendorId"
        }
        Dimension = "dim_desc" {
            size = "size", first_index = "lindex", lower = "lower", upper = "upper",
            stride = "stride"
        }
        Array = "arr_desc" { base = "base", rank = "rank", dimensions = "dim" }
    };
    assert_eq!(refute(claims), "");
}

#[test]
fn functions_have_the_headers_parameters() {
    let signatures = HostFunctions::SIGNATURES.iter().chain(DeviceFunctions::SIGNATURES);
    let claims = signatures.map(|(name, sizes)| {
        let sizes = sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
        format!("std::is_same_v<decltype(sizes({name})), std::index_sequence<{sizes}>>")
    });
    assert_eq!(refute(claims), "");
}
