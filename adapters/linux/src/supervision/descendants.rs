//! Ending all that a program has left running.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process, wait, waitid,
};

/// How long processes have to clean up after `SIGTERM`, before they get `SIGKILL`.
const GRACE: Duration = Duration::from_secs(1);
/// When to give up on a process that cannot be killed, such as one of another user.
const TIMEOUT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(5);

/// Ends all descendants of this process, which must be a subreaper. The children of each process
/// that ends then become this one's own, so it only ever has to signal its children.
pub(super) fn end_all() {
    let (start, mut warned) = (Instant::now(), HashSet::new());
    while has_living_children() && start.elapsed() < TIMEOUT {
        for child in children() {
            if start.elapsed() > GRACE {
                let _ = kill_process(child, Signal::KILL);
            } else if warned.insert(child) {
                let _ = kill_process(child, Signal::TERM);
            }
        }
        std::thread::sleep(POLL);
    }
}

/// Reaps the children that have ended, and returns whether any is left.
fn has_living_children() -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// The kernel itself confirms each child, so no other process is ever signalled, even if `/proc`
/// shows another namespace's numbers.
fn children() -> impl Iterator<Item = Pid> {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    processes
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(move |&process| waitid(WaitId::Pid(process), peek).is_ok())
}
