//! The programs that tests build.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::command::{offsim, plain};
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

    /// Builds `source` with GCC alone, as a user who has never heard of offsim would.
    pub fn build_with_gcc(source: impl AsRef<Path>, flags: &[&str]) -> Self {
        let (source, folder) = (fixture(source), tempfile::tempdir().unwrap());
        let path = folder.path().join(source.file_stem().unwrap());
        let mut command = plain(match source.extension().unwrap().to_str() {
            Some("c") => "gcc",
            Some("cpp") => "g++",
            _ => "gfortran",
        });
        // gfortran writes its modules into the working folder.
        command.current_dir(&folder).arg("-I").arg(fixture("include"));
        run(command.arg(source).args(flags).arg("-o").arg(&path)).success();
        Self { path, _folder: folder }
    }

    /// Builds the plug-in that gives GCC's own libgomp a device, whose buffers are copies.
    pub fn gcc_oracle() -> Self {
        let flags = ["-O2", "-shared", "-fPIC", "-lgomp"];
        let built = Self::build_with_gcc("gcc/helpers/oracle-plugin.c", &flags);
        let path = built.path.with_file_name("libgomp-plugin-nvptx.so.1");
        std::fs::rename(&built.path, &path).unwrap();
        Self { path, ..built }
    }

    /// A command that runs the program without offsim, on the device of [`gcc_oracle`](Self::gcc_oracle).
    pub fn on_oracle(&self, oracle: &Self) -> Command {
        let mut command = plain(&self.path);
        command
            .env("LD_LIBRARY_PATH", oracle.path.parent().unwrap())
            .env("LD_PRELOAD", &oracle.path);
        command
    }

    /// The command `offsim run OPTIONS -- PROGRAM`.
    pub fn under(&self, options: &[&str]) -> Command {
        let mut command = offsim(["run"]);
        command.args(options).arg("--").arg(&self.path);
        command
    }
}
