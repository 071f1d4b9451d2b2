//! The options that ask for a check's report as files, which `check` and `report` share.

use std::path::{Path, PathBuf};

use clap::Args;
use offsim_report::check::Report;

use crate::error::Error;
use crate::output::{self, Output};
use crate::rank;

#[derive(Debug, Args)]
pub(crate) struct Formats {
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    pub(crate) json: Option<PathBuf>,
    /// Write the report as SARIF, for code scanning
    #[arg(long, value_name = "FILE")]
    pub(crate) sarif: Option<PathBuf>,
    /// Write the report as JUnit's XML
    #[arg(long, value_name = "FILE")]
    pub(crate) junit: Option<PathBuf>,
    /// Write the report as one web page, with the source and the history of each finding
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
}

/// The files of [`Formats`], once they are known to be writable.
#[derive(Debug)]
pub(crate) struct ReportFiles {
    json: Option<Output>,
    sarif: Option<Output>,
    junit: Option<Output>,
    html: Option<Output>,
}

impl Formats {
    /// Prepares the files for the report of one run, which may be one rank of a job.
    pub(crate) fn prepare_for_run(&self) -> Result<ReportFiles, Error> {
        let json = self.json.as_deref().or(rank::default_file("offsim-check.json"));
        let mut files = self.prepare(json, Output::prepare_for_rank)?;
        if let Some(json) = &mut files.json {
            json.reserve(|rank| Report::unfinished(rank).to_json())?;
        }
        Ok(files)
    }

    /// Prepares the files for a merged report.
    pub(crate) fn prepare_for_merge(&self) -> Result<ReportFiles, Error> {
        self.prepare(self.json.as_deref(), Output::prepare)
    }

    fn prepare(
        &self,
        json: Option<&Path>,
        prepare: fn(&Path) -> Result<Output, Error>,
    ) -> Result<ReportFiles, Error> {
        Ok(ReportFiles {
            json: json.map(prepare).transpose()?,
            sarif: self.sarif.as_deref().map(prepare).transpose()?,
            junit: self.junit.as_deref().map(prepare).transpose()?,
            html: self.html.as_deref().map(prepare).transpose()?,
        })
    }
}

impl ReportFiles {
    /// Writes the report's files, and prints it.
    pub(crate) fn write(self, report: &Report) -> Result<(), Error> {
        // The files come first, since a launcher that ends a job may leave little time.
        let written = output::all_written([
            self.json.map(|file| file.write(&report.to_json())),
            self.sarif.map(|file| file.write(&report.to_sarif())),
            self.junit.map(|file| file.write(&report.to_junit())),
            self.html.map(|file| file.write(&report.to_html())),
        ]);
        output::show(&report.to_text());
        written
    }
}
