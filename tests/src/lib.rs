//! Building and running C programs with the `offsim` command, as a user would.

#![allow(clippy::missing_panics_doc, clippy::unwrap_used, reason = "a failure here fails a test")]

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

/// Far more than anything takes. It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_mins(2);

static OFFSIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let build = escargot::CargoBuild::new().package("offsim-cli").bin("offsim").current_release();
    build.run().unwrap().path().to_owned()
});

/// The `offsim` command, built from this checkout, with none of the caller's settings.
pub fn offsim<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Command {
    let mut command = plain(&*OFFSIM);
    command.args(arguments).env("XDG_CACHE_HOME", OFFSIM.with_file_name("test-cache"));
    command
}

/// A command with none of the caller's settings for offsim and OpenMP.
pub fn plain(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if ["OFFSIM_", "OMP", "KMP_", "LD_", "LIBOMPTARGET_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command
}

/// The folder of LLVM's own libomptarget.
pub fn llvm_libdir() -> String {
    run(plain("llvm-config-19").arg("--libdir")).success().stdout.trim().to_owned()
}

/// A file or a folder under `tests/`.
pub fn fixture(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The files in a folder under `tests/`, in order.
pub fn fixtures(folder: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fixture(folder).read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    assert!(!files.is_empty(), "{folder} is empty");
    files
}

/// The rest of the source's line that starts with `// key: `.
pub fn header(source: &Path, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(source).unwrap();
    text.lines().find_map(|line| line.strip_prefix(&format!("// {key}: ")).map(str::to_owned))
}

/// An executable or a library in a temporary folder.
#[derive(Debug)]
pub struct Program {
    /// The file.
    pub path: PathBuf,
    _folder: TempDir,
}

impl Program {
    /// Builds `source`, which is under `tests/`, with `offsim cc` or `offsim c++`.
    pub fn build(source: impl AsRef<Path>, flags: &[&str]) -> Self {
        let (source, folder) = (fixture(source), tempfile::tempdir().unwrap());
        let path = folder.path().join(source.file_stem().unwrap());
        let driver = if source.extension().unwrap() == "c" { "cc" } else { "c++" };
        run(offsim([driver, "-I"])
            .arg(fixture("include"))
            .arg(source)
            .args(flags)
            .arg("-o")
            .arg(&path))
        .success();
        Self { path, _folder: folder }
    }

    /// `offsim run OPTIONS -- PROGRAM`.
    pub fn under(&self, options: &[&str]) -> Command {
        let mut command = offsim(["run"]);
        command.args(options).arg("--").arg(&self.path);
        command
    }
}

/// What a command did.
#[derive(Debug)]
pub struct Outcome {
    /// How it ended.
    pub status: ExitStatus,
    /// What it printed.
    pub stdout: String,
    /// What it printed on standard error.
    pub stderr: String,
}

impl Outcome {
    /// Asserts that the command succeeded.
    #[track_caller]
    #[allow(clippy::return_self_not_must_use, reason = "the assertion is the point")]
    pub fn success(self) -> Self {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }

    /// Asserts that a signal ended the command, after one error with all of these words.
    #[track_caller]
    pub fn stopped_with(&self, words: &[&str]) {
        assert!(self.status.signal().is_some(), "{}\n{}", self.status, self.stderr);
        assert_eq!(self.stderr.matches("offsim: error: ").count(), 1, "{}", self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in:\n{}", self.stderr);
        }
    }
}

/// Starts a command in a process group of its own, with pipes for its streams.
pub fn start(command: &mut Command) -> Child {
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

/// Runs a command with no input. See [`finish`].
pub fn run(command: &mut Command) -> Outcome {
    finish(start(command), "")
}

/// Gives a started command its input, waits for it, and checks that it leaves no process behind.
pub fn finish(mut child: Child, input: &str) -> Outcome {
    let (group, (done, output)) = (Pid::from_child(&child), channel());
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    std::thread::spawn(move || done.send(child.wait_with_output().unwrap()));
    let Ok(output) = output.recv_timeout(PATIENCE) else {
        kill_process_group(group, Signal::KILL).unwrap();
        panic!("the command hangs");
    };
    eventually("all of the command's processes end", || members_of(group).is_empty());
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
    Outcome { status: output.status, stdout, stderr }
}

/// The living processes of a group, each with its name.
pub fn members_of(group: Pid) -> Vec<(Pid, String)> {
    let member = |stat: String| {
        let ((pid, rest), group) = (stat.split_once(" (")?, group.as_raw_pid().to_string());
        let (name, fields) = rest.rsplit_once(") ")?;
        let fields: Vec<_> = fields.split(' ').collect();
        let is_member = !["Z", "X"].contains(&fields[0]) && fields[2] == group;
        Some((Pid::from_raw(pid.parse().ok()?)?, name.to_owned())).filter(|_| is_member)
    };
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter_map(|process| member(std::fs::read_to_string(process.path().join("stat")).ok()?))
        .collect()
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
