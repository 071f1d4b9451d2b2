//! `offsim profile`: each process keeps an account, and this adds them up and shows them.

mod accounts;
mod budget;
mod figures;
mod html;
mod table;
mod text;
mod timeline;
mod trace;
mod units;
mod wording;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use offsim_domain::profile::{LOG_VARIABLE, Link};

use self::budget::Budgets;
pub(crate) use self::figures::Profile;
use crate::error::Error;
use crate::report::{self, Output};
use crate::{run, supervise};

/// The exit status if a budget does not hold.
const OVER_BUDGET: u8 = 67;

#[derive(Debug, Args)]
pub(crate) struct Options {
    /// Write the figures as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write one page with a timeline, the devices' memory and the table
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    run: run::Options,
}

/// What the user holds a profile's figures against.
#[derive(Debug, Args)]
pub(crate) struct Terms {
    #[arg(long, value_name = "LINK")]
    #[arg(
        help = "Estimate the time of the transfers on pcie3, pcie4, pcie5x8 and the like, or at \
                  a rate and a latency such as 25GB/s,10us"
    )]
    link: Option<Link>,
    #[command(flatten)]
    budgets: Budgets,
}

impl Terms {
    pub(crate) fn are_given(&self) -> bool {
        self.link.is_some() || self.budgets.are_given()
    }

    /// Adds the estimates and the budgets' verdicts, prints the profile, and gives the exit status
    /// if the budgets decide that.
    pub(crate) fn show(&self, profile: &mut Profile) -> Option<ExitCode> {
        self.link.iter().for_each(|link| profile.estimate(link));
        profile.budgets = self.budgets.judge(profile);
        // The files and the status must not depend on anybody's reading this.
        let _ = std::io::stderr().write_all(text::render(profile).as_bytes());
        profile.budgets.iter().any(|it| !it.holds).then_some(OVER_BUDGET.into())
    }
}

pub(crate) fn profile(options: &Options) -> Result<ExitCode, Error> {
    // A long run must not end with nowhere to put its figures.
    let prepare = |path: Option<&Path>| path.map(Output::prepare_for_rank).transpose();
    let json = prepare(options.json.as_deref().or(report::default_file("offsim-profile.json")))?;
    let (trace, html) = (prepare(options.trace.as_deref())?, prepare(options.html.as_deref())?);
    let folder = accounts::new_folder().map_err(Error::Log)?;

    let mut command = options.run.command()?;
    command.env(LOG_VARIABLE, std::path::absolute(folder.path()).map_err(Error::Log)?);
    let status = supervise::run_to_end(command)?;

    let mut accounts = accounts::read(folder.path()).map_err(Error::Log)?;
    drop(folder);
    let mut profile = Profile::of(&accounts, report::own_rank());
    if !status.success() {
        profile.remarks.push(format!("the program ended with {status}"));
    }
    let verdict = options.terms.show(&mut profile);
    let written = [
        json.map(|output| output.write(report::json(&profile).as_bytes())),
        trace.map(|output| output.write(trace::render(&accounts).as_bytes())),
        html.map(|output| output.write(html::render(&profile, &mut accounts).as_bytes())),
    ];
    written.into_iter().flatten().collect::<Result<(), _>>()?;
    // A failed program's figures say little, so its status comes first.
    Ok(verdict.filter(|_| status.success()).unwrap_or_else(|| supervise::end_as(status)))
}
