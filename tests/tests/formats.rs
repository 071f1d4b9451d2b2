//! The files that earlier releases wrote still open whole, and their C symbols are still exported.
//!
//! `tests/formats/write` made each release's folder.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use offsim_tests::{Program, fixture, offsim, plain, run};
use serde_json::Value;

fn stored(name: &str) -> PathBuf {
    fixture("formats/0.1.0").join(name)
}

fn json(file: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

/// Runs `offsim report` on stored files. Returns its exit status and the JSON that it writes.
fn report(options: &[&str], names: &[&str]) -> (Option<i32>, Value) {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("output.json");
    let inputs = names.iter().copied().map(stored);
    let outcome = run(offsim(["report", "--json"]).arg(&output).args(options).args(inputs));
    assert!(output.exists(), "{outcome:?}");
    (outcome.status.code(), json(&output))
}

/// Asserts that `new` has every value of `old` in the same place. A release may add fields.
#[track_caller]
fn assert_keeps(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (name, old) in old {
                let place = format!("{place}.{name}");
                assert_keeps(old, new.get(name).unwrap_or_else(|| panic!("no {place}")), &place);
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            assert_eq!(new.len(), old.len(), "the length of {place}: {new:#?}");
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                assert_keeps(old, new, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

fn distinct_kinds(list: &Value) -> usize {
    let kinds = list.as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap());
    kinds.collect::<BTreeSet<_>>().len()
}

#[test]
fn a_report_with_every_kind_of_finding_opens_whole() {
    let (old, (status, new)) = (json(&stored("check.json")), report(&[], &["check.json"]));
    assert_eq!((status, distinct_kinds(&old["findings"])), (Some(66), 11));
    assert_keeps(&old, &new, "report");
}

#[test]
fn the_reports_of_two_ranks_merge() {
    let (status, merged) = report(&[], &["check.rank0.json", "check.rank1.json"]);
    let [first, second] = ["check.rank0.json", "check.rank1.json"]
        .map(|name| json(&stored(name))["findings"][0].take());
    let mut expected = first.clone();
    expected["count"] =
        (first["count"].as_u64().unwrap() + second["count"].as_u64().unwrap()).into();
    expected["processes"] = [&first, &second].map(|it| it["processes"][0].clone()).into();
    assert_eq!((status, &merged["is_complete"]), (Some(66), &true.into()));
    assert_keeps(&[expected].into(), &merged["findings"], "findings");
}

#[test]
fn a_profile_with_every_kind_of_waste_opens_whole() {
    // A report holds a profile against the budgets that it is given, and not the stored ones.
    let budgets = ["--max-transfer=1MiB", "--max-memory=1MiB", "--max-launches=3"];
    let (old, (status, new)) = (json(&stored("profile.json")), report(&budgets, &["profile.json"]));
    assert_eq!((status, distinct_kinds(&old["waste"])), (Some(67), 5));
    assert_keeps(&old, &new, "profile");
}

#[test]
fn a_recording_replays_with_the_same_output() {
    let printed = run(offsim(["replay"]).arg(stored("recording.offsim"))).success().stdout;
    assert!(printed.contains("recorded.c:19:1") && printed.contains("is the same"), "{printed}");
}

#[test]
fn suppressions_still_match_the_findings_that_they_were_written_for() {
    let old = json(&stored("check.json"));
    for finding in old["findings"].as_array().unwrap() {
        let source = finding["location"]["file"].as_str().unwrap();
        let program = Program::build(source, &["--check", "-g", "-w"]);
        let output = program.path.with_extension("json");
        let mut command = offsim(["check", "--suppressions"]);
        command.arg(stored("suppressions.toml")).arg("--json").arg(&output).arg(&program.path);
        let (outcome, new) = (run(&mut command), json(&output));
        let remaining = new["findings"].as_array().unwrap().len();
        assert_eq!((remaining, &new["suppressed"]), (0, &1.into()), "{}", outcome.stderr);
    }
}

#[test]
fn each_library_keeps_its_names_and_its_symbols() {
    let libdir = PathBuf::from(run(&mut offsim(["libdir"])).success().stdout.trim());
    let lines = |name: &str| std::fs::read_to_string(stored(name)).unwrap();
    for name in lines("libdir.txt").lines() {
        assert!(libdir.join(name).exists(), "{name} is gone");
    }
    for library in ["libomptarget.so", "liboffloadmic_host.so", "liboffloadmic_target.so"] {
        let mut nm = plain("nm");
        nm.args(["--dynamic", "--defined-only", "--just-symbols"]).arg(libdir.join(library));
        let (old, new) = (lines(&format!("{library}.txt")), run(&mut nm).success().stdout);
        let [old, new] = [&old, &new].map(|list| list.lines().collect::<BTreeSet<_>>());
        assert!(old.len() > 30 && old.is_subset(&new), "{library}: {:?}", old.difference(&new));
    }
}
