//! The files that the command writes.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use offsim_domain::Rank;
use offsim_linux::job::own_rank;

use crate::error::Error;
use crate::rank;

/// The file name that stands for standard output.
const STDOUT: &str = "-";

/// A file that was found to be writable before the run, so that a long run does not end with
/// nowhere to put its report. The file keeps its contents until it is written.
#[derive(Debug)]
pub(crate) struct Output {
    path: PathBuf,
    /// The rank that has this file to itself, if any does.
    rank: Option<Rank>,
    /// The file, while it is locked to tell `offsim report` that its contents are still to come.
    lock: Option<File>,
}

impl Output {
    /// Makes the file's folder, and tests that the file can be written.
    pub(crate) fn prepare(path: &Path) -> Result<Self, Error> {
        let is_new = !path.exists();
        let probe = || {
            if path == STDOUT {
                return Ok(());
            }
            std::fs::create_dir_all(path.parent().unwrap_or(path))?;
            OpenOptions::new().create(true).append(true).open(path)?;
            if is_new { std::fs::remove_file(path) } else { Ok(()) }
        };
        let output = Self { path: path.to_owned(), rank: None, lock: None };
        probe().map_err(|cause| output.failure(cause))?;
        Ok(output)
    }

    /// Does as [`Self::prepare`], with the command's rank in the file's name if it has a rank.
    pub(crate) fn prepare_for_rank(path: &Path) -> Result<Self, Error> {
        // All ranks can share a pipe or a file such as `/dev/stdout`, so its name stays as it is.
        let is_stream =
            path == STDOUT || path.starts_with("/dev/fd") || path.parent() == Some("/dev".as_ref());
        let is_file = !is_stream && (path.is_file() || !path.exists());
        let Some(rank) = own_rank().filter(|_| is_file) else { return Self::prepare(path) };
        let path = rank::file_of(rank, path);
        // The launcher may kill this rank, and an earlier run's file must not stand in for it.
        let _ = std::fs::remove_file(&path);
        Ok(Self { rank: Some(rank), ..Self::prepare(&path)? })
    }

    /// If the file is a rank's own, puts a `placeholder` in it and locks it until it is written.
    pub(crate) fn reserve(
        &mut self,
        placeholder: impl FnOnce(Rank) -> String,
    ) -> Result<(), Error> {
        let Some(rank) = self.rank else { return Ok(()) };
        let mut file = File::create(&self.path).map_err(|cause| self.failure(cause))?;
        // On a file system that has no locks, a merge that comes too early reads the placeholder.
        let _ = file.try_lock();
        file.write_all(placeholder(rank).as_bytes()).map_err(|cause| self.failure(cause))?;
        self.lock = Some(file);
        Ok(())
    }

    pub(crate) fn write(self, text: &str) -> Result<(), Error> {
        if self.path == Path::new(STDOUT) {
            let mut stdout = io::stdout();
            let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
            return written.map_err(Error::Output);
        }
        std::fs::write(&self.path, text).map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: io::Error) -> Error {
        Error::Write { file: self.path.clone(), cause }
    }
}

/// Prints a report on standard error, without its colours unless that is a terminal.
pub(crate) fn show(text: &str) {
    // The files and the exit status must not depend on whether anybody reads this.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// Returns the first failure of several writes, all of which have been tried.
pub(crate) fn all_written<const N: usize>(
    results: [Option<Result<(), Error>>; N],
) -> Result<(), Error> {
    results.into_iter().flatten().collect()
}
