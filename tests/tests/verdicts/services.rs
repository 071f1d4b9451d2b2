//! Reports meet what CI services demand beyond the formats' own rules, and many of them merge.

use offsim_tests::fixture;
use serde_json::Value;

use crate::workspace::{FOUND, SOURCE, Workspace, each};

/// The file of each location and related location of each result.
fn files(sarif: &Value) -> Vec<String> {
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    let places = results.iter().flat_map(|result| {
        assert_eq!(result["locations"].as_array().unwrap().len(), 1, "{result:#}");
        ["locations", "relatedLocations"]
            .map(|list| each(&result[list], "physicalLocation"))
            .concat()
    });
    let mut files: Vec<String> =
        places.map(|it| it["artifactLocation"]["uri"].as_str().unwrap().into()).collect();
    files.dedup();
    files
}

#[test]
fn sarif_names_files_from_the_root_of_the_repository() {
    let here = Workspace::new();
    here.write("repository/.git/HEAD", "");
    here.write("repository/src/my app.c", &std::fs::read_to_string(fixture(SOURCE)).unwrap());
    here.shell("cd repository; mkdir build; offsim cc -g 'src/my app.c' -o build/app").success();
    here.shell("cd repository; offsim cc -s 'src/my app.c' -o build/stripped").success();
    let check = |folder: &str, program: &str| {
        let files = format!("--sarif ../../run.sarif --json ../../{folder}.json");
        here.expect(
            FOUND,
            &format!("cd repository/{folder}; offsim check {files} ../build/{program} overrun"),
        );
        here.json("run.sarif")
    };
    assert_eq!(files(&check("build", "stripped")), ["build/stripped"]);
    for folder in ["build", "src"] {
        assert_eq!(files(&check(folder, "app")), ["src/my%20app.c"], "from {folder}");
    }
    for reports in ["src.json", "build.json src.json"] {
        here.expect(FOUND, &format!("offsim report --sarif all.sarif {reports}"));
        let sarif = here.json("all.sarif");
        assert_eq!(files(&sarif), ["src/my%20app.c"], "{reports}");
        assert_eq!(each(&sarif["runs"][0]["results"], "ruleId"), ["out-of-bounds"]);
        let rule = &sarif["runs"][0]["tool"]["driver"]["rules"][0];
        let texts = ["shortDescription", "fullDescription", "help"].map(|name| &rule[name]["text"]);
        assert!(
            sarif["$schema"].is_string() && texts.iter().all(|text| text.is_string()),
            "{rule}"
        );
    }
}

#[test]
fn each_junit_test_has_a_class_and_a_name_of_its_own() {
    let here = Workspace::new();
    let stored = std::fs::read_to_string(fixture("formats/0.1.0/check.rank0.json")).unwrap();
    let mut report: Value = serde_json::from_str(&stored).unwrap();
    let placeless = |note: &str| {
        let mut finding = report["findings"][0].clone();
        (finding["location"], finding["notes"]) =
            (Value::Null, serde_json::json!([{"message": note}]));
        finding
    };
    report["findings"] = ["first", "second"].map(placeless).into();
    here.write("run.json", &report.to_string());
    for line in ["offsim report --junit - run.json", "offsim check --junit - true"] {
        let junit = here.shell(line).stdout;
        let mut cases: Vec<_> = junit.lines().filter(|line| line.contains("<testcase")).collect();
        assert!(
            !cases.is_empty() && cases.iter().all(|case| case.contains(" classname=\"")),
            "{junit}"
        );
        let count = cases.len();
        cases.dedup();
        assert_eq!(cases.len(), count, "{junit}");
    }
}

#[test]
fn the_reports_of_thousands_of_ranks_merge() {
    const RANKS: u32 = 4000;
    let here = Workspace::new();
    let stored = std::fs::read_to_string(fixture("formats/0.1.0/check.rank0.json")).unwrap();
    let mut report: Value = serde_json::from_str(&stored).unwrap();
    for rank in 0..RANKS {
        report["rank"] = serde_json::json!({"index": rank, "size": RANKS});
        report["processes"][0]["rank"] = rank.into();
        report["findings"][0]["processes"][0]["rank"] = rank.into();
        // Some editors on Windows put a byte order mark in front.
        here.write(&format!("run.rank{rank}.json"), &format!("\u{feff}{report}"));
    }
    here.expect(FOUND, "offsim report --json all.json run.rank*.json run.rank7.json");
    let (all, once) = (here.json("all.json"), report["findings"][0]["count"].as_u64().unwrap());
    assert_eq!(each(&all["findings"], "count"), [once * u64::from(RANKS)]);
    assert_eq!(each(&all["findings"][0]["processes"], "rank"), (0..RANKS).collect::<Vec<_>>());
    assert_eq!(all["is_complete"], true);
}
