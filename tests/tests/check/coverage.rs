//! Which directives never ran, and the page that shows it beside the findings.

use offsim_tests::{Program, document, marked_line, offsim, run};
use serde_json::Value;

use crate::check;

const SOURCE: &str = "helpers/reached.c";

/// The line of each directive that never ran, and whether it is a region.
fn never_run(report: &Value) -> Vec<(usize, bool)> {
    let directives = report["directives"].as_array().unwrap();
    assert_eq!(directives.len(), 5, "{directives:?}");
    let missed = directives.iter().filter(|it| it["has_run"] == false);
    missed
        .map(|it| (it["location"]["line"].as_u64().unwrap() as usize, it["is_region"] == true))
        .collect()
}

#[test]
fn the_report_lists_the_directives_that_never_ran() {
    let expected = [(marked_line(SOURCE, "update"), false), (marked_line(SOURCE, "region"), true)];
    for program in [
        Program::build(SOURCE, &["-g", "-O0"]),
        Program::build(SOURCE, &["-g", "-O2", "--check"]),
        Program::build_with_gcc(SOURCE, &["-g", "-O2", "-fopenmp", "-fno-plt"]),
    ] {
        let checked = check(&[], &[&program.path]);
        assert_eq!(never_run(&checked.report), expected);
        let summary = "1 of 3 regions and 1 of 2 data directives never ran on a device";
        assert!(checked.outcome.stderr.contains(summary), "{}", checked.outcome.stderr);
    }
}

#[test]
fn a_directive_has_run_if_it_has_in_any_of_the_merged_reports() {
    let (program, folder) = (Program::build(SOURCE, &["-g"]), tempfile::tempdir().unwrap());
    for (file, arguments) in [("1.json", &[][..]), ("2.json", &["all"])] {
        run(offsim(["check", "--json", file, "--"])
            .arg(&program.path)
            .args(arguments)
            .current_dir(&folder));
    }
    let merged =
        run(offsim(["report", "--json", "-", "1.json", "2.json"]).current_dir(&folder)).success();
    assert_eq!(never_run(&serde_json::from_str(&merged.stdout).unwrap()), []);
    assert!(!merged.stderr.contains("never ran"), "{}", merged.stderr);
}

#[test]
fn the_page_has_the_source_and_the_history_and_markup_stays_text() {
    let (program, folder) =
        (Program::build(SOURCE, &["-g", "--check"]), tempfile::tempdir().unwrap());
    let page = folder.path().join("page.html");
    let checked = check(&["--html", page.to_str().unwrap()], &[&program.path]);
    let expected = [
        ("mapped", "mapped"),
        ("copied to the device", "mapped"),
        ("given to a kernel", "kernel"),
        ("written by the host", "store"),
        ("given to a kernel", "reader"),
    ];
    let history = checked.findings()[0]["history"].as_array().unwrap().iter();
    let history =
        history.map(|it| (it["message"].as_str().unwrap(), it["location"]["line"].clone()));
    assert_eq!(
        history.collect::<Vec<_>>(),
        expected.map(|(words, mark)| (words, marked_line(SOURCE, mark).into()))
    );

    let document = document(&page);
    assert!(
        document.contains("<title>offsim check: 1 error</title>") && !document.contains("<script")
    );
    assert!(
        document.contains("total = <mark>u</mark>[1] + sizeof \"&lt;/pre&gt;&lt;script&gt;"),
        "{document}"
    );
    for mark in ["store", "update"] {
        assert!(
            document.contains(&format!(">reached.c:{}</span>", marked_line(SOURCE, mark))),
            "{document}"
        );
    }
}
