//! Making a process in the emulator without its sink.
//!
//! The emulator makes a folder of pipes, runs the program that it is given, and blocks until
//! somebody opens the pipes. It is given a script that only tells us where they are.

use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use offsim_ports::CoiError;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, set_parent_process_death_signal, waitpid};

use super::signals::SignalsBlocked;
use super::stand_in::StandIn;
use crate::checked::{HostApi, Launch};
use crate::raw;

/// Only a wrapper in `OFFLOAD_EMUL_RUN` that never runs the script takes this long.
const TIME_LIMIT: Timespec = Timespec { tv_sec: 60, tv_nsec: 0 };

pub(super) fn run(api: &Arc<HostApi>, engine: u32) -> Result<(raw::Process, StandIn), CoiError> {
    let failed = |cause| CoiError::system("start a process in the COI emulator", cause);
    let pipe = Arc::new(io::pipe().map_err(failed)?);
    let (host, file) = (std::fs::read_link("/proc/self").map_err(failed)?, pipe.1.as_raw_fd());
    let script =
        format!("#!/bin/sh\necho \"$$ $OFFLOAD_MIC_DIR\" >/proc/{}/fd/{file}\n", host.display());

    let (report, created) = mpsc::sync_channel(1);
    let (api, theirs, host) = (Arc::clone(api), Arc::clone(&pipe), std::process::id());
    let create = move || {
        let launch =
            Launch { image: script.as_bytes(), library_path: Some(c""), ..Launch::default() };
        let outcome = api.create_process(engine, &launch);
        let is_child = std::process::id() != host;
        if !is_child {
            drop(api);
            let _ = report.send(outcome);
        }
        // In case the script has said nothing.
        let _ = (&theirs.1).write_all(b"\n");
        if is_child {
            park_for_good();
        }
    };
    let quiet = SignalsBlocked::new();
    std::thread::Builder::new().name("offsim-stub".into()).spawn(create).map_err(failed)?;
    drop(quiet);

    let Some((stub, folder)) = listen(&pipe.0).map_err(failed)? else {
        return Err(match created.try_recv() {
            Ok(Err(failure)) => failure.into(),
            _ => failed(io::Error::other(
                "it cannot run a shell script in /tmp, or the command in OFFLOAD_EMUL_RUN",
            )),
        });
    };
    // It fails if the program has reaped the script itself.
    let _ = retry_on_intr(|| waitpid(Some(stub), WaitOptions::empty()));
    let stand_in = StandIn::new(folder).map_err(failed)?;
    Ok((created.recv().map_err(|cause| failed(io::Error::other(cause)))??, stand_in))
}

/// The script's process and the emulator's folder, if the script runs.
fn listen(pipe: &PipeReader) -> io::Result<Option<(Pid, PathBuf)>> {
    let mut line = String::new();
    if retry_on_intr(|| poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&TIME_LIMIT)))? != 0 {
        BufReader::new(pipe).read_line(&mut line)?;
    }
    let words = line.trim_end().split_once(' ');
    Ok(words.and_then(|(pid, folder)| Some((Pid::from_raw(pid.parse().ok()?)?, folder.into()))))
}

/// When `exec` fails, the emulator returns to its caller in the child of a `vfork`. That spoils
/// the stack of the thread that waits for the child, so the child must last as long as the host.
fn park_for_good() -> ! {
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    // SAFETY: the child has a table of files of its own, and uses none again.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) };
    loop {
        rustix::event::pause();
    }
}
