//! `offsim check`: runs the program with the checker on, and reports what its processes have logged.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use offsim_domain::check::{CHECK_VARIABLE, LOG_VARIABLE, PROTECT_VARIABLE, STRICT_VARIABLE};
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
    #[arg(long)]
    #[arg(
        help = "Also see reads of stale data by libraries that are not instrumented, at a cost \
                  [env: OFFSIM_PROTECT_PAGES]"
    )]
    protect_pages: bool,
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
    let switch = |variable, is_given: bool| {
        let inherited = environment::value(variable).unwrap_or_default();
        let is_on = is_given || read_switch(variable, &inherited.to_string_lossy())?;
        Ok::<_, Error>((variable, u8::from(is_on).to_string()))
    };
    let switches = [
        switch(STRICT_VARIABLE, options.strict)?,
        switch(PROTECT_VARIABLE, options.protect_pages)?,
    ];
    let files = options.formats.prepare_for_run()?;
    let new_suppressions =
        options.write_suppressions.as_deref().map(Output::prepare_for_rank).transpose()?;

    let (mut command, mut logs) = (options.run.command_for_check()?, Logs::default());
    command.env(CHECK_VARIABLE, "1").envs(switches);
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
