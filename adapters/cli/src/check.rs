//! `offsim check`: runs the program with the checker on, and reports what its processes have logged.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use offsim_domain::check::{CHECK_VARIABLE, LOG_VARIABLE, STRICT_VARIABLE};
use offsim_domain::read_switch;
use offsim_report::Verdict;
use offsim_report::check::{Logs, Suppressions};

use crate::error::Error;
use crate::formats::Formats;
use crate::output::Output;
use crate::{rank, run, status, supervise};

#[derive(Debug, Args)]
pub(crate) struct Options {
    #[command(flatten)]
    formats: Formats,
    /// Leave out the findings that this file lists
    #[arg(long, value_name = "FILE", env = "OFFSIM_SUPPRESSIONS")]
    suppressions: Option<PathBuf>,
    /// Write a file for --suppressions that lists all of this run's findings
    #[arg(long, value_name = "FILE")]
    write_suppressions: Option<PathBuf>,
    #[arg(long)]
    #[arg(help = "Also report a copy that overwrites newer data with older [env: OFFSIM_STRICT]")]
    strict: bool,
    #[command(flatten)]
    run: run::Options,
}

pub(crate) fn check(options: &Options) -> Result<ExitCode, Error> {
    let suppressions = options.suppressions.as_deref().map(Suppressions::read).transpose()?;
    let inherited = std::env::var_os(STRICT_VARIABLE).unwrap_or_default();
    let is_strict = options.strict || read_switch(STRICT_VARIABLE, &inherited.to_string_lossy())?;
    let files = options.formats.prepare_for_run()?;
    let new_suppressions =
        options.write_suppressions.as_deref().map(Output::prepare_for_rank).transpose()?;
    let folder = tempfile::Builder::new().prefix("offsim-check-").tempdir().map_err(Error::Log)?;

    let mut command = options.run.command()?;
    command.env(CHECK_VARIABLE, "1").env(STRICT_VARIABLE, u8::from(is_strict).to_string());
    command.env(LOG_VARIABLE, std::path::absolute(folder.path()).map_err(Error::Log)?);
    let status = supervise::run_to_end(command)?;

    let mut report =
        Logs::read(folder.path()).map_err(Error::Log)?.into_report(rank::own(), status);
    drop(folder);
    let listed = suppressions.clone().unwrap_or_default().covering(&report);
    suppressions.inspect(|it| it.apply(&mut report));
    files.write(&report)?;
    new_suppressions.map(|output| output.write(&listed.to_toml())).transpose()?;
    Ok(match report.verdict() {
        Verdict::Failed => status::FOUND.into(),
        _ => supervise::end_as(status),
    })
}
