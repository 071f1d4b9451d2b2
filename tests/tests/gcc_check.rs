//! Each program in `tests/gcc/cases`, built by GCC with its bug and without, under `offsim check`.
//!
//! A program whose name starts with `acc-` uses OpenACC, and any other OpenMP. Its opening comments
//! are those that `check/cases.rs` explains, after `!` in Fortran.

#![allow(clippy::unwrap_used)]

use std::path::Path;

use offsim_tests::{Outcome, fixtures, header, is_full, offsim, run, test_each};
use serde_json::Value;

const FOUND: i32 = 66;

/// Builds `source` and checks it. The result has the report's findings too.
fn check(source: &Path, flags: &[&str]) -> (Outcome, Vec<Value>) {
    let folder = tempfile::tempdir().unwrap();
    let mut build = offsim([match source.extension().unwrap().to_str().unwrap() {
        "c" => "cc",
        "cpp" => "c++",
        _ => "fc",
    }]);
    if source.file_name().unwrap().to_str().unwrap().starts_with("acc-") {
        build.arg("-fopenacc");
    }
    build.args(flags).args(["-g", "-o", "case"]).arg(source).current_dir(&folder);
    let compiled = run(build.env("OFFSIM_CC", "gcc").env("OFFSIM_CXX", "g++")).success();
    assert_eq!(compiled.stderr, "", "{} {flags:?}", source.display());

    // A program takes other paths through the runtime when nothing watches it.
    if flags.contains(&"-DFIXED") {
        run(offsim(["run", "--", "./case"]).current_dir(&folder)).success();
    }
    let outcome =
        run(offsim(["check", "--json", "report.json", "--", "./case"]).current_dir(&folder));
    let report = std::fs::read(folder.path().join("report.json")).expect(&outcome.stderr);
    let report: Value = serde_json::from_slice(&report).unwrap();
    (outcome, report["findings"].as_array().unwrap().clone())
}

fn check_correct(source: &Path, flags: &[&str]) {
    let (outcome, findings) = check(source, &[flags, &["-DFIXED"]].concat());
    let context = format!("{} {flags:?}\n{}", source.display(), outcome.stderr);
    assert!(findings.is_empty(), "{context}");
    assert!(!outcome.stderr.contains("some kernels were not built"), "{context}");
    let printed = outcome.success().stdout.lines().collect::<Vec<_>>().join("|");
    assert_eq!(printed, header(source, "stdout").unwrap_or_default(), "{context}");
}

fn check_buggy(source: &Path, flags: &[&str], kind: &str, names: &str) {
    let (outcome, findings) = check(source, flags);
    let context = format!("{} {flags:?}\n{}", source.display(), outcome.stderr);
    let first = findings.first().expect(&context);
    assert_eq!(first["kind"], kind, "{context}");
    assert!(source.ends_with(first["location"]["file"].as_str().expect(&context)), "{context}");
    let text = std::fs::read_to_string(source).unwrap();
    let line = first["location"]["line"].as_u64().expect(&context) as usize;
    assert!(text.lines().nth(line - 1).unwrap().contains("<- here"), "{context}");
    let variable = first["variable"].as_str().unwrap_or_default();
    let mut words = variable.split(|it: char| !it.is_alphanumeric() && it != '_');
    assert!(names == "-" || words.any(|word| names.split('|').any(|it| it == word)), "{context}");
    let help = header(source, "help").unwrap_or_default();
    assert!(first["help"].to_string().contains(&help), "{context}");
    assert_eq!(outcome.status.code(), Some(FOUND), "{context}");
}

/// The short form builds each case at one level, and the next case at the other.
#[test]
fn an_instrumented_program_has_the_right_kind_variable_and_line() {
    const LEVELS: [&str; 2] = ["-O0", "-O2"];
    test_each(&fixtures("gcc/cases"), |index, source| {
        for level in if is_full() { &LEVELS[..] } else { &LEVELS[index % 2..][..1] } {
            check_correct(source, &["--check", level]);
            if let Some((kind, names)) = header(source, "expect").unwrap().split_once(' ') {
                check_buggy(source, &["--check", level], kind, names);
            }
        }
    });
}
