//! The files that a report goes to.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use offsim_domain::check::Severity;
use serde::Serialize;

use super::{Report, default_file, junit, own_rank, ranks, sarif, text};
use crate::error::Error;

/// The exit status with an error finding.
const FOUND: u8 = 66;
/// The name of standard output.
const STDOUT: &str = "-";

#[derive(Debug, Args)]
pub(crate) struct Outputs {
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the report as SARIF, for code scanning
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// Write the report as JUnit's XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

type Format = fn(&Report) -> String;

pub(crate) struct Prepared(Vec<(Output, Format)>);

impl Outputs {
    /// The files for the report of a run.
    pub(crate) fn prepare(&self) -> Result<Prepared, Error> {
        let json = self.json.as_deref().or(default_file("offsim-check.json"));
        self.prepare_with(json, Output::prepare_for_rank)
    }

    /// Whether the JSON goes to `file`.
    pub(super) fn replaces(&self, file: &Path) -> bool {
        let json = self.json.as_ref().and_then(|json| json.canonicalize().ok());
        json.is_some() && json == file.canonicalize().ok()
    }

    /// The files for the report of all ranks.
    pub(super) fn prepare_merged(&self) -> Result<Prepared, Error> {
        self.prepare_with(self.json.as_deref(), Output::prepare)
    }

    /// The file for the profile of all ranks.
    pub(super) fn prepare_only_json(&self) -> Result<Option<Output>, Error> {
        if self.sarif.is_some() || self.junit.is_some() {
            return Err(Error::Unsuitable(
                "--sarif and --junit are for the files of `offsim check`",
            ));
        }
        self.json.as_deref().map(Output::prepare).transpose()
    }

    fn prepare_with(
        &self,
        json_file: Option<&Path>,
        prepare: fn(&Path) -> Result<Output, Error>,
    ) -> Result<Prepared, Error> {
        let formats: [(_, Format); 3] = [
            (json_file, json),
            (self.sarif.as_deref(), sarif::render),
            (self.junit.as_deref(), junit::render),
        ];
        let wanted = formats.into_iter().filter_map(|(path, format)| Some((path?, format)));
        wanted
            .map(|(path, format)| Ok((prepare(path)?, format)))
            .collect::<Result<_, _>>()
            .map(Prepared)
    }
}

impl Prepared {
    /// Prints the report, writes its files, and gives the exit status if the report decides that.
    pub(crate) fn write(self, report: &Report) -> Result<Option<ExitCode>, Error> {
        // The files and the status must not depend on anybody's reading this.
        let _ = anstream::stderr().write_all(text::render(report).as_bytes());
        let written =
            self.0.into_iter().map(|(output, format)| output.write(format(report).as_bytes()));
        written.fold(Ok(()), Result::and)?;
        Ok((report.count(Severity::Error) > 0).then_some(FOUND.into()))
    }
}

pub(crate) fn json(report: &impl Serialize) -> String {
    serde_json::to_string_pretty(report).expect("JSON has all that a report has") + "\n"
}

/// A file that is known to be writable. It keeps what it has until it is written.
pub(crate) struct Output(PathBuf);

impl Output {
    /// As [`Self::prepare`], with the command's rank in the name if it has one.
    pub(crate) fn prepare_for_rank(path: &Path) -> Result<Self, Error> {
        // A device or a pipe serves all ranks.
        let is_stream =
            path == STDOUT || path.starts_with("/dev/fd") || path.parent() == Some("/dev".as_ref());
        let is_file = !is_stream && (path.is_file() || !path.exists());
        let Some(rank) = own_rank().filter(|_| is_file) else { return Self::prepare(path) };
        let path = ranks::file_of(rank, path);
        // The launcher may kill this rank, and an earlier run's file must not stand in for it.
        let _ = std::fs::remove_file(&path);
        Self::prepare(&path)
    }

    fn prepare(path: &Path) -> Result<Self, Error> {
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

    pub(crate) fn write(self, bytes: &[u8]) -> Result<(), Error> {
        if self.0 == Path::new(STDOUT) {
            return std::io::stdout().write_all(bytes).map_err(Error::Output);
        }
        std::fs::write(&self.0, bytes).map_err(|cause| Error::Write { file: self.0, cause })
    }
}
