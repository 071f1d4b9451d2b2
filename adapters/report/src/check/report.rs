//! The result of a check, as data.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use offsim_domain::Rank;
use offsim_domain::check::Severity;
use serde::{Deserialize, Serialize};

use super::coverage::{Checked, Coverage};
use super::finding::Finding;
use super::reach::{self, Directive};
use super::repository::Repository;
use crate::caveats::Caveats;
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
    #[serde(flatten)]
    pub(crate) caveats: Caveats,
    /// In the order in which they were found.
    pub(super) findings: Vec<Finding>,
    /// The number of findings that suppressions have taken out.
    pub(super) suppressed: usize,
    /// The processes that used a device.
    pub(crate) processes: Vec<Checked>,
    /// The directives in their binaries, in the order of the source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) directives: Vec<Directive>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) repository: Option<Repository>,
}

impl Report {
    pub(crate) const VERSION: u32 = 1;

    pub(super) fn new(mut processes: Vec<Checked>, findings: Vec<Finding>) -> Self {
        processes.sort();
        processes.dedup();
        Self {
            version: Self::VERSION,
            rank: None,
            caveats: Caveats::default(),
            findings: combine(findings),
            suppressed: 0,
            processes,
            directives: Vec::new(),
            repository: None,
        }
    }

    /// The report that stands in a rank's file until the run ends, in case the command is killed.
    pub fn unfinished(rank: Rank) -> Self {
        let mut report = Self { rank: Some(rank), ..Self::new(Vec::new(), Vec::new()) };
        report.caveats.mark_incomplete("`offsim check` was killed, or is still running".into());
        report
    }

    /// Adds up the findings and the processes of several reports.
    pub(crate) fn sum(mut parts: Vec<Self>) -> Self {
        let mut repositories = parts.iter().filter_map(|part| part.repository.as_ref());
        let mut repository = repositories.next().cloned();
        // Relative paths from different folders can only be compared once they start at the root.
        if let Some(first) = &mut repository
            && repositories.any(|other| other != first)
        {
            first.folder.clear();
            parts.iter_mut().for_each(Self::start_paths_at_root);
        }
        let (mut processes, mut findings, mut suppressed) = (Vec::new(), Vec::new(), 0usize);
        let directives =
            reach::combine(parts.iter_mut().flat_map(|part| part.directives.drain(..)));
        for part in parts {
            processes.extend(part.processes);
            findings.extend(part.findings);
            suppressed = suppressed.saturating_add(part.suppressed);
        }
        Self { suppressed, directives, repository, ..Self::new(processes, findings) }
    }

    fn start_paths_at_root(&mut self) {
        let Some(repository) = &self.repository else { return };
        for Directive { location, .. } in &mut self.directives {
            location.file = repository.path_of(&location.file);
        }
        for finding in &mut self.findings {
            let notes = finding
                .notes
                .iter_mut()
                .chain(&mut finding.history)
                .filter_map(|note| note.location.as_mut());
            let stacks = finding.stack.iter_mut().chain(&mut finding.mapping_stack);
            for place in finding.location.iter_mut().chain(notes).chain(stacks) {
                place.file = repository.path_of(&place.file);
            }
        }
    }

    /// Marks the report as incomplete if no process has launched a kernel.
    pub fn require_offload(&mut self) {
        if self.processes.iter().all(|process| process.has_launched == Some(false)) {
            self.caveats.note_missing_offload();
        }
    }

    /// Whether the report should fail a CI job, and why.
    pub fn verdict(&self) -> Verdict {
        Verdict::new(self.count(Severity::Error) > 0, self.caveats.is_complete)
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

    /// What each process was checked for, as far as that is known.
    pub(super) fn coverage(&self) -> impl Iterator<Item = (&Process, &Coverage)> {
        self.processes.iter().filter_map(|it| Some((&it.process, it.checks.as_ref()?)))
    }
}

/// Makes one finding of all that have the same kind, variable and line. The first keeps its place.
fn combine(findings: Vec<Finding>) -> Vec<Finding> {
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
                if (first.severity, finding.severity) == (Severity::Warning, Severity::Error) {
                    std::mem::swap(first, &mut finding);
                }
                let (known, is_other_buffer) = (seen_in.len(), first.add_caller_of(&finding));
                seen_in.extend(processes);
                // The optimiser can make several instructions of one access. Each of them is logged
                // with the access's full count, so the counts of one process do not add up.
                first.count = if seen_in.len() == known && !is_other_buffer {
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
