//! A report for a terminal, or for a CI job's log.

use annotate_snippets::Renderer;
use offsim_domain::check::Severity;

use super::report::{NO_OFFLOAD, Report};
use super::snippet;
use crate::terminal::escape_controls;

impl Report {
    /// Renders the report as a compiler would. The text has ANSI colours, which the caller's stream
    /// must take out if it cannot show them.
    pub fn to_text(&self) -> String {
        let renderer = Renderer::styled();
        let findings = self.findings.iter().map(|it| snippet::render(self, it, &renderer) + "\n\n");
        let remarks = self
            .remarks
            .iter()
            .map(|remark| format!("offsim: note: {}\n", escape_controls(remark)));
        findings.chain(remarks).chain([format!("offsim: {}\n", summary(self))]).collect()
    }
}

fn summary(report: &Report) -> String {
    let counts =
        [(report.count(Severity::Error), "error"), (report.count(Severity::Warning), "warning")];
    let counted = counts.iter().filter(|(count, _)| *count > 0);
    let counted: Vec<_> = counted
        .map(|(count, what)| format!("{count} {what}{}", if *count == 1 { "" } else { "s" }))
        .collect();
    let found = if counted.is_empty() { "no findings".into() } else { counted.join(", ") };
    match report.suppressed {
        _ if !report.has_offloaded() => NO_OFFLOAD.into(),
        0 => found,
        suppressed => format!("{found} ({suppressed} suppressed)"),
    }
}
