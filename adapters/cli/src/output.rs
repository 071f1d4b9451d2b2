//! The files that the command writes.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::rank;

/// The file name that stands for standard output.
const STDOUT: &str = "-";

/// A file that was found to be writable before the run, so that a long run does not end with
/// nowhere to put its report. The file keeps its contents until it is written.
#[derive(Debug)]
pub(crate) struct Output(PathBuf);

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
        probe()
            .map(|()| Self(path.to_owned()))
            .map_err(|cause| Error::Write { file: path.to_owned(), cause })
    }

    /// Does as [`Self::prepare`], with the command's rank in the file's name if it has a rank.
    pub(crate) fn prepare_for_rank(path: &Path) -> Result<Self, Error> {
        // One device file or pipe serves all ranks.
        let is_stream =
            path == STDOUT || path.starts_with("/dev/fd") || path.parent() == Some("/dev".as_ref());
        let is_file = !is_stream && (path.is_file() || !path.exists());
        let Some(rank) = rank::own().filter(|_| is_file) else { return Self::prepare(path) };
        let path = rank::file_of(rank, path);
        // The launcher may kill this rank, and an earlier run's file must not stand in for it.
        let _ = std::fs::remove_file(&path);
        Self::prepare(&path)
    }

    pub(crate) fn write(self, text: &str) -> Result<(), Error> {
        if self.0 == Path::new(STDOUT) {
            return std::io::stdout().write_all(text.as_bytes()).map_err(Error::Output);
        }
        std::fs::write(&self.0, text).map_err(|cause| Error::Write { file: self.0, cause })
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
