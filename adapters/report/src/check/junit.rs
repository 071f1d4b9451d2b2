//! A report as the XML that CI services read test results from.

use annotate_snippets::Renderer;
use offsim_domain::check::Severity;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::finding::Finding;
use super::report::{NO_OFFLOAD, Report};
use super::snippet;

impl Report {
    /// Renders the report in JUnit's XML, with a test for each finding.
    pub fn to_junit(&self) -> String {
        render(self)
    }
}

fn render(report: &Report) -> String {
    let mut suite = TestSuite::new("offsim check");
    suite.add_test_cases(report.findings.iter().map(|finding| case(report, finding)));
    if !report.is_complete {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(report.remarks.join("; "));
        suite.add_test_case(TestCase::new("all ranks", status));
    } else if report.findings.is_empty() {
        let mut status = if report.has_offloaded() {
            TestCaseStatus::success()
        } else {
            TestCaseStatus::skipped()
        };
        status.set_message(NO_OFFLOAD);
        suite.add_test_case(TestCase::new("mappings", status));
    }
    suite.set_system_out(report.remarks.join("\n"));
    let mut junit = quick_junit::Report::new("offsim");
    junit.add_test_suite(suite).to_string().expect("a string takes all that is written")
}

/// A warning is a test that passes, with the report as its output.
fn case(report: &Report, finding: &Finding) -> TestCase {
    let (rendered, is_error) =
        (snippet::render(report, finding, &Renderer::plain()), finding.severity == Severity::Error);
    let mut status = if is_error {
        TestCaseStatus::non_success(NonSuccessKind::Failure)
    } else {
        TestCaseStatus::success()
    };
    status.set_type(finding.kind.name()).set_message(&finding.message).set_description(&rendered);
    let variable = finding.variable.iter().map(|name| format!(" of {name}"));
    let line = finding.location.iter().map(|place| format!(" at line {}", place.line));
    let mut case = TestCase::new(
        format!("{}{}", finding.kind, variable.chain(line).collect::<String>()),
        status,
    );
    case.set_classname(finding.location.as_ref().map_or("offsim", |place| &place.file));
    if !is_error {
        case.set_system_out(rendered);
    }
    case
}
