//! `offsim profile`: runs the program with the profiler on, and shows its processes' figures.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use offsim_domain::profile::{LOG_VARIABLE, Link};
use offsim_domain::{read_count, read_size};
use offsim_linux::job::own_rank;
use offsim_report::Verdict;
use offsim_report::profile::{Accounts, Budgets, Profile};

use crate::error::Error;
use crate::output::{self, Output};
use crate::{environment, rank, run, status, supervise};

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
    /// Exit with 68 if no process launches a kernel
    #[arg(long)]
    require_offload: bool,
    #[command(flatten)]
    assessment: Assessment,
    #[command(flatten)]
    run: run::Options,
}

// The options that assess a profile's figures. A documentation comment would describe `profile` and `report` too.
#[derive(Debug, Args)]
pub(crate) struct Assessment {
    #[arg(long, value_name = "LINK")]
    #[arg(
        help = "Estimate the time of the transfers on pcie3, pcie4, pcie5x8 and the like, or at \
                  a rate and a latency such as 25GB/s,10us"
    )]
    link: Option<Link>,
    /// Exit with 67 if more bytes move, in both directions together: 4096, 1M, 1.5GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, allow_negative_numbers = true)]
    max_transfer: Option<u64>,
    /// Exit with 67 if a device ever has more memory allocated
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, allow_negative_numbers = true)]
    max_memory: Option<u64>,
    /// Exit with 67 if more kernels run
    #[arg(long, value_name = "N", value_parser = parse_count, allow_negative_numbers = true)]
    max_launches: Option<u64>,
}

fn parse_bytes(text: &str) -> Result<u64, &'static str> {
    read_size(text).ok_or("give a size such as 4096, 1M, 1MiB or 1.5gb")
}

fn parse_count(text: &str) -> Result<u64, &'static str> {
    read_count(text).ok_or("give a whole number such as 500, 10,000, 10k or 1e6")
}

impl Assessment {
    pub(crate) fn is_wanted(&self) -> bool {
        self.link.is_some() || self.budgets() != Budgets::default()
    }

    /// Adds the estimates and the budgets' outcomes to `profile`.
    pub(crate) fn apply(&self, profile: &mut Profile) {
        if let Some(link) = &self.link {
            profile.estimate(link);
        }
        profile.hold_against(&self.budgets());
    }

    fn budgets(&self) -> Budgets {
        Budgets {
            transfer: self.max_transfer,
            memory: self.max_memory,
            launches: self.max_launches,
        }
    }
}

pub(crate) fn profile(options: &Options) -> Result<ExitCode, Error> {
    let prepare = |path: Option<&Path>| path.map(Output::prepare_for_rank).transpose();
    let json = prepare(options.json.as_deref().or(rank::default_file("offsim-profile.json")))?;
    let (trace, html) = (prepare(options.trace.as_deref())?, prepare(options.html.as_deref())?);

    // Under another `offsim profile`, both commands count the work.
    let (outer, mut accounts) = (environment::value(LOG_VARIABLE), Accounts::default());
    let (command, collect) = (options.run.command()?, |log| accounts.add(log));
    let status = supervise::run_to_end(command, LOG_VARIABLE, outer.as_deref(), collect)?.status;

    let mut profile = Profile::new(&accounts, own_rank(), status);
    options.assessment.apply(&mut profile);
    if options.require_offload {
        profile.require_offload();
    }
    output::show(&profile.to_text());
    output::all_written([
        json.map(|file| file.write(&profile.to_json())),
        trace.map(|file| file.write(&accounts.to_trace())),
        html.map(|file| file.write(&profile.to_html(accounts))),
    ])?;
    Ok(match profile.verdict() {
        // A failed program's figures say little, so its own status comes first.
        _ if !status.success() => supervise::end_as(status),
        Verdict::Failed => status::OVER_BUDGET.into(),
        Verdict::Incomplete if profile.has_gaps() => status::INCOMPLETE.into(),
        Verdict::Incomplete | Verdict::Passed => ExitCode::SUCCESS,
    })
}
