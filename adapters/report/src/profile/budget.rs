//! Limits on a profile's totals, which fail a CI job.

use std::fmt;

use offsim_domain::profile::Tally;
use serde::{Deserialize, Serialize};

use super::units::{bytes, count};

/// Limits on a profile's totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budgets {
    /// The most bytes that may move, in both directions together.
    pub transfer: Option<u64>,
    /// The most bytes that any one device may have allocated at once.
    pub memory: Option<u64>,
    /// The most kernels that may run.
    pub launches: Option<u64>,
}

/// What a budget limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Measure {
    Transfer,
    Memory,
    Launches,
}

/// One budget, compared with a profile.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub(super) measure: Measure,
    pub(super) limit: u64,
    pub(super) used: u64,
    /// It is false if the figures are only lower bounds, because the budget may then be exceeded.
    pub(super) holds: bool,
    /// The source line that has used most of the budget.
    #[serde(skip)]
    pub(super) largest: String,
}

impl Budgets {
    pub(super) fn limits(&self) -> impl Iterator<Item = (Measure, u64)> {
        let all = [
            (Measure::Transfer, self.transfer),
            (Measure::Memory, self.memory),
            (Measure::Launches, self.launches),
        ];
        all.into_iter().filter_map(|(measure, limit)| Some((measure, limit?)))
    }
}

impl Measure {
    pub(super) fn of(self, tally: &Tally) -> u64 {
        match self {
            Self::Transfer => tally.bytes(),
            Self::Memory => tally.peak_memory,
            Self::Launches => tally.launches,
        }
    }
}

impl fmt::Display for Outcome {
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
