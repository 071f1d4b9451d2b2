//! C and C++ programs that the `offsim` command builds.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::command::offsim;
use crate::files::fixture;
use crate::process::run;

/// An executable or a library, in a temporary folder that lasts as long as this value.
#[derive(Debug)]
pub struct Program {
    /// The path of the built file.
    pub path: PathBuf,
    _folder: TempDir,
}

impl Program {
    /// Builds `source`, a file under `tests/`, with `offsim cc` or `offsim c++`.
    pub fn build(source: impl AsRef<Path>, flags: &[&str]) -> Self {
        let (source, folder) = (fixture(source), tempfile::tempdir().unwrap());
        let path = folder.path().join(source.file_stem().unwrap());
        let mut command = offsim([if source.extension().unwrap() == "c" { "cc" } else { "c++" }]);
        if let Some(prefix) = std::env::var_os("TEST_CLANG") {
            // Releases 16 and 17 default to OpenMP 5.0.
            command.arg("-fopenmp-version=51");
            // Otherwise GNU ld reads all of libLLVM, which LLVM's libomptarget needs.
            command.arg("-Wl,--allow-shlib-undefined");
            // conda-forge keeps `omp.h` outside the compiler's own folder.
            command.arg("-idirafter").arg(Path::new(&prefix).join("include"));
        }
        command.arg("-I").arg(fixture("include")).arg(source).args(flags).arg("-o").arg(&path);
        run(&mut command).success();
        Self { path, _folder: folder }
    }

    /// The command `offsim run OPTIONS -- PROGRAM`.
    pub fn under(&self, options: &[&str]) -> Command {
        let mut command = offsim(["run"]);
        command.args(options).arg("--").arg(&self.path);
        command
    }
}
