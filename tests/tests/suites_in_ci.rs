//! The recipes: one report for a whole suite under ctest, make and MPI, and a debugger on a kernel.

#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::process::Command;

use offsim_tests::{Outcome, Program, fixture, marked_line, offsim, plain, run};
use serde_json::{Value, json};

const HALO: &str = "helpers/halo-exchange.c";
/// Debian's `mpirun` may be either MPI's.
const MPIRUN: [&str; 3] = ["mpirun.mpich", "-n", "4"];

/// `program`, with `offsim` on its path.
fn beside_offsim(program: &str, folder: &Path) -> Command {
    let (ours, mut command) = (offsim(["--version"]), plain(program));
    let bin = Path::new(ours.get_program()).parent().unwrap().display();
    command.envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap())).current_dir(folder);
    command
}

fn shell(line: &str, folder: &Path) -> Outcome {
    run(beside_offsim("sh", folder).args(["-c", line]).env("PROJECT", fixture("project")))
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn all<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|it| &it[field]).collect()
}

/// Each of the project's programs has run `copies` times.
fn assert_suite_report(outcome: &Outcome, folder: &Path, copies: usize) {
    assert_eq!(outcome.status.code(), Some(66), "{}{}", outcome.stdout, outcome.stderr);
    let report = read(&folder.join("report.json"));
    assert_eq!(all(&report["processes"], "pid").len(), 3 * copies);
    assert_eq!(all(&report["findings"], "kind").len(), 2, "{report:#}");
    for (kind, program) in
        [("stale-device", "stale-device-missing-update"), ("leak", "leak-enter-without-exit")]
    {
        let finding =
            report["findings"].as_array().unwrap().iter().find(|it| it["kind"] == kind).unwrap();
        let programs = all(&finding["processes"], "program");
        assert_eq!(
            programs.iter().filter(|it| it.as_str().unwrap().ends_with(program)).count(),
            copies
        );
        assert!(
            outcome.stderr.contains(&format!("in `{program}` (process ")),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn ctest_gives_one_report_that_names_each_process() {
    let folder = tempfile::tempdir().unwrap();
    let build = r#"CC="offsim cc --check" cmake -S "$PROJECT" -B build -DCMAKE_BUILD_TYPE=Debug && cmake --build build -j2"#;
    shell(build, folder.path()).success();
    let outcome =
        shell("offsim check --json report.json -- ctest --test-dir build -j8", folder.path());
    assert_suite_report(&outcome, folder.path(), 3);
}

#[test]
fn make_gives_one_report_that_names_each_process() {
    let folder = tempfile::tempdir().unwrap();
    let line = r#"offsim check --json report.json -- make -k -j2 -f "$PROJECT/Makefile" check CC="offsim cc --check" CFLAGS=-g"#;
    assert_suite_report(&shell(line, folder.path()), folder.path(), 1);
}

/// Builds and tests the project that has a static library, with offsim's other commands on the path. Its race
/// must be found, and the build must print no warning.
fn assert_race_in_library(build: &str, test: &str) {
    let folder = tempfile::tempdir().unwrap();
    let lead = r#"export PATH="$(offsim bindir):$PATH" PROJECT="$PROJECT/library" CCACHE_DIR="$PWD/cache""#;
    assert_eq!(shell(&format!("{lead}; {build}"), folder.path()).success().stderr, "");
    let outcome = shell(&format!("offsim check --json report.json -- {test}"), folder.path());
    let report = read(&folder.path().join("report.json"));
    assert_eq!(all(&report["findings"], "kind"), ["race"], "{}", outcome.stderr);
}

#[test]
fn the_toolchain_file_builds_a_project_for_a_gpu_as_it_is() {
    for options in ["", "-DOFFSIM_OPENACC=ON -DWITH_OPENACC=ON"] {
        let configure = r#"cmake -S "$PROJECT" -B build --toolchain "$(offsim bindir)/offsim.cmake" -DOFFSIM_BUILD=races"#;
        assert_race_in_library(
            &format!("{configure} {options} && cmake --build build"),
            "ctest --test-dir build",
        );
    }
}

#[test]
fn meson_builds_with_the_compilers_of_one_word_and_through_ccache() {
    let setup = r#"export OFFSIM_BUILD=races CC="ccache offsim-cc"; meson setup build "$PROJECT""#;
    let build = "ninja -C build && ninja -C build clean && ninja -C build && ccache --print-stats | grep -q 'direct_cache_hit.2'";
    assert_race_in_library(&format!("{setup} && {build}"), "meson test --no-rebuild -C build");
}

#[test]
fn a_build_for_this_processor_links_in_silence() {
    assert_race_in_library(
        r#"OFFSIM_BUILD=" Races" offsim-cc -O2 -march=native "$PROJECT"/*.c -lcuda"#,
        "./a.out",
    );
}

#[test]
fn instrumented_objects_are_ordinary_ones_for_the_archiver() {
    let build = r#"export OFFSIM_BUILD=races; offsim cc -g -O2 -Werror -c "$PROJECT/sum.c" && readelf -h sum.o &&
        ar rc libsum.a sum.o && offsim cc -g "$PROJECT/main.c" -L. -lsum"#;
    assert_race_in_library(build, "./a.out");
}

#[test]
fn an_argument_that_clang_cannot_print_on_one_line_is_refused() {
    let refused = run(&mut offsim([
        "cc",
        "--check",
        "-c",
        "-DA=1\n2",
        "-xc",
        "/dev/null",
        "-o",
        "/dev/null",
    ]));
    assert!(
        refused.status.code() == Some(125) && refused.stderr.contains("line break"),
        "{}",
        refused.stderr
    );
}

#[test]
fn an_unknown_build_is_refused() {
    let refused = run(offsim(["cc", "-c", "none.c"]).env("OFFSIM_BUILD", "fast"));
    assert_eq!(refused.status.code(), Some(125));
    assert!(refused.stderr.contains("OFFSIM_BUILD is `fast`"), "{}", refused.stderr);
}

#[test]
fn the_completions_and_the_manual_page_know_the_options() {
    let folder = tempfile::tempdir().unwrap();
    let complete = r"offsim completions bash >script && bash -c '. ./script; COMP_WORDS=(offsim check --ju) COMP_CWORD=2
        _offsim offsim --ju check; echo $COMPREPLY'";
    assert_eq!(shell(complete, folder.path()).success().stdout, "--junit\n");
    let page = shell("offsim man pages && cat pages/offsim.1 pages/offsim-check.1", folder.path());
    assert!(page.success().stdout.contains(r"\-\-junit"));
}

#[test]
fn the_ranks_of_a_halo_exchange_are_reported_together_from_outside_or_inside_mpirun() {
    let flags = run(plain("pkgconf").args(["--cflags", "--libs", "mpich"])).success().stdout;
    let flags = flags
        .split_whitespace()
        .filter(|it| ["-I", "-L", "-lmpich"].iter().any(|start| it.starts_with(start)));
    let program = Program::build(HALO, &flags.chain(["--check", "-g"]).collect::<Vec<_>>());
    let (folder, mpirun) = (program.path.parent().unwrap(), MPIRUN.join(" "));
    let shell = |line: &str| {
        shell(&line.replace("mpirun", &mpirun).replace("APP", "./halo-exchange"), folder)
    };

    let correct = shell("offsim check -- mpirun APP").success();
    assert!(correct.stdout == "right\n" && correct.stderr.contains("no findings"), "{correct:?}");

    let outside = shell("offsim check --json outside.json -- mpirun APP forgetful");
    shell("mpirun offsim check APP forgetful");
    let inside =
        shell("offsim report --json inside.json --junit inside.xml offsim-check.rank*.json");
    for (outcome, file) in [(outside, "outside.json"), (inside, "inside.json")] {
        let report = read(&folder.join(file));
        assert_eq!(outcome.status.code(), Some(66), "{}", outcome.stderr);
        assert_eq!(all(&report["processes"], "rank"), [0, 1, 2, 3]);
        assert_eq!(all(&report["findings"], "kind"), ["stale-device"], "{report:#}");
        assert_eq!(report["findings"][0]["location"]["line"], marked_line(HALO, "read"));
        assert_eq!(all(&report["findings"][0]["processes"], "rank"), [1, 3]);
        assert!(outcome.stderr.contains("in rank 1 of `halo-exchange`, rank 3 of `halo-exchange`"));
    }
    assert_eq!(read(&folder.join("offsim-check.rank2.json"))["findings"], json!([]));

    // MPI's libraries come with the image, and set signal handlers of their own on the device.
    let wild = shell("offsim check --json wild.json -- mpirun APP wild");
    let finding = &read(&folder.join("wild.json"))["findings"][0];
    assert_eq!(finding["location"]["line"], marked_line(HALO, "wild"), "{wild:?}");
    assert_eq!(all(&finding["processes"], "rank"), [2]);

    let partial = shell("offsim report --junit - offsim-check.rank[02].json");
    assert!(partial.status.code() == Some(68) && partial.stdout.contains("<error"), "{partial:?}");

    shell("offsim profile --json outside.json -- mpirun APP").success();
    shell("mpirun offsim profile --json out/p.json --html out/p.html APP").success();
    shell("offsim report --max-launches 24 --json inside.json out/p.rank*.json").success();
    assert!(folder.join("out/p.rank3.html").exists());
    let partial = shell("offsim report --max-launches 24 out/p.rank[012].json");
    assert!(partial.status.code() == Some(68) && partial.stderr.contains("only a lower bound"));
    assert_eq!(shell("offsim report out/p.rank0.json").status.code(), Some(68));
    for profile in ["outside.json", "inside.json"].map(|file| read(&folder.join(file))) {
        assert_eq!(all(&profile["processes"], "rank"), [0, 1, 2, 3]);
        assert_eq!(all(&profile["processes"], "launches"), [6; 4]);
        // Each rank has a device of its own, so their memory does not add up.
        assert_eq!(profile["total"]["peak_memory"], 2 * 66 * 8);
        assert_eq!(profile["total"]["bytes_to_device"], 4 * (66 + 6 * 2) * 8);
    }
}

fn report(arguments: &str) -> Outcome {
    run(offsim(["report"]).args(arguments.split(' ')).current_dir(fixture("formats")))
}

#[test]
fn stored_reports_merge_and_a_missing_rank_is_named() {
    let merged =
        report("--json /dev/stdout check-1.rank3.json check-1.rank1.json check-1.rank1.json");
    assert_eq!(merged.status.code(), Some(66));
    assert!(merged.stderr.contains("there is no file for ranks 0, 2 of 4"), "{}", merged.stderr);
    let merged: Value = serde_json::from_str(&merged.stdout).unwrap();
    let count =
        |file| read(&fixture("formats").join(file))["findings"][0]["count"].as_u64().unwrap();
    assert_eq!(
        all(&merged["findings"], "count"),
        [count("check-1.rank1.json") + count("check-1.rank3.json")]
    );
    assert_eq!(all(&merged["findings"][0]["processes"], "rank"), [1, 3]);
}

#[test]
fn a_merge_takes_no_file_of_a_larger_job_for_a_rank_and_never_its_own_output() {
    let folder = tempfile::tempdir().unwrap();
    let line = "rank() { PMI_RANK=$1 PMI_SIZE=$2 offsim check true; }
                rank 0 3; rank 1 3; rank 2 3; rank 0 2; rank 1 2; offsim report --json all.json *.json";
    let stale = shell(line, folder.path());
    assert!(
        stale.status.code() == Some(68) && stale.stderr.contains("ranks 0, 1 of 3"),
        "{stale:?}"
    );
    assert_eq!(shell("offsim report all.json", folder.path()).status.code(), Some(68));
    let again = shell("offsim report --json ./all.json *.json", folder.path());
    assert!(again.status.code() == Some(125) && again.stderr.contains("--json writes it too"));
}

#[test]
fn a_stored_profile_is_read_whole_and_held_against_new_terms() {
    let again = report("--json /dev/stdout profile-1.json").success().stdout;
    assert_eq!(
        serde_json::from_str::<Value>(&again).unwrap(),
        read(&fixture("formats/profile-1.json"))
    );
    assert_eq!(report("--max-launches 3 profile-1.json").status.code(), Some(67));
}

#[test]
fn files_that_cannot_be_merged_are_refused_by_name() {
    for (arguments, words) in [
        ("absent.json", "cannot merge `absent.json`: No such file"),
        ("../project/Makefile", "it is not JSON"),
        (
            "check-1.rank1.json profile-1.json",
            "`profile-1.json`: it is not from `offsim check --json`",
        ),
        ("future.json", "it has version 2, and this offsim reads version 1"),
        ("--max-launches 1 check-1.rank1.json", "are for the files of `offsim profile`"),
        ("--sarif /dev/null profile-1.json", "are for the files of `offsim check`"),
    ] {
        let Outcome { status, stderr, .. } = report(arguments);
        assert!(status.code() == Some(125) && stderr.contains(words), "{stderr}");
    }
}

#[test]
fn a_debugger_stops_in_a_kernel() {
    const SOURCE: &str = "helpers/profiled.c";
    let program = Program::build(SOURCE, &["-g", "-O0"]);
    let stop = format!("break profiled.c:{}", marked_line(SOURCE, "kernel") + 1);
    let mut command = offsim(["run", "--unified", "--", "gdb", "-nx", "-batch", "-ex", &stop]);
    command.args(["-ex", "run", "-ex", "backtrace 2", "--args"]).arg(&program.path).arg("tidy");
    let shown = run(&mut command).success().stdout;
    assert!(
        shown.lines().any(|it| it.starts_with("#0") && it.contains("__omp_offloading_")),
        "{shown}"
    );
}
