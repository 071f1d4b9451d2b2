//! What the suites share.

#![allow(dead_code, reason = "each suite uses a part")]

pub(crate) mod device;
pub(crate) mod reference;

use std::process::Command;
use std::sync::LazyLock;

use offsim_coi::Coi;
use offsim_ports::conformance::LIBRARY_SOURCE;

/// The library that the conformance suite loads.
pub(crate) static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| compile(LIBRARY_SOURCE));

/// A shared library from C source.
pub(crate) fn compile(source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("library.c"), source).unwrap();
    let flags = ["-shared", "-fPIC", "library.c", "-o", "library.so"];
    assert!(Command::new("cc").args(flags).current_dir(&folder).status().unwrap().success());
    std::fs::read(folder.path().join("library.so")).unwrap()
}

/// The unedited emulator, with two engines.
pub(crate) fn emulator() -> Coi {
    // SAFETY: the library is GCC's emulator, which implements COI.
    unsafe { Coi::from_library(reference::folder().join("lib/libcoi_host.so.0")) }
}

#[used]
#[unsafe(link_section = ".init_array")]
static ASK_FOR_TWO_ENGINES: extern "C" fn() = {
    extern "C" fn ask() {
        if std::env::var_os(ALONE).is_none() {
            // SAFETY: constructors run before the program has started any thread.
            unsafe { std::env::set_var("OFFLOAD_EMUL_NUM", "2") };
        }
    }
    ask
};

const ALONE: &str = "OFFSIM_TEST_ALONE";

/// Runs the calling test again in a process of its own, with `variables` set, and gives what that
/// printed. In that process it gives nothing.
pub(crate) fn rerun_alone(variables: &[(&str, &str)]) -> Option<String> {
    if std::env::var_os(ALONE).is_some() {
        return None;
    }
    let ran = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .env(ALONE, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let printed = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
    assert!(ran.status.success() && printed.contains("running 1 test"), "{printed}");
    Some(printed)
}
