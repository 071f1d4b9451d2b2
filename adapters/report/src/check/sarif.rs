//! A report in SARIF 2.1.0, within the stricter rules of GitHub's code scanning.
//!
//! GitHub refuses a whole file if a result, or a related location, has no file. It also takes a
//! relative path to start at the root of the repository.

use std::collections::BTreeSet;

use offsim_domain::check::{Kind, Location, Severity};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::finding::Finding;
use super::report::{NO_OFFLOAD, Report};
use super::repository::Repository;

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
const NOT_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

impl Report {
    /// Renders the report in SARIF, for code scanning.
    pub fn to_sarif(&self) -> String {
        let repository = self.repository.clone().or_else(Repository::around_working_folder);
        let files = Files(repository);
        let kinds: BTreeSet<_> = self.findings.iter().map(|finding| finding.kind).collect();
        crate::json::render(&json!({
            "$schema": SCHEMA,
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {
                    "name": "offsim",
                    "version": env!("CARGO_PKG_VERSION"),
                    "rules": kinds.into_iter().map(rule).collect::<Vec<_>>(),
                }},
                "invocations": [{
                    "executionSuccessful": self.caveats.is_complete,
                    "toolExecutionNotifications": self.notifications(),
                }],
                "results": self.findings.iter().map(|it| result(it, &files)).collect::<Vec<_>>(),
                "properties": {"processes": self.processes},
            }],
        }))
    }

    fn notifications(&self) -> Vec<Value> {
        let remarks = self.caveats.remarks.iter().map(|remark| {
            (if self.caveats.is_reason(remark) { "error" } else { "note" }, remark.as_str())
        });
        let idle = (self.caveats.is_complete && !self.has_offloaded()).then_some(NO_OFFLOAD);
        let all = remarks.chain(idle.map(|text| ("warning", text)));
        all.map(|(level, text)| json!({"level": level, "message": message(text)})).collect()
    }
}

fn rule(kind: Kind) -> Value {
    let description = message(kind.description());
    json!({
        "id": kind,
        "shortDescription": description,
        "fullDescription": description,
        "help": message(&format!("See `{kind}` in offsim's manual, on the page \"Findings\".")),
        "defaultConfiguration": {"level": Severity::of(kind)},
    })
}

fn result(finding: &Finding, files: &Files) -> Value {
    let (mut text, mut related) = (vec![finding.message.clone()], Vec::new());
    for note in &finding.notes {
        match &note.location {
            Some(place) => {
                let mut location = files.location(&place.file, place.line);
                location["id"] = related.len().into();
                location["message"] = message(&note.message);
                related.push(location);
            }
            None => text.push(format!("note: {}", note.message)),
        }
    }
    if !finding.help.is_empty() {
        text.push(format!("help: {}", finding.help));
    }
    // Without debug information, the executable is the nearest file that is known.
    let program = finding.processes.first().map(|it| &*it.program).filter(|it| !it.is_empty());
    let location = match &finding.location {
        Some(place) => files.location(&place.file, place.line),
        None => files.location(program.unwrap_or("unknown"), 1),
    };
    json!({
        "ruleId": finding.kind,
        "level": finding.severity,
        "message": message(&text.join("\n")),
        "locations": [location],
        "relatedLocations": related,
        "stacks": stacks(finding, files),
        "occurrenceCount": finding.count,
    })
}

fn stacks(finding: &Finding, files: &Files) -> Vec<Value> {
    let frame = |place: &Location| json!({"location": files.location(&place.file, place.line)});
    let stacks = [("the access", &finding.stack), ("the mapping", &finding.mapping_stack)];
    let known = stacks.into_iter().filter(|(_, places)| !places.is_empty());
    let stack = |(what, places): (&str, &Vec<Location>)| {
        let frames: Vec<_> = places.iter().map(frame).collect();
        json!({"message": message(&format!("the calls that led to {what}")), "frames": frames})
    };
    known.map(stack).collect()
}

/// Names the report's files, from the root of the repository if there is one.
struct Files(Option<Repository>);

impl Files {
    fn location(&self, file: &str, line: u32) -> Value {
        let path = self.0.as_ref().map_or_else(|| file.to_owned(), |it| it.path_of(file));
        let scheme = if path.starts_with('/') { "file://" } else { "" };
        let uri = format!("{scheme}{}", utf8_percent_encode(&path, NOT_IN_PATH));
        let region = json!({"startLine": line.max(1)});
        json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}})
    }
}

/// Escapes `text`, because even plain text in SARIF has placeholders in braces and links in brackets.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "]\\(")})
}
