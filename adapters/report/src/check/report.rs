//! The result of a check, as data.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use offsim_domain::Rank;
use offsim_domain::check::Severity;
use serde::{Deserialize, Serialize};

use super::finding::Finding;
use crate::process::Process;
use crate::verdict::Verdict;

pub(super) const NO_OFFLOAD: &str = "the program never offloaded, so nothing was checked";

/// The findings of one run, or of several that were merged. It is also the JSON format.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub(crate) version: u32,
    /// The rank that the report is of, if a launcher has started one command for each rank.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rank: Option<Rank>,
    /// It is false if the report is merged from only some of a job's ranks.
    pub(crate) is_complete: bool,
    /// In the order in which they were found.
    pub(super) findings: Vec<Finding>,
    /// The number of findings that suppressions have taken out.
    pub(super) suppressed: usize,
    /// The processes that used a device.
    pub(crate) processes: Vec<Process>,
    /// What else the reader should know.
    pub(crate) remarks: Vec<String>,
}

impl Report {
    pub(crate) const VERSION: u32 = 1;

    pub(super) fn new(
        rank: Option<Rank>,
        mut processes: Vec<Process>,
        findings: impl IntoIterator<Item = Finding>,
    ) -> Self {
        processes.sort();
        processes.dedup();
        Self {
            version: Self::VERSION,
            rank,
            is_complete: true,
            findings: combine(findings),
            suppressed: 0,
            processes,
            remarks: Vec::new(),
        }
    }

    /// Adds up the findings and the processes of several reports.
    pub(crate) fn sum(parts: Vec<Self>) -> Self {
        let (mut processes, mut findings, mut suppressed) = (Vec::new(), Vec::new(), 0usize);
        for part in parts {
            processes.extend(part.processes);
            findings.extend(part.findings);
            suppressed = suppressed.saturating_add(part.suppressed);
        }
        Self { suppressed, ..Self::new(None, processes, findings) }
    }

    /// Whether the report should fail a CI job, and why.
    pub fn verdict(&self) -> Verdict {
        Verdict::new(self.count(Severity::Error) > 0, self.is_complete)
    }

    /// Renders the report in the format that [`merge`](crate::merge()) reads.
    pub fn to_json(&self) -> String {
        crate::json::render(self)
    }

    pub(super) fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    pub(super) fn has_offloaded(&self) -> bool {
        !self.processes.is_empty()
    }
}

/// Makes one finding of all that have the same kind, variable and line. The first keeps its place.
fn combine(findings: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let mut positions = HashMap::new();
    let mut combined = Vec::<(Finding, BTreeSet<Process>)>::new();
    for mut finding in findings {
        let processes = std::mem::take(&mut finding.processes);
        match positions.entry(finding.identity()) {
            Entry::Vacant(position) => {
                position.insert(combined.len());
                combined.push((finding, processes.into_iter().collect()));
            }
            Entry::Occupied(position) => {
                let (first, seen_in) = &mut combined[*position.get()];
                let known = seen_in.len();
                seen_in.extend(processes);
                // The optimiser can make several instructions of one access. Each of them is logged
                // with the access's full count, so the counts of one process do not add up.
                first.count = if seen_in.len() == known {
                    first.count.max(finding.count)
                } else {
                    first.count.saturating_add(finding.count)
                };
            }
        }
    }
    let finish = |(finding, processes): (Finding, BTreeSet<Process>)| Finding {
        processes: processes.into_iter().collect(),
        ..finding
    };
    combined.into_iter().map(finish).collect()
}
