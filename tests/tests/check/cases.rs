//! Each program in `tests/cases`, with its bug and without.
//!
//! Its first line is `// expect: clean` or `// expect: KIND VARIABLE`, in which `-` is any name and
//! `a|b` either of two. `// <- here` marks the line of the finding, and `-DFIXED` removes the bug.
//! Further lines `// message: …`, `// help: …` and `// note: …` give words that the finding must have.

use std::path::{Path, PathBuf};

use offsim_tests::{Program, header, sample, test_each};

use crate::{FOUND, check, is_full};

/// Asserts that the program is clean under the check, and that it gives the right answer.
pub(crate) fn check_correct(source: &Path, flags: &[&str]) {
    let program = Program::build(source, &[&["-g", "-w"], flags].concat());
    let checked = check(&[], &[&program.path]);
    assert_eq!(
        checked.kinds(),
        [""; 0],
        "{} {flags:?}\n{}",
        source.display(),
        checked.outcome.stderr
    );
    assert!(
        !checked.outcome.stderr.contains("some kernels were not built"),
        "{}",
        source.display()
    );
    let printed = checked.outcome.success().stdout.lines().collect::<Vec<_>>().join("|");
    assert_eq!(printed, header(source, "stdout").unwrap_or_default());
}

fn check_buggy(source: &Path, flags: &[&str], kind: &str, names: &str) {
    let checked = check(&[], &[&Program::build(source, &[&["-g", "-w"], flags].concat()).path]);
    let context = format!("{} {flags:?}\n{}", source.display(), checked.outcome.stderr);
    let first = checked.findings().first().expect(&context);
    let text = std::fs::read_to_string(source).unwrap();
    let line = first["location"]["line"].as_u64().expect(&context) as usize;
    assert_eq!(first["kind"], kind, "{context}");
    assert!(text.lines().nth(line - 1).unwrap().contains("<- here"), "{context}");
    for (key, field) in [("message", "message"), ("help", "help"), ("note", "notes")] {
        let words = header(source, key).unwrap_or_default();
        assert!(first[field].to_string().contains(&words), "{context}");
    }
    assert!(source.ends_with(first["location"]["file"].as_str().unwrap()), "{context}");
    let variable = first["variable"].as_str().unwrap_or_default().trim_start_matches("this->");
    let is_named = |name| {
        variable
            .strip_prefix(name)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '.']))
    };
    assert!(names == "-" || names.split('|').any(is_named), "{context}");
    assert_eq!(
        checked.outcome.status.code(),
        Some(if kind == "leak" { 0 } else { FOUND }),
        "{context}"
    );
}

/// The short form builds each case at one level, and the next case at the other.
fn sweep(sources: &[PathBuf], instrumented: &[&str]) {
    test_each(sources, |index, source| {
        let levels = if is_full() {
            &["-O0", "-O2"][..]
        } else {
            &["-O0", "-O2"][(index + instrumented.len()) % 2..][..1]
        };
        for level in levels {
            let flags = [&[*level], instrumented].concat();
            check_correct(source, &[&flags[..], &["-DFIXED"]].concat());
            let is_visible = !instrumented.is_empty() || header(source, "needs").is_none();
            if let Some((kind, names)) =
                header(source, "expect").unwrap().split_once(' ').filter(|_| is_visible)
            {
                check_buggy(source, &flags, kind, names);
            }
        }
    });
}

#[test]
fn a_plain_binary_has_the_right_kind_variable_and_line() {
    sweep(&sample("cases", 3), &[]);
}

#[test]
fn an_instrumented_one_has_them_for_every_kind() {
    sweep(&sample("cases", 2), &["--check"]);
}

#[test]
fn the_programs_that_test_each_feature_have_no_error() {
    // A full run tests the optimised runtime, which is fast enough for every program.
    let is_affordable = |source: &PathBuf| is_full() || header(source, "slow").is_none();
    for source in sample("programs", 4).into_iter().filter(is_affordable) {
        let program =
            Program::build(&source, &["--check", "-g", "-w", "-O1", "-fopenmp-extensions"]);
        let checked = check(&[], &[&program.path]);
        let allowed = header(&source, "reads on purpose").unwrap_or_default();
        let is_allowed = |kind: &&str| *kind == "leak" || allowed.split(' ').any(|it| it == *kind);
        assert!(
            checked.kinds().iter().all(is_allowed),
            "{}\n{}",
            source.display(),
            checked.outcome.stderr
        );
    }
}
