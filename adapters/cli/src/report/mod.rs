//! A check's report, as data and in each of its formats.

mod junit;
mod merge;
mod output;
mod ranks;
mod sarif;
mod text;

use std::fmt;

use offsim_domain::Rank;
use offsim_domain::check::{Kind, Location, Severity};
use serde::{Deserialize, Serialize};

pub(crate) use self::merge::{Options as MergeOptions, Part, merge};
pub(crate) use self::output::{Output, Outputs, json};
pub(crate) use self::ranks::{default_file, own_rank};
pub(crate) use self::text::harmless;

const NO_OFFLOAD: &str = "the program never offloaded, so nothing was checked";

/// It is also the JSON format.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    version: u32,
    /// The rank whose file it is, if the command ran once for each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rank: Option<Rank>,
    /// If not, it is merged from only some of a job's ranks.
    is_complete: bool,
    /// In the order in which they were found.
    pub(crate) findings: Vec<Finding>,
    /// The number that suppressions have taken out.
    pub(crate) suppressed: usize,
    /// Those that used a device.
    processes: Vec<Process>,
    /// What else the reader should know.
    pub(crate) remarks: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub(crate) kind: Kind,
    pub(crate) severity: Severity,
    pub(crate) variable: Option<String>,
    pub(crate) element: Option<String>,
    pub(crate) location: Option<Location>,
    pub(crate) message: String,
    pub(crate) help: String,
    pub(crate) notes: Vec<Note>,
    pub(crate) count: u64,
    pub(crate) device: u32,
    pub(crate) processes: Vec<Process>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) message: String,
    pub(crate) location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Process {
    pub(crate) rank: Option<u32>,
    pub(crate) program: String,
    pub(crate) pid: u32,
}

impl Report {
    pub(crate) fn new(processes: Vec<Process>) -> Self {
        Self {
            version: Self::VERSION,
            rank: own_rank(),
            is_complete: true,
            findings: Vec::new(),
            suppressed: 0,
            processes,
            remarks: Vec::new(),
        }
    }

    /// Adds a finding, or counts it with an earlier one of the same kind, variable and line.
    pub(crate) fn add(&mut self, finding: Finding) {
        let Some(earlier) = self.findings.iter_mut().find(|earlier| earlier.is_same(&finding))
        else {
            return self.findings.push(finding);
        };
        // The optimiser makes several instructions of one access, and each is counted.
        let is_same_run = finding.processes.iter().all(|it| earlier.processes.contains(it));
        earlier.count = if is_same_run {
            earlier.count.max(finding.count)
        } else {
            earlier.count.saturating_add(finding.count)
        };
        earlier.processes.extend(finding.processes);
        earlier.processes.sort();
        earlier.processes.dedup();
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    fn has_offloaded(&self) -> bool {
        !self.processes.is_empty()
    }
}

impl Part for Report {
    const VERSION: u32 = 1;

    fn rank(&self) -> Option<Rank> {
        self.rank
    }

    fn remarks(&mut self) -> &mut Vec<String> {
        &mut self.remarks
    }

    fn merge(parts: Vec<Self>, lacks_ranks: bool) -> Self {
        let is_complete = !lacks_ranks && parts.iter().all(|part| part.is_complete);
        let mut merged = Self { rank: None, is_complete, ..Self::new(Vec::new()) };
        for part in parts {
            part.findings.into_iter().for_each(|finding| merged.add(finding));
            merged.suppressed = merged.suppressed.saturating_add(part.suppressed);
            merged.processes.extend(part.processes);
        }
        merged.processes.sort();
        merged.processes.dedup();
        merged
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let program = self.program.rsplit('/').next().unwrap_or_default();
        match self.rank {
            Some(rank) => write!(f, "rank {rank} of `{program}`"),
            None => write!(f, "`{program}` (process {})", self.pid),
        }
    }
}

impl Finding {
    fn is_same(&self, other: &Self) -> bool {
        let is_same_place = match (&self.location, &other.location) {
            (Some(ours), Some(theirs)) => (&ours.file, ours.line) == (&theirs.file, theirs.line),
            (None, None) => self.notes == other.notes,
            _ => false,
        };
        is_same_place && (self.kind, &self.variable) == (other.kind, &other.variable)
    }
}
