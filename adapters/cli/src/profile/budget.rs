//! Limits on a profile's totals, which fail a CI job.

use std::fmt;

use clap::Args;
use offsim_domain::profile::Tally;
use offsim_domain::{read_count, read_size};
use serde::{Deserialize, Serialize};

use super::figures::Profile;
use super::units::{bytes, count};
use super::wording;

#[derive(Debug, Args)]
pub(super) struct Budgets {
    /// Exit with 67 if more bytes move, in both directions together: 4096, 1M, 1.5GiB
    #[arg(long = "max-transfer", value_name = "SIZE", value_parser = parse_bytes, allow_negative_numbers = true)]
    transfer: Option<u64>,
    /// Exit with 67 if a device ever has more memory allocated
    #[arg(long = "max-memory", id = "max_memory", value_name = "SIZE", value_parser = parse_bytes, allow_negative_numbers = true)]
    memory: Option<u64>,
    /// Exit with 67 if more kernels run
    #[arg(long = "max-launches", value_name = "N", value_parser = parse_count, allow_negative_numbers = true)]
    launches: Option<u64>,
}

fn parse_bytes(text: &str) -> Result<u64, &'static str> {
    read_size(text).ok_or("give a size such as 4096, 1M, 1MiB or 1.5gb")
}

fn parse_count(text: &str) -> Result<u64, &'static str> {
    read_count(text).ok_or("give a whole number such as 500, 10,000, 10k or 1e6")
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Measure {
    Transfer,
    Memory,
    Launches,
}

/// How one budget fared.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Verdict {
    measure: Measure,
    limit: u64,
    used: u64,
    /// With figures that are only lower bounds, no budget is known to hold.
    pub(super) holds: bool,
    /// The line that has the largest part in it.
    #[serde(skip)]
    largest: String,
}

impl Budgets {
    pub(super) fn are_given(&self) -> bool {
        self.limits().next().is_some()
    }

    pub(super) fn judge(&self, profile: &Profile) -> Vec<Verdict> {
        let verdict = |(measure, limit): (Measure, u64)| {
            let used = measure.of(&profile.total.tally);
            let largest = profile.rows.iter().rev().max_by_key(|row| measure.of(&row.sums.tally));
            let largest = wording::place(largest.and_then(|row| row.location.as_ref()));
            let holds = used <= limit && profile.is_complete;
            Verdict { measure, limit, used, holds, largest }
        };
        self.limits().map(verdict).collect()
    }

    fn limits(&self) -> impl Iterator<Item = (Measure, u64)> {
        let all = [
            (Measure::Transfer, self.transfer),
            (Measure::Memory, self.memory),
            (Measure::Launches, self.launches),
        ];
        all.into_iter().filter_map(|(measure, limit)| Some((measure, limit?)))
    }
}

impl Measure {
    fn of(self, tally: &Tally) -> u64 {
        match self {
            Self::Transfer => tally.bytes(),
            Self::Memory => tally.peak_memory,
            Self::Launches => tally.launches,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (option, shown): (_, fn(u64) -> String) = match self.measure {
            Measure::Transfer => ("--max-transfer", bytes),
            Measure::Memory => ("--max-memory", bytes),
            Measure::Launches => ("--max-launches", count),
        };
        let (used, limit, largest) = (shown(self.used), shown(self.limit), &self.largest);
        match self.used.saturating_sub(self.limit) {
            0 if self.holds => write!(f, "{used} is within {option} {limit}"),
            0 => write!(f, "{option} {limit} cannot be vouched for: {used} is only a lower bound"),
            excess => {
                write!(f, "{used} is {} over {option} {limit}; most at {largest}", shown(excess))
            }
        }
    }
}
