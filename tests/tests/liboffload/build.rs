//! Building and running programs for Intel's runtime, on GCC's libraries and on ours.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use offsim_tests::{fixture, offsim, plain, run, socket_libdir};
use tempfile::TempDir;

/// The folder with GCC's runtime, its emulator and their headers.
pub(crate) static REFERENCE: LazyLock<String> = LazyLock::new(|| {
    // It may have to build them, which takes longer than a test is given.
    let built = plain(fixture("reference")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    str::from_utf8(&built.stdout).unwrap().trim().to_owned()
});

/// The folder with our libraries.
pub(crate) static LIBDIR: LazyLock<String> =
    LazyLock::new(|| run(&mut offsim(["libdir"])).success().stdout.trim().to_owned());

/// What a program runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum On {
    Simulator,
    /// Our libraries, on GCC's unedited emulator.
    Coi,
    /// Our libraries with the backend of `tests/backend` linked in, on that backend.
    Socket,
    /// GCC's libraries, on the ordered variant of its emulator.
    Gcc,
}

impl On {
    /// A command that has two devices.
    pub(crate) fn command(self, program: &Path) -> Command {
        let (mut command, reference, ours) = (plain(program), &*REFERENCE, &*LIBDIR);
        command.envs([("OFFSIM_DEVICES", "2"), ("OFFLOAD_EMUL_NUM", "2")]);
        let (path, backend) = match self {
            Self::Simulator => (ours.clone(), "sim"),
            Self::Coi => (format!("{ours}:{reference}/lib"), "coi"),
            Self::Socket => (socket_libdir().display().to_string(), "socket"),
            Self::Gcc => (format!("{reference}/lib/ordered:{reference}/lib"), ""),
        };
        command.env("LD_LIBRARY_PATH", path).env("OFFSIM_BACKEND", backend);
        command
    }
}

/// `g++`, with GCC's headers for one side.
pub(crate) fn compiler(is_host: bool) -> Command {
    let (mut command, reference) = (plain("g++"), &*REFERENCE);
    command.args(["-O1", "-w", "-pthread", &format!("-DHOST_LIBRARY={}", u8::from(is_host))]);
    command.arg(format!("@{reference}/cppflags")).arg("-I").arg(fixture("intel"));
    command.args(
        ["include/coi", "include/offload", "src/runtime"].map(|it| format!("-I{reference}/{it}")),
    );
    command
}

/// One side of a program, in a temporary folder.
pub(crate) struct Built {
    pub(crate) path: PathBuf,
    _folder: TempDir,
}

impl Built {
    /// `source` is under `tests/`. It is linked to GCC's library, unless `flags` name a folder.
    pub(crate) fn new(source: &str, name: &str, is_host: bool, flags: &[&str]) -> Self {
        let (folder, reference) = (tempfile::tempdir().unwrap(), &*REFERENCE);
        let (path, side) = (folder.path().join(name), if is_host { "host" } else { "target" });
        let mut command = compiler(is_host);
        command.arg(fixture(source)).arg("-rdynamic").arg("-o").arg(&path).args(flags);
        command.args([format!("-L{reference}/lib"), format!("-Wl,-rpath-link,{reference}/lib")]);
        run(command.arg(format!("-l:liboffloadmic_{side}.so.5"))).success();
        Self { path, _folder: folder }
    }
}

/// A host and its sink, from one source that has cases.
pub(crate) struct Pair {
    pub(crate) host: Built,
    pub(crate) sink: Built,
}

impl Pair {
    pub(crate) fn new(source: &str, host_flags: &[&str], sink_flags: &[&str]) -> Self {
        let host = Built::new(source, "host", true, host_flags);
        Self { host, sink: Built::new(source, "sink", false, sink_flags) }
    }

    pub(crate) fn case(&self, on: On, name: &str) -> Command {
        let mut command = on.command(&self.host.path);
        command.arg(&self.sink.path).arg(name);
        command
    }
}
