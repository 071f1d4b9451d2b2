//! A report for a terminal, or for a CI job's log.

use std::collections::{BTreeMap, BTreeSet};

use annotate_snippets::Renderer;
use offsim_domain::check::Severity;

use super::coverage::Coverage;
use super::report::{NO_OFFLOAD, Report};
use super::{reach, snippet};
use crate::process::Process;
use crate::terminal::escape_controls;

/// The most processes that one note names.
const MAX_NAMED: usize = 4;
/// The most directives that are named as never having run.
const MAX_NEVER_RUN: usize = 5;

impl Report {
    /// Renders the report as a compiler would. The text has ANSI colours, which the caller's stream
    /// must take out if it cannot show them.
    pub fn to_text(&self) -> String {
        let renderer = Renderer::styled();
        let findings = self.findings.iter().map(|it| snippet::render(self, it, &renderer) + "\n");
        let lines = findings
            .chain(self.notes())
            .chain(self.never_run())
            .chain([format!("offsim: {}", self.summary())]);
        lines.map(|line| line + "\n").collect()
    }

    /// What each process was not checked for, and then the remarks that this does not cover.
    pub(super) fn notes(&self) -> Vec<String> {
        let mut alike = BTreeMap::<&Coverage, Vec<&Process>>::new();
        for (process, coverage) in self.coverage().filter(|(_, it)| it.limits().next().is_some()) {
            alike.entry(coverage).or_default().push(process);
        }
        let mut lines = Vec::new();
        for (coverage, processes) in &alike {
            let who = self.subject(processes);
            lines.push(self.caveats.line(&format!("{who} checked for every kind, except:")));
            lines.extend(coverage.limit_lines().map(|it| format!("  {}", escape_controls(&it))));
        }
        let shown: BTreeSet<_> = alike.keys().flat_map(|it| it.limits()).collect();
        // A merge may have put some ranks in front of a remark.
        let is_new = |remark: &&String| !shown.iter().any(|limit| remark.ends_with(&limit.reason));
        lines.extend(self.caveats.remarks.iter().filter(is_new).map(|it| self.caveats.line(it)));
        lines
    }

    /// A note on the directives that the run has not reached, with the first few of their places.
    fn never_run(&self) -> Vec<String> {
        let Some(summary) = reach::summary(&self.directives) else { return Vec::new() };
        let mut missed = self.directives.iter().filter(|it| !it.has_run);
        let places = missed.by_ref().take(MAX_NEVER_RUN).map(|it| it.location.to_string());
        let mut lines = vec![self.caveats.line(&format!("{summary}:"))];
        lines.extend(places.map(|place| format!("  {}", escape_controls(&place))));
        lines.extend(
            Some(missed.count())
                .filter(|&more| more > 0)
                .map(|more| format!("  and {more} more, which --json and --html list")),
        );
        lines
    }

    /// The start of a sentence about `processes`, up to its verb.
    fn subject(&self, processes: &[&Process]) -> String {
        match (processes, self.processes.len()) {
            (_, 1) => "the program was".into(),
            ([only], _) => format!("{only} was"),
            (_, all) if processes.len() == all => format!("all {all} processes were"),
            _ => {
                let named: Vec<_> =
                    processes.iter().take(MAX_NAMED).map(ToString::to_string).collect();
                match processes.len() - named.len() {
                    0 => format!("{} were", named.join(", ")),
                    more => format!("{} and {more} more were", named.join(", ")),
                }
            }
        }
    }

    /// The last line. It says "no findings" only if the check has seen the whole run.
    pub(super) fn summary(&self) -> String {
        let counts = [(Severity::Error, "error"), (Severity::Warning, "warning")];
        let counts = counts.into_iter().filter_map(|(severity, noun)| match self.count(severity) {
            0 => None,
            1 => Some(format!("1 {noun}")),
            count => Some(format!("{count} {noun}s")),
        });
        let found = counts.collect::<Vec<_>>().join(", ");
        let summary = match (self.caveats.is_complete, found.is_empty()) {
            (true, _) if !self.has_offloaded() => NO_OFFLOAD.into(),
            (true, true) => "no findings".into(),
            (true, false) => found,
            (false, true) => "the check is incomplete, so the program may have bugs".into(),
            (false, false) => format!("the check is incomplete, and has found {found}"),
        };
        match self.suppressed {
            0 => summary,
            suppressed => format!("{summary} ({suppressed} suppressed)"),
        }
    }
}
