//! A report as one web page, with the source beside each finding, and the history of its data.

use maud::{Markup, html};
use offsim_domain::check::{Location, Severity};

use super::finding::Finding;
use super::reach;
use super::report::Report;
use super::snippet::{callers, occurrence, source_of, span_of};
use crate::page::{self, Paths, with_code};

/// The most findings that a page shows, so that a browser can open it.
const MAX_FINDINGS: usize = 1000;
/// The lines that are shown on each side of a finding's own.
const CONTEXT: usize = 3;

impl Report {
    /// Renders the report as one page that needs no other file. It has excerpts of the source.
    pub fn to_html(&self) -> String {
        let mut findings: Vec<_> = self.findings.iter().collect();
        findings.sort_by_key(|finding| finding.severity != Severity::Error);
        let left_out = findings.split_off(findings.len().min(MAX_FINDINGS)).len();
        let notes = findings.iter().flat_map(|it| it.notes.iter().chain(&it.history));
        let places = findings.iter().map(|it| &it.location).chain(notes.map(|it| &it.location));
        let paths =
            Paths::of(places.flatten().chain(self.directives.iter().map(|it| &it.location)));
        let body = html! {
            @for note in self.notes() { p.note { (with_code(note.trim_start_matches("offsim: "))) } }
            @for finding in findings { (article(self, finding, &paths)) }
            @if left_out > 0 { p.note { (left_out) " more findings are not shown. --json has them all." } }
            (coverage(self, &paths))
        };
        page::render(&format!("offsim check: {}", self.summary()), include_str!("page.css"), &body)
    }
}

fn article(report: &Report, finding: &Finding, paths: &Paths<'_>) -> Markup {
    let severity = if finding.severity == Severity::Error { "error" } else { "warning" };
    let placeless =
        finding.notes.iter().filter(|it| it.location.is_none()).map(|it| it.message.clone());
    html! {
        article class=(severity) {
            h3 { span.kind { (severity) ": " (finding.kind) } (with_code(&finding.message)) }
            @if !finding.help.is_empty() { p.help { "Help: " (with_code(&finding.help)) } }
            div.sides {
                div {
                    @if let Some(place) = &finding.location { (excerpt(place, None, paths)) }
                    @for note in &finding.notes {
                        @if let Some(place) = &note.location { (excerpt(place, Some(&note.message), paths)) }
                    }
                    @for note in placeless.chain(callers(finding)).chain(occurrence(report, finding)) {
                        p.note { (with_code(&note)) }
                    }
                }
                @if !finding.history.is_empty() {
                    div {
                        h4 { "History of the data, the latest last" }
                        ol.history { @for event in &finding.history { li {
                            (with_code(&event.message))
                            @if let Some(place) = &event.location { " at " (paths.place(place)) }
                        } } }
                    }
                }
            }
        }
    }
}

/// The line of a place, under its `label`. A finding's own place has no label, and has lines around it.
fn excerpt(place: &Location, label: Option<&str>, paths: &Paths<'_>) -> Markup {
    let (line, context) = (place.line as usize, if label.is_some() { 0 } else { CONTEXT });
    let lines = source_of(&place.file).and_then(|source| {
        let (span, mut start) = (span_of(&source, place)?, 0);
        let lines = source.split_inclusive('\n').zip(1..).map(|(text, number): (_, usize)| {
            start += text.len();
            (start - text.len(), text, number)
        });
        Some(html! { pre {
            @for (start, text, number) in lines.filter(|it| it.2.abs_diff(line) <= context) {
                b { (number) }
                @if number == line {
                    (text[..span.start - start]) mark { (source[span.clone()]) } (text[span.end - start..])
                } @else { (text) }
            }
        } })
    });
    html! {
        figure {
            figcaption.note { (paths.place(place)) @if let Some(label) = label { ": " (with_code(label)) } }
            @if let Some(lines) = lines { (lines) }
        }
    }
}

fn coverage(report: &Report, paths: &Paths<'_>) -> Markup {
    html! {
        @if !report.directives.is_empty() {
            h2 { "Coverage" }
            p { (reach::summary(&report.directives).unwrap_or_else(|| "Every directive ran".into())) "." }
            ul #never-run { @for directive in report.directives.iter().filter(|it| !it.has_run) {
                li { (paths.place(&directive.location)) ", a " (if directive.is_region { "region" } else { "data directive" }) }
            } }
        }
    }
}
