//! `offsim check`: runs the program with the checker on, and reports what its processes have logged.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use offsim_domain::check::{CHECK_VARIABLE, LOG_VARIABLE, STRICT_VARIABLE};
use offsim_domain::read_switch;
use offsim_linux::job::own_rank;
use offsim_report::Verdict;
use offsim_report::check::{Logs, Report, Suppressions};

use crate::error::Error;
use crate::formats::Formats;
use crate::output::{self, Output};
use crate::{environment, run, status, supervise};

const SUPPRESSIONS_VARIABLE: &str = "OFFSIM_SUPPRESSIONS";

#[derive(Debug, Args)]
pub(crate) struct Options {
    #[command(flatten)]
    formats: Formats,
    #[arg(long, value_name = "FILE")]
    #[arg(help = "Leave out the findings that this file lists [env: OFFSIM_SUPPRESSIONS]")]
    suppressions: Option<PathBuf>,
    /// Write a file for --suppressions that lists all of this run's findings
    #[arg(long, value_name = "FILE")]
    write_suppressions: Option<PathBuf>,
    #[arg(long)]
    #[arg(help = "Also report a copy that overwrites newer data with older [env: OFFSIM_STRICT]")]
    strict: bool,
    /// Exit with 68 if no process launches a kernel
    #[arg(long)]
    require_offload: bool,
    #[command(flatten)]
    run: run::Options,
}

pub(crate) fn check(options: &Options) -> Result<ExitCode, Error> {
    let inherited = || environment::value(SUPPRESSIONS_VARIABLE).map(PathBuf::from);
    let suppressions = match options.suppressions.clone().or_else(inherited) {
        Some(file) => Suppressions::read(&file)?,
        None => Suppressions::default(),
    };
    let inherited = environment::value(STRICT_VARIABLE).unwrap_or_default();
    let is_strict = options.strict || read_switch(STRICT_VARIABLE, &inherited.to_string_lossy())?;
    let files = options.formats.prepare_for_run()?;
    let new_suppressions =
        options.write_suppressions.as_deref().map(Output::prepare_for_rank).transpose()?;

    let (mut command, mut logs) = (options.run.command_for_check()?, Logs::default());
    command.env(CHECK_VARIABLE, "1").env(STRICT_VARIABLE, u8::from(is_strict).to_string());
    // A check inside another keeps its findings to itself, and fails its own test.
    let ending = supervise::run_to_end(command, LOG_VARIABLE, None, |log| logs.add(log))?;

    let mut report = logs.into_report(own_rank(), ending, &suppressions);
    if options.require_offload {
        report.require_offload();
    }
    files.write(&report)?;
    new_suppressions.map(|file| write_suppressions(file, suppressions, &report)).transpose()?;
    Ok(match report.verdict() {
        Verdict::Failed => status::FOUND.into(),
        Verdict::Incomplete if ending.status.success() => status::INCOMPLETE.into(),
        _ => supervise::end_as(ending.status),
    })
}

fn write_suppressions(file: Output, mut known: Suppressions, report: &Report) -> Result<(), Error> {
    let nameless = known.add_findings(report);
    if nameless > 0 {
        output::show(&format!(
            "offsim: warning: --write-suppressions left out {nameless} of the findings. They have \
             no file and no variable, so their entries would hide other bugs too; build with -g\n"
        ));
    }
    file.write(&known.to_toml())
}
