//! `--check` with clang: builds with AddressSanitizer's inline checks, and links to offsim's hooks in
//! place of that sanitizer's runtime.

use std::process::Command;

use offsim_domain::operation::Build;

use crate::compile::installation::DEVICE_TARGET;
use crate::error::Error;
use crate::libdir;

/// Options that go past clang's driver, straight to the compiler. If the driver knew of the
/// sanitizer, releases 16 and 17 would link a part of its runtime, which may not be installed.
const SANITIZER_OPTIONS: [&str; 6] = [
    "-fsanitize=address",
    // This one only turns atomic operations into calls, so that the hooks know them from other accesses.
    "-fsanitize=thread",
    "-fsanitize-recover=address",
    "-fsanitize-address-use-after-return=never",
    "-fsanitize-address-use-after-scope",
    "-fno-assume-sane-operator-new",
];

/// These keep every check of AddressSanitizer's, and none of ThreadSanitizer's.
const PASS_OPTIONS: [&str; 7] = [
    "-asan-opt=0",
    "-asan-use-stack-safety=0",
    "-asan-globals=0",
    "-asan-instrumentation-with-call-threshold=-1",
    "-tsan-instrument-memory-accesses=0",
    "-tsan-instrument-memintrinsics=0",
    "-tsan-instrument-func-entry-exit=0",
];

/// Options for the device's code alone. They override [`PASS_OPTIONS`].
const DEVICE_PASS_OPTIONS: &[&str] = &[
    // Only the host's stack objects need red zones, since a map names the host's objects.
    "-asan-stack=0",
    // Only the device's globals need them, since the symbol table has the sizes of the host's.
    "-asan-globals=1",
    // The calls are of functions that `accesses` adds to the module.
    "-asan-instrumentation-with-call-threshold=0",
];

/// A further option for the device's code in a build for races. A frame with red zones has the names of its variables.
const RACE_PASS_OPTIONS: &[&str] = &["-asan-stack=1"];

/// Adds the flags that instrument a program to `compiler`.
pub(crate) fn add_flags(compiler: &mut Command, build: Build) -> Result<(), Error> {
    let folder = libdir::ensure()?;
    compiler.args(["--start-no-unused-arguments", "-fno-optimize-sibling-calls"]);
    let for_passes = |options: &'static [&str]| options.iter().flat_map(|&it| ["-mllvm", it]);
    for option in SANITIZER_OPTIONS.into_iter().chain(for_passes(&PASS_OPTIONS)) {
        compiler.args(["-Xclang", option]);
    }
    // Release 16 ignores `-Xarch_device`, and from 21 on it also reaches the device's linker.
    let for_races = if build == Build::Races { RACE_PASS_OPTIONS } else { &[] };
    for option in for_passes(DEVICE_PASS_OPTIONS).chain(for_passes(for_races)) {
        compiler.args([format!("-Xopenmp-target={DEVICE_TARGET}"), format!("-Xclang={option}")]);
    }
    // This starts each function with empty instructions, by which the checker knows how it was built.
    compiler
        .arg(format!("-Xopenmp-target={DEVICE_TARGET}"))
        .arg(format!("-Xclang=-fpatchable-function-entry={}", build as u8));
    // The run path lets a build system run what it has built, even without `offsim run`.
    compiler
        .arg("-L")
        .arg(folder.join(libdir::HOOKS_FOLDER))
        .args(["-Xlinker", "-rpath", "-Xlinker"])
        .arg(&folder);
    compiler.args(["-Wl,--push-state,--no-as-needed", "-loffsim-hooks", "-Wl,--pop-state"]);
    compiler.arg("--end-no-unused-arguments");
    Ok(())
}
