//! Running a command to its end, and checking that it leaves nothing behind.

use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

/// The limit is far longer than any command takes. It only turns a hang into a failure.
const TIMEOUT: Duration = Duration::from_mins(2);

/// What a command did.
#[derive(Debug)]
pub struct Outcome {
    /// The command's exit status.
    pub status: ExitStatus,
    /// What the command printed on standard output.
    pub stdout: String,
    /// What the command printed on standard error.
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
    let Ok(output) = output.recv_timeout(TIMEOUT) else {
        kill_process_group(group, Signal::KILL).unwrap();
        panic!("the command hangs");
    };
    eventually("all of the command's processes end", || members_of(group).is_empty());
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
    Outcome { status: output.status, stdout, stderr }
}

/// The processes of a group that have not exited, each with its name.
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

/// Waits until `condition` holds. `what` describes the condition for the message of a failure.
#[track_caller]
pub fn eventually(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIMEOUT, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
