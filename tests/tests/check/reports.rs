//! What a report says, in each format and whatever the program is like.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use offsim_tests::{Program, fixture, offsim, plain, run};
use serde_json::{Value, json};

use crate::{FOUND, check};

static BUGS: LazyLock<Program> =
    LazyLock::new(|| Program::build("helpers/bugs.c", &["--check", "-g", "-O1"]));
static PLAIN_BUGS: LazyLock<Program> =
    LazyLock::new(|| Program::build("helpers/bugs.c", &["-g", "-O1"]));

/// The schema of SARIF 2.1.0, from a crate that has it.
fn sarif_schema() -> PathBuf {
    let metadata =
        run(plain(env!("CARGO")).args(["metadata", "--locked", "--format-version=1"])).success();
    let metadata: Value = serde_json::from_str(&metadata.stdout).unwrap();
    let package =
        metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == "serde-sarif");
    Path::new(package.unwrap()["manifest_path"].as_str().unwrap()).with_file_name("src/schema.json")
}

/// Checks a program, and asserts that each format is valid. Returns the JUnit file's text too.
fn in_every_format(program: &Path, case: &str) -> (crate::Checked, String) {
    let folder = tempfile::tempdir().unwrap();
    let [sarif, junit] = ["new/report.sarif", "report.xml"]
        .map(|name| folder.path().join(name).display().to_string());
    let checked = check(&["--sarif", &sarif, "--junit", &junit], &[&program, &case]);
    run(plain("/usr/bin/python3")
        .args(["-W", "ignore", "-m", "jsonschema", "-i", &sarif])
        .arg(sarif_schema()))
    .success();
    let results: Value = serde_json::from_slice(&std::fs::read(&sarif).unwrap()).unwrap();
    assert_eq!(results["runs"][0]["results"].as_array().unwrap().len(), checked.findings().len());
    assert!(
        !checked.outcome.stderr.contains(|it: char| it.is_control() && it != '\n'),
        "{:?}",
        checked.outcome.stderr
    );
    run(plain("xmllint").args(["--noout", &junit])).success();
    (checked, std::fs::read_to_string(junit).unwrap())
}

