//! A report as the XML that CI services read test results from.

use std::collections::HashMap;

use annotate_snippets::Renderer;
use offsim_domain::check::{Kind, Severity};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::finding::Finding;
use super::report::{NO_OFFLOAD, Report};
use super::snippet;

/// The class of the tests that are about no one file. Some services refuse a test with no class.
const CLASS: &str = "offsim";

impl Report {
    /// Renders the report in JUnit's XML, with a test for each finding. An incomplete check adds a
    /// test in error.
    #[expect(clippy::missing_panics_doc, reason = "writing to a string cannot fail")]
    pub fn to_junit(&self) -> String {
        let mut suite = TestSuite::new("offsim check");
        // GitLab shows only the first of the tests that have the same class and name.
        let mut uses = HashMap::<_, u32>::new();
        for finding in &self.findings {
            let mut case = self.case(finding);
            let count = uses.entry((case.classname.clone(), case.name.clone())).or_default();
            *count += 1;
            if *count > 1 {
                case.name = format!("{} ({count})", case.name.as_str()).into();
            }
            suite.add_test_case(case);
        }
        suite.add_test_cases(self.overall_case());
        for (process, coverage) in self.coverage() {
            suite.add_property((process.to_string(), coverage.describe()));
        }
        suite.set_system_out(self.caveats.remarks.join("\n"));
        let mut junit = quick_junit::Report::new("offsim");
        junit.add_test_suite(suite).to_string().expect("a string takes all that is written")
    }

    /// The test for the run as a whole. A complete run that has findings needs none.
    fn overall_case(&self) -> Option<TestCase> {
        let with_text = |mut status: TestCaseStatus, text: &str| {
            // Some services show only the message, and others only the description.
            status.set_message(text).set_description(text);
            status
        };
        let (name, status) = if !self.caveats.is_complete {
            let error = TestCaseStatus::non_success(NonSuccessKind::Error);
            ("the check is complete", with_text(error, &self.caveats.remarks.join("; ")))
        } else if !self.has_offloaded() {
            ("mappings", with_text(TestCaseStatus::skipped(), NO_OFFLOAD))
        } else if self.findings.is_empty() {
            ("mappings", TestCaseStatus::success())
        } else {
            return None;
        };
        let mut case = TestCase::new(name, status);
        case.set_classname(CLASS);
        Some(case)
    }

    /// A crash is a test in error, and any other error is a test that fails. A warning is a test that
    /// passes, with the finding as its output.
    fn case(&self, finding: &Finding) -> TestCase {
        let rendered = snippet::render(self, finding, &Renderer::plain());
        let variable = finding.variable.iter().map(|name| format!(" of {name}"));
        let line = finding.location.iter().map(|place| format!(" at line {}", place.line));
        let name = format!("{}{}", finding.kind, variable.chain(line).collect::<String>());
        let mut case = TestCase::new(name, TestCaseStatus::success());
        if finding.severity == Severity::Error {
            let is_crash = finding.kind == Kind::Crash;
            let kind = if is_crash { NonSuccessKind::Error } else { NonSuccessKind::Failure };
            case.status = TestCaseStatus::non_success(kind);
            case.status.set_type(finding.kind.name()).set_message(&finding.message);
            case.status.set_description(rendered);
        } else {
            case.set_system_out(rendered);
        }
        case.set_classname(finding.location.as_ref().map_or(CLASS, |place| &place.file));
        case
    }
}
