//! A report in SARIF 2.1.0.

use std::collections::BTreeSet;

use offsim_domain::check::{Location, Severity};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::finding::Finding;
use super::report::{NO_OFFLOAD, Report};

const NOT_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

impl Report {
    /// Renders the report in SARIF, for code scanning.
    pub fn to_sarif(&self) -> String {
        render(self)
    }
}

fn render(report: &Report) -> String {
    let kinds: BTreeSet<_> = report.findings.iter().map(|finding| finding.kind).collect();
    let rules: Vec<_> = kinds
        .iter()
        .map(|kind| json!({"id": kind, "defaultConfiguration": {"level": Severity::of(*kind)}}))
        .collect();
    let remarks =
        report.remarks.iter().map(|remark| json!({"level": "note", "message": message(remark)}));
    let idle = (!report.has_offloaded())
        .then(|| json!({"level": "warning", "message": message(NO_OFFLOAD)}));
    let log = json!({
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "offsim", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{
                "executionSuccessful": true,
                "toolExecutionNotifications": remarks.chain(idle).collect::<Vec<_>>(),
            }],
            "results": report.findings.iter().map(result).collect::<Vec<_>>(),
        }],
    });
    format!("{log:#}\n")
}

fn result(finding: &Finding) -> Value {
    let related = finding.notes.iter().enumerate().map(|(id, note)| {
        let mut related = note.location.as_ref().map_or_else(|| json!({}), location);
        (related["id"], related["message"]) = (id.into(), message(&note.message));
        related
    });
    json!({
        "ruleId": finding.kind,
        "level": finding.severity,
        "message": message(&format!("{}\nhelp: {}", finding.message, finding.help)),
        "locations": finding.location.iter().map(location).collect::<Vec<_>>(),
        "relatedLocations": related.collect::<Vec<_>>(),
        "occurrenceCount": finding.count,
    })
}

fn location(place: &Location) -> Value {
    let scheme = if place.file.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(&place.file, NOT_IN_PATH));
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": place.line}}})
}

/// Even plain text has placeholders in braces, and links in brackets.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "]\\(")})
}
