//! A check's report, as data and in each of its formats.

mod junit;
mod output;
mod sarif;
mod text;

use offsim_domain::check::{Kind, Location, Severity};
use serde::{Deserialize, Serialize};

pub(crate) use self::output::{Output, Outputs};

const VERSION: u32 = 1;
const NO_OFFLOAD: &str = "the program never offloaded, so nothing was checked";

/// It is also the JSON format.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    version: u32,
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
            version: VERSION,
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
            earlier.count + finding.count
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
