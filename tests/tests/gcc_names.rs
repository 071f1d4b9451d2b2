//! The names, lines and words that `offsim check` and `offsim profile` have for what GCC builds.
//!
//! Each `says: …` in a program under `gcc/names` gives words that its findings must have, and
//! `<- here` marks the lines that those may be at.

#![allow(clippy::unwrap_used)]

use std::path::{Path, PathBuf};

use offsim_tests::{fixture, fixtures, offsim, plain, run, test_each};
use serde_json::Value;
use tempfile::TempDir;

/// A program that GCC has built, by itself unless the first flag is `--check`.
struct Built {
    source: String,
    path: PathBuf,
    folder: TempDir,
}

impl Built {
    fn new(source: &Path, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (compiler, subcommand) = match source.extension().unwrap().to_str() {
            Some("c") => ("gcc", "cc"),
            Some("cpp") => ("g++", "c++"),
            _ => ("gfortran", "fc"),
        };
        let is_openacc = source.file_name().unwrap().to_string_lossy().starts_with("acc-");
        let mut command = match flags {
            ["--check", ..] => offsim([subcommand]),
            _ => plain(compiler),
        };
        command.env("OFFSIM_CC", "gcc").env("OFFSIM_CXX", "g++");
        command.arg(if is_openacc { "-fopenacc" } else { "-fopenmp" }).args(flags).arg(source);
        run(command.args(["-w", "-o", "app"]).current_dir(&folder)).success();
        let source = std::fs::read_to_string(source).unwrap();
        Self { source, path: folder.path().join("app"), folder }
    }

    /// The JSON report of a run under `subcommand`.
    fn report(&self, subcommand: &str) -> Value {
        let mut command = offsim([subcommand, "--json", "report", "--"]);
        let outcome = run(command.arg(&self.path).current_dir(&self.folder));
        let report = std::fs::read(self.folder.path().join("report")).expect(&outcome.stderr);
        serde_json::from_slice(&report).unwrap()
    }

    fn is_marked(&self, location: &Value) -> bool {
        let line =
            location["line"].as_u64().and_then(|it| self.source.lines().nth(it as usize - 1));
        line.is_some_and(|line| line.ends_with("<- here"))
    }
}

fn list(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

fn words(finding: &Value) -> String {
    let text = |field: &str| finding[field].as_str().unwrap_or_default();
    format!("{}: {}; {} {}\n", text("kind"), text("message"), text("help"), finding["notes"])
}

fn assert_names(folder: &str, flags: &[&str]) {
    test_each(&fixtures(&format!("gcc/names/{folder}")), |_, source| {
        let program = Built::new(source, flags);
        let report = program.report("check");
        let said: String = list(&report["findings"]).iter().map(words).collect();
        for (_, wanted) in program.source.lines().filter_map(|line| line.split_once(" says: ")) {
            assert!(said.contains(wanted), "{} lacks {wanted}:\n{said}", source.display());
        }
        for finding in list(&report["findings"]) {
            assert!(program.is_marked(&finding["location"]), "{finding}");
        }
    });
}

#[test]
fn findings_have_the_users_names_lines_and_words() {
    assert_names("findings", &["-g", "-O0"]);
}

#[test]
fn the_optimiser_does_not_take_those_away() {
    assert_names("findings", &["-g", "-O2"]);
}

#[test]
fn nor_does_instrumentation() {
    assert_names("findings", &["--check", "-g", "-O2"]);
    assert_names("instrumented", &["--check", "-g", "-O2"]);
}

#[test]
#[ignore = "builds every program several more times"]
fn other_forms_of_debug_information_do_as_well() {
    assert_names("findings", &["-gdwarf-4", "-O1"]);
    assert_names("findings", &["-g", "-gz", "-O3", "-no-pie"]);
    assert_names("findings", &["-g3", "-Og"]);
    assert_names("instrumented", &["--check", "-g", "-O0"]);
}

#[test]
fn a_program_without_debug_information_still_has_its_finding() {
    let program = Built::new(&fixture("gcc/names/findings/acc-component.F90"), &["-O2", "-s"]);
    let said = words(&program.report("check")["findings"][0]);
    assert!(said.starts_with("host-access") && said.contains("build with -g"), "{said}");
}

#[test]
fn damaged_debug_information_costs_only_names() {
    let program = Built::new(&fixture("gcc/names/findings/acc-component.F90"), &["-g", "-O2"]);
    let objcopy = |option: &str| {
        let mut command = plain("objcopy");
        run(command.args([option, ".debug_info=info", "app"]).current_dir(&program.folder))
            .success();
    };
    objcopy("--dump-section");
    let info = program.folder.path().join("info");
    let sound = std::fs::read(&info).unwrap();
    for seed in 1..=6 {
        let mut damaged = sound.clone();
        // The unit's header is spared, or nothing after it would be read.
        for byte in damaged.iter_mut().skip(40 + 7 * seed).step_by(29 * seed) {
            *byte = byte.wrapping_mul(31).wrapping_add(seed as u8);
        }
        std::fs::write(&info, damaged).unwrap();
        objcopy("--update-section");
        assert_eq!(program.report("check")["findings"][0]["kind"], "host-access", "seed {seed}");
    }
}

#[test]
fn a_profile_has_lines_and_variables() {
    let program = Built::new(&fixture("gcc/names/profile/acc-loop.F90"), &["-g", "-O2"]);
    let report = program.report("profile");
    let [row] = list(&report["rows"]) else { panic!("{report}") };
    assert!(program.is_marked(&row["location"]) && row["directive"] == "compute", "{row}");
    let waste = list(&report["waste"]);
    let sent_again =
        waste.iter().find(|it| it["variable"] == "weights" && it["kind"] == "sent-again");
    assert!(sent_again.unwrap()["help"].as_str().unwrap().contains("`data copyin(…)`"));
    // The columns are one clause's, so they share a name.
    let is_plain = |it: &Value| matches!(it["variable"].as_str(), Some("weights" | "field"));
    assert!(waste.iter().all(is_plain), "{report}");
}
