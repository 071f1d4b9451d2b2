//! Missing waits, races, `--reorder` and the shape of regions, with clang and with GCC.

#![allow(clippy::unwrap_used)]

mod cases;
mod random_kernels;
mod random_tasks;
mod settings;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use offsim_tests::{Outcome, Program, is_full, offsim, run};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::Value;
use tempfile::TempDir;

const FOUND: i32 = 66;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Compiler {
    Clang,
    Gcc,
}

/// A program, and whatever keeps its file.
struct Built {
    path: PathBuf,
    _owner: (Option<Program>, Option<TempDir>),
}

/// What a check did.
struct Checked {
    outcome: Outcome,
    report: Value,
}

impl Compiler {
    fn name(self) -> &'static str {
        match self {
            Self::Clang => "clang",
            Self::Gcc => "gcc",
        }
    }

    fn build(self, source: &Path, flags: &[&str]) -> Built {
        let flags = [&["-g", "-w"], flags].concat();
        if self == Self::Clang {
            let program = Program::build(source, &flags);
            return Built { path: program.path.clone(), _owner: (Some(program), None) };
        }
        let folder = tempfile::tempdir().unwrap();
        let mut command = offsim([match source.extension().unwrap().to_str().unwrap() {
            "c" => "cc",
            "cpp" => "c++",
            _ => "fc",
        }]);
        command.args(flags).args(["-o", "program"]).arg(source).current_dir(&folder);
        run(command.env("OFFSIM_CC", "gcc").env("OFFSIM_CXX", "g++")).success();
        Built { path: folder.path().join("program"), _owner: (None, Some(folder)) }
    }

    fn build_text(self, text: &str, flags: &[&str]) -> Built {
        let source = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        std::fs::write(&source, text).unwrap();
        self.build(source.path(), flags)
    }
}

impl Built {
    fn run(&self, options: &[&str], arguments: &[&str]) -> Outcome {
        run(offsim(["run"]).args(options).arg("--").arg(&self.path).args(arguments))
    }

    fn check(&self, options: &[&str], arguments: &[&str]) -> Checked {
        let json = tempfile::NamedTempFile::new().unwrap();
        let mut command = offsim(["check", "--json"]);
        let outcome =
            run(command.arg(json.path()).args(options).arg("--").arg(&self.path).args(arguments));
        let report = serde_json::from_reader(json).unwrap_or_else(|_| panic!("{}", outcome.stderr));
        Checked { outcome, report }
    }
}

impl Checked {
    fn findings(&self) -> &[Value] {
        self.report["findings"].as_array().unwrap()
    }

    /// The lines of the findings of this kind, in order.
    fn lines_of(&self, kind: &str) -> BTreeSet<usize> {
        self.findings().iter().filter(|it| it["kind"] == kind).map(line_of).collect()
    }
}

fn line_of(finding: &Value) -> usize {
    serde_json::from_value(finding["location"]["line"].clone()).unwrap()
}

/// Random values that are the same on every run. They go into one program, since a build takes long.
fn generate<S: Strategy>(strategy: S) -> impl Iterator<Item = S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..if is_full() { 200 } else { 40 })
        .map(move |_| strategy.new_tree(&mut runner).unwrap().current())
}
