//! Making a process in the emulator without its sink.
//!
//! The emulator makes a folder of pipes, runs the program that it is given, and blocks until
//! somebody opens the pipes. We give it a script, the *stub*, that only tells us where they are.

use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use offsim_linux::child::close_files_and_sleep;
use offsim_linux::thread::spawn_quiet;
use offsim_ports::CoiError;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, waitpid};

use super::pipes::PipeKeeper;
use crate::checked::{HostApi, Launch};
use crate::raw;

/// Only a wrapper in `OFFLOAD_EMUL_RUN` that never runs the script takes this long.
const TIME_LIMIT: Timespec = Timespec { tv_sec: 60, tv_nsec: 0 };

pub(super) fn run(api: &Arc<HostApi>, engine: u32) -> Result<(raw::Process, PipeKeeper), CoiError> {
    let failed = |cause| CoiError::system("start a process in the COI emulator", cause);
    let pipe = Arc::new(io::pipe().map_err(failed)?);
    let (host, file) = (std::fs::read_link("/proc/self").map_err(failed)?, pipe.1.as_raw_fd());
    let script =
        format!("#!/bin/sh\necho \"$$ $OFFLOAD_MIC_DIR\" >/proc/{}/fd/{file}\n", host.display());

    let created = Arc::new(OnceLock::new());
    let (api, theirs, report) = (Arc::clone(api), Arc::clone(&pipe), Arc::clone(&created));
    let host = std::process::id();
    let create = move || {
        let launch =
            Launch { image: script.as_bytes(), library_path: Some(c""), ..Launch::default() };
        let outcome = api.create_process(engine, &launch);
        // When `exec` fails, the emulator returns to its caller in the child of a `vfork`.
        let is_child = std::process::id() != host;
        if !is_child {
            drop(api);
            report.get_or_init(|| outcome);
        }
        // The empty line ends the wait below if the script has said nothing.
        let _ = (&theirs.1).write_all(b"\n");
        if is_child {
            // Returning has spoilt the stack of the thread that waits for this child, so the child
            // must last as long as the host.
            // SAFETY: the child of a `vfork` has one thread, and a table of files of its own.
            unsafe { close_files_and_sleep() }
        }
    };
    spawn_quiet(c"offsim-stub", None, create).map_err(failed)?;

    let Some((stub, folder)) = listen(&pipe.0).map_err(failed)? else {
        return Err(match created.get() {
            Some(&Err(failure)) => failure.into(),
            _ => failed(io::Error::other(
                "it cannot run a shell script in /tmp, or the command in OFFLOAD_EMUL_RUN",
            )),
        });
    };
    // The wait fails if the program has reaped the script itself.
    let _ = retry_on_intr(|| waitpid(Some(stub), WaitOptions::empty()));
    let pipes = PipeKeeper::new(folder).map_err(failed)?;
    Ok(((*created.wait())?, pipes))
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