#[test]
fn each_report_in_the_manual_is_that_of_its_program() {
    let (manual, folder) = (
        std::fs::read_to_string(fixture("../docs/checking/findings.md")).unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let examples: Vec<_> = manual.split("```c\n").skip(1).collect();
    for example in &examples {
        let (source, rest) = example.split_once("```").unwrap();
        let expected = rest.split_once("```text\n").unwrap().1.split_once("```").unwrap().0;
        std::fs::write(folder.path().join("app.c"), source).unwrap();
        run(offsim([
            "cc",
            "--check=races",
            "-g",
            "-w",
            "app.c",
            "-include",
            "stdlib.h",
            "-include",
            "omp.h",
        ])
        .current_dir(&folder))
        .success();
        let printed = run(offsim(["check", "--", "./a.out"]).current_dir(&folder)).stderr;
        assert_eq!(printed.split_once("\n\n").unwrap().0, expected.trim_end(), "{source}");
    }
    assert_eq!(examples.len(), offsim_domain::check::Kind::ALL.len());
}

#[test]
fn the_program_goes_on_and_a_repeated_finding_is_counted() {
    let (checked, junit) = in_every_format(&BUGS.path, "several");
    assert_eq!((checked.outcome.status.code(), &*checked.outcome.stdout), (Some(FOUND), "done\n"));
    assert_eq!(checked.kinds(), ["stale-device", "out-of-bounds", "leak"]);
    let first = &checked.findings()[0];
    assert_eq!((&first["element"], &first["count"]), (&json!("points[2].y"), &json!(5)));
    assert!(checked.outcome.stderr.ends_with("offsim: 2 errors, 1 warning\n"));
    assert!(junit.contains(r#"failures="2""#), "{junit}");
}

#[test]
fn findings_survive_a_kill_and_are_gathered_from_children() {
    let script = format!("'{0}' killed; '{0}' several; exit 3", BUGS.path.display());
    let checked = check(&[], &[&"sh", &"-c", &script]);
    assert_eq!(checked.kinds(), ["stale-device", "out-of-bounds", "leak"]);
    let processes = checked.findings().iter().map(|it| it["processes"].as_array().unwrap().len());
    assert!(processes.eq([2, 1, 1]), "{}", checked.outcome.stderr);
    assert_eq!(checked.outcome.status.code(), Some(FOUND));
}

#[test]
fn with_no_error_the_status_is_the_programs_own() {
    assert_eq!(check(&[], &[&BUGS.path, &"correct"]).outcome.status.code(), Some(7));
    let killed = check(&[], &[&"sh", &"-c", &"kill -TERM $$"]).outcome;
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&killed.status), Some(15));
}

#[test]
fn a_program_that_never_offloads_is_not_called_clean() {
    let (checked, junit) = in_every_format(Path::new("true"), "");
    assert_eq!(
        checked.outcome.success().stderr,
        "offsim: the program never offloaded, so nothing was checked\n"
    );
    assert!(checked.report["processes"] == json!([]) && junit.contains("<skipped"));
}

#[test]
fn a_stripped_binary_says_what_it_can() {
    let program = Program::build("helpers/bugs.c", &["-O1", "-s"]);
    let (checked, _) = in_every_format(&program.path, "several");
    assert_eq!(checked.kinds(), ["out-of-bounds", "leak"]);
    for words in ["in this target region, at line ", "build with -g", "offsim cc --check"] {
        assert!(checked.outcome.stderr.contains(words), "{}", checked.outcome.stderr);
    }
}

#[test]
fn a_hostile_name_and_a_missing_source_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("<b>\"a&b\" ]]> {0} \u{1b}[31m\u{7}é.c");
    std::fs::copy(fixture("helpers/bugs.c"), &source).unwrap();
    let program = Program::build(&source, &["--check", "-g"]);
    for _ in ["present", "missing"] {
        let (checked, junit) = in_every_format(&program.path, "several");
        assert_eq!(checked.findings()[0]["location"]["file"], source.to_str().unwrap());
        assert!(
            checked.outcome.stderr.contains(r#"<b>"a&b" ]]> {0} \u{1b}[31m"#)
                && !junit.contains("<b>")
        );
        _ = std::fs::remove_file(&source);
    }
}

#[test]
fn a_store_just_past_the_end_is_seen_in_a_plain_binary() {
    let checked = check(&[], &[&PLAIN_BUGS.path, &"just-past"]);
    assert_eq!(
        (checked.kinds(), &checked.findings()[0]["element"]),
        (vec!["out-of-bounds"], &json!("small[3]"))
    );
}

#[test]
fn guard_pages_give_way_to_canaries() {
    let checked = check(&[], &[&PLAIN_BUGS.path, &"crowd"]);
    assert_eq!(checked.kinds(), ["out-of-bounds"]);
    assert!(checked.outcome.stderr.contains("the rest had canaries"), "{}", checked.outcome.stderr);
}

#[test]
fn an_instrumented_program_links_to_a_library_that_is_not() {
    let library = Program::build("helpers/library.c", &["-shared", "-fPIC"]);
    let folder = library.path.parent().unwrap().display();
    let flags = [
        "--check",
        "-DLINKED",
        &format!("-L{folder}"),
        "-l:library",
        &format!("-Wl,-rpath,{folder}"),
    ];
    let checked = check(&[], &[&Program::build("helpers/uses-library.c", &flags).path]);
    assert!(checked.outcome.success().stderr.ends_with("offsim: no findings\n"));
}

#[test]
fn a_unified_device_says_that_its_kernels_are_unchecked() {
    let checked = check(&["--unified"], &[&BUGS.path, &"correct"]);
    assert!(
        checked.outcome.stderr.contains("only directives were checked"),
        "{}",
        checked.outcome.stderr
    );
}

#[test]
fn todays_findings_can_be_suppressed() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("known.toml").display().to_string();
    let writing = check(&["--write-suppressions", &file], &[&BUGS.path, &"several"]);
    assert_eq!(writing.outcome.status.code(), Some(FOUND));
    for file in [&file, fixture("formats/suppressions-1.toml").to_str().unwrap()] {
        let known = check(&["--suppressions", file], &[&BUGS.path, &"several"]);
        assert_eq!((known.kinds().len(), &known.report["suppressed"]), (0, &json!(3)));
        assert!(known.outcome.success().stderr.ends_with("no findings (3 suppressed)\n"));
    }
    let new = check(&["--suppressions", &file], &[&BUGS.path, &"just-past"]);
    assert_eq!(new.kinds(), ["out-of-bounds"]);
    assert!(new.outcome.stderr.contains("3 of the 3 suppressions matched nothing"));
}

#[test]
fn a_mistake_in_a_suppression_file_is_reported_with_its_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (text, line, words) in [
        ("\u{feff}[[suppress]]\r\nkind = \"leek\"\r\n", 2, "expected one of `host-access`"),
        ("[[suppress]]\nkind = \"leak\"\nvarible = \"a\"", 3, "unknown field `varible`"),
        ("[[suppress]]\nfile = app.c", 2, "quoted"),
        ("\n[[suppress]]\nreason = \"all\"", 2, "would hide every finding"),
        ("version = 2", 1, "version 1 only"),
    ] {
        std::fs::write(&file, text).unwrap();
        let outcome =
            run(offsim(["check", "--suppressions"]).arg(file.path()).args(["--", "echo", "ran"]));
        assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(125), ""));
        assert!(
            outcome.stderr.contains(&format!("line {line},")) && outcome.stderr.contains(words),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn a_report_that_cannot_be_written_stops_the_run_before_it_starts() {
    let outcome =
        run(&mut offsim(["check", "--json", "/dev/null/report.json", "--", "echo", "ran"]));
    assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(125), ""));
    assert!(outcome.stderr.contains("cannot write `/dev/null/report.json`"));
}
