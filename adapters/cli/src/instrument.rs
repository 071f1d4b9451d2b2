//! `offsim cc --check`: builds with AddressSanitizer's inline checks, and links to offsim's hooks in
//! place of that sanitizer's runtime.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, ExitCode, Stdio};

use crate::error::Error;
use crate::{libdir, supervise};

/// The optimiser must not run before the checks are inserted, because it removes and invents
/// accesses. These options skip all of its passes at compile time, and it runs at link time instead.
const PASS_OPTIONS: [&str; 5] = [
    "-opt-bisect-limit=0",
    "-asan-opt=0",
    "-asan-use-stack-safety=0",
    "-asan-globals=0",
    "-asan-instrumentation-with-call-threshold=-1",
];

const FLAGS: [&str; 9] = [
    "-fsanitize=address",
    "-fsanitize-recover=address",
    "-fno-sanitize-link-runtime",
    "-fsanitize-address-use-after-return=never",
    "-fno-optimize-sibling-calls",
    "-flto",
    "-foffload-lto",
    // Only the host's stack objects need red zones, since a map names the host's objects.
    "-Xarch_device",
    "-mllvm=-asan-stack=0",
];

/// Adds the flags that instrument a program to `compiler`.
pub(crate) fn add_flags(compiler: &mut Command) -> Result<(), Error> {
    let folder = libdir::ensure()?;
    compiler.arg("--start-no-unused-arguments").args(FLAGS);
    compiler
        .args(PASS_OPTIONS.into_iter().flat_map(|option| ["-Xclang", "-mllvm", "-Xclang", option]));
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

/// Runs `compiler`, and drops the line that it prints for each pass that it skips.
pub(crate) fn compile(mut compiler: Command) -> Result<ExitCode, Error> {
    let program = compiler.get_program().to_owned();
    let failed = |cause| Error::Exec { program: program.clone(), cause };
    let mut child = compiler.stderr(Stdio::piped()).spawn().map_err(failed)?;
    for line in child.stderr.take().into_iter().flat_map(|it| BufReader::new(it).split(b'\n')) {
        let line = line.map_err(failed)?;
        if !line.starts_with(b"BISECT: ") {
            // The compiler's status tells of a failure even if nobody reads this.
            let _ = std::io::stderr().write_all(&[&line[..], b"\n"].concat());
        }
    }
    child.wait().map(supervise::end_as).map_err(failed)
}
