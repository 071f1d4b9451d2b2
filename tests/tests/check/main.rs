//! `offsim check`, on programs with and without mapping bugs.

#![allow(clippy::unwrap_used)]

mod cases;
mod coverage;
mod generated;
mod help;
mod reports;
mod setups;

use std::ffi::OsStr;

use offsim_tests::{Outcome, offsim, run};
use serde_json::Value;

const FOUND: i32 = 66;

/// What a check did.
struct Checked {
    outcome: Outcome,
    report: Value,
}

impl Checked {
    fn findings(&self) -> &[Value] {
        self.report["findings"].as_array().unwrap()
    }

    fn kinds(&self) -> Vec<&str> {
        self.findings().iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
    }
}

/// `offsim check --json FILE OPTIONS -- COMMAND`.
fn check(options: &[&str], command: &[&dyn AsRef<OsStr>]) -> Checked {
    let json = tempfile::NamedTempFile::new().unwrap();
    let outcome =
        run(offsim(["check", "--json"]).arg(json.path()).args(options).arg("--").args(command));
    let report = serde_json::from_reader(json).unwrap_or_else(|_| panic!("{}", outcome.stderr));
    Checked { outcome, report }
}

/// How many cases a sweep has. `tests/run --full` asks for more.
fn is_full() -> bool {
    std::env::var_os("PROPTEST_CASES").is_some()
}
