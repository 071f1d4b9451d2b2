//! Whole OpenMP programs on the simulated device.

#![allow(clippy::unwrap_used)]

use std::path::{Path, PathBuf};

use offsim_tests::{Outcome, Program, fixture, fixtures, header, plain, run, sample, test_each};

fn build_and_run(source: &Path, flags: &[&str]) -> Outcome {
    println!("{} {flags:?}", source.display());
    run(&mut Program::build(source, &[&["-g", "-w", "-fopenmp-extensions"], flags].concat())
        .under(&[]))
}

fn check_correct(sources: &[PathBuf], level: &str) {
    test_each(sources, |_, source| {
        let outcome = build_and_run(source, &[level, "-DFIXED"]).success();
        assert_eq!(outcome.stderr, "");
        let printed = outcome.stdout.lines().collect::<Vec<_>>().join("|");
        assert_eq!(printed, header(source, "stdout").unwrap_or_default());
    });
}

#[test]
fn each_feature_works_unoptimised() {
    check_correct(&sample("programs", 3), "-O0");
}

#[test]
fn each_feature_works_optimised() {
    check_correct(&fixtures("programs"), "-O2");
}

#[test]
fn each_mapping_case_runs_once_its_bug_is_fixed() {
    check_correct(&sample("cases", 4), "-O1");
}

#[test]
fn a_side_that_touches_the_other_is_stopped() {
    let mut stopped = 0;
    for source in fixtures("cases") {
        let name = source.file_name().unwrap().to_str().unwrap();
        let words: &[&str] = match header(&source, "expect").unwrap().split(' ').next().unwrap() {
            "host-access" => &["the kernel ", " host address 0x", "in the target region at ", name],
            "device-access" => &["the host read device address 0x", "outside any target region"],
            _ => continue,
        };
        if header(&source, "without check").is_some() {
            continue;
        }
        for level in ["-O0", "-O2"] {
            build_and_run(&source, &[level]).stopped_with(words);
        }
        stopped += 1;
    }
    assert_eq!(stopped, 9);
}

#[test]
fn a_shared_library_offloads_whether_it_is_linked_or_opened() {
    let library = Program::build("helpers/library.c", &["-shared", "-fPIC"]);
    let opener = Program::build("helpers/uses-library.c", &["-Wl,--as-needed"]);
    run(opener.under(&[]).arg(&library.path)).success();

    // The image needs the library too, and has no `$ORIGIN` to find it by.
    let folder = format!("-L{}", library.path.parent().unwrap().display());
    let mut linked = Program::build(
        "helpers/uses-library.c",
        &["-DLINKED", &folder, "-l:library", "-Wl,-rpath,$ORIGIN"],
    );
    let beside = library.path.with_file_name("linked");
    // A copy could not be run while a child that another test starts holds it open for writing.
    std::fs::hard_link(&linked.path, &beside).unwrap();
    linked.path = beside;
    run(&mut linked.under(&[])).success();
}

#[test]
fn a_warm_offload_uses_neither_the_heap_nor_the_kernel() {
    let folder = tempfile::tempdir().unwrap();
    let counter = folder.path().join("count-heap.so");
    run(plain("cc")
        .args(["-shared", "-fPIC", "-o"])
        .arg(&counter)
        .arg(fixture("helpers/count-heap.c")))
    .success();
    let program = Program::build("helpers/small-offloads.c", &["-O2"]);

    // A side that loses its core makes the other sleep, so futexes are for the benchmark to count.
    let calls_other_than_futex = |rounds: u32| {
        let (log, mut command) =
            (folder.path().join("calls"), offsim_tests::offsim(["run", "--", "strace"]));
        command
            .args(["-f", "-qq", "-e", "trace=!futex,sched_yield", "-e", "signal=none", "-o"])
            .arg(&log);
        run(command.arg(&program.path).arg(rounds.to_string()).env("LD_PRELOAD", &counter))
            .success();
        std::fs::read_to_string(log)
            .unwrap()
            .lines()
            .filter(|line| !line.contains(" resumed>"))
            .count()
    };
    let (few, many) = (calls_other_than_futex(0), calls_other_than_futex(2000));
    assert!(few > 100 && many < few + 20, "{few} calls grew to {many}");
}
