//! `offsim report`: merges the JSON files of several ranks or jobs.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use offsim_report::check::Report;
use offsim_report::profile::Profile;
use offsim_report::{Merged, Verdict};

use crate::error::Error;
use crate::formats::Formats;
use crate::output::{self, Output};
use crate::profile::Assessment;
use crate::status;

#[derive(Debug, Args)]
pub(crate) struct Options {
    #[command(flatten)]
    formats: Formats,
    /// Exit with 68 if no process in any of the files has launched a kernel
    #[arg(long)]
    require_offload: bool,
    #[command(flatten, next_help_heading = "For profiles")]
    assessment: Assessment,
    /// The JSON files of `offsim check`, or else those of `offsim profile`
    #[arg(required = true, value_name = "FILE", help_heading = None)]
    files: Vec<PathBuf>,
}

pub(crate) fn merge(options: &Options) -> Result<ExitCode, Error> {
    refuse_own_output(options)?;
    let (verdict, failure) = match offsim_report::merge(&options.files)? {
        Merged::Check(report) => (write_report(options, report)?, status::FOUND),
        Merged::Profile(profile) => (write_profile(options, profile)?, status::OVER_BUDGET),
    };
    Ok(match verdict {
        Verdict::Passed => ExitCode::SUCCESS,
        Verdict::Incomplete => status::INCOMPLETE.into(),
        Verdict::Failed => failure.into(),
    })
}

/// A pattern such as `*.json` also matches the result of the last merge.
fn refuse_own_output(options: &Options) -> Result<(), Error> {
    let Some(json) = options.formats.json.as_ref().and_then(|it| it.canonicalize().ok()) else {
        return Ok(());
    };
    let own = options.files.iter().find(|file| file.canonicalize().is_ok_and(|it| it == json));
    own.map_or(Ok(()), |file| Err(Error::MergesOwnOutput(file.clone())))
}

fn write_report(options: &Options, mut report: Report) -> Result<Verdict, Error> {
    if options.assessment.is_wanted() {
        let options = "--link and the budgets";
        return Err(Error::OptionsOfOtherFormat { options, command: "profile" });
    }
    if options.require_offload {
        report.require_offload();
    }
    options.formats.prepare_for_merge()?.write(&report)?;
    Ok(report.verdict())
}

fn write_profile(options: &Options, mut profile: Profile) -> Result<Verdict, Error> {
    let Formats { json, sarif: None, junit: None, html: None } = &options.formats else {
        let options = "--sarif, --junit and --html";
        return Err(Error::OptionsOfOtherFormat { options, command: "check" });
    };
    let json = json.as_deref().map(Output::prepare).transpose()?;
    options.assessment.apply(&mut profile);
    if options.require_offload {
        profile.require_offload();
    }
    output::show(&profile.to_text());
    json.map(|file| file.write(&profile.to_json())).transpose()?;
    Ok(profile.verdict())
}
