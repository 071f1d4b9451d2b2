//! OpenMP programs on the backends other than the simulator: the one in `tests/backend`, which is
//! linked into a library of its own, and COI on GCC's emulator.

#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::sync::LazyLock;

use offsim_tests::{
    Program, eventually, finish, fixture, header, members_of, offsim, plain, run, sample,
    socket_libdir, start,
};
use rustix::process::Pid;

/// The programs that need more than a backend must provide.
const ONLY_ON_THE_SIMULATOR: [&str; 6] = [
    // These need memory that the host and the device share.
    "allocators.c",
    "unified-shared-memory.cpp",
    // These must not notice the backend's descriptors, child processes or threads.
    "closed-streams.c",
    "invisible-device.c",
    "main-thread-exits.c",
    // This makes 25,000 buffers, each of which takes one of the emulator's descriptors.
    "mappers.c",
];

/// The emulator stops its devices before the program's own destructors have run, and prints an
/// error once a forked child has removed its pipes.
const NOT_ON_COI: [&str; 2] = ["lifetimes.cpp", "clean-fork-and-pipe.c"];

static EMULATOR: LazyLock<String> = LazyLock::new(|| {
    // The script may have to build the emulator, which takes longer than `run` allows.
    let built = plain(fixture("reference")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    format!("{}/lib", str::from_utf8(&built.stdout).unwrap().trim())
});

/// `offsim SUBCOMMAND OPTIONS -- PROGRAM`, on the socket backend.
fn on_socket(subcommand: &str, options: &[&str], program: &Program) -> Command {
    let mut command = offsim([subcommand, "--backend", "socket", "--runtime-dir"]);
    command.arg(socket_libdir()).args(options).arg("--").arg(&program.path);
    command
}

fn on_coi(program: &Program) -> Command {
    let mut command = program.under(&["--backend", "coi"]);
    command.env("LD_LIBRARY_PATH", &*EMULATOR).env("OFFLOAD_EMUL_NUM", "4");
    command
}

fn check_correct(folder: &str, step: usize) {
    for source in sample(folder, step) {
        let is_in = |names: &[&str]| names.iter().any(|name| source.ends_with(name));
        if is_in(&ONLY_ON_THE_SIMULATOR) {
            continue;
        }
        let program = Program::build(&source, &["-g", "-w", "-fopenmp-extensions", "-DFIXED"]);
        let on_coi = (!is_in(&NOT_ON_COI)).then(|| on_coi(&program));
        for mut command in [on_socket("run", &[], &program)].into_iter().chain(on_coi) {
            println!("{command:?}");
            let outcome = run(&mut command).success();
            assert_eq!(outcome.stderr, "");
            let printed = outcome.stdout.lines().collect::<Vec<_>>().join("|");
            assert_eq!(printed, header(&source, "stdout").unwrap_or_default());
        }
    }
}

#[test]
fn each_feature_works() {
    check_correct("programs", 3);
}

#[test]
fn each_mapping_case_runs_once_its_bug_is_fixed() {
    check_correct("cases", 6);
}

#[test]
fn a_kernel_cannot_reach_the_hosts_memory() {
    let program = Program::build("cases/host-access-heap-pointer.c", &["-g"]);
    for mut command in [on_socket("run", &[], &program), on_coi(&program)] {
        run(&mut command).stopped_with(&["segmentation fault", "host-access-heap-pointer.c"]);
    }
}

#[test]
fn what_only_the_simulator_can_do_is_refused() {
    let program = Program::build("cases/clean-odd-sizes.c", &[]);
    let refusals: [(&[&str], &str); 2] = [
        (&["--unified"], "OFFSIM_UNIFIED: only the simulator has unified devices"),
        (&["--lose-device=1"], "OFFSIM_LOSE_DEVICE: only the simulator can inject faults"),
    ];
    for (options, words) in refusals {
        run(&mut on_socket("run", options, &program)).stopped_with(&[words, "`socket`"]);
    }
    run(&mut program.under(&["--backend=socket"]))
        .stopped_with(&["`socket` is not a backend of this build, which has: sim, coi"]);
    let outcome = run(program.under(&[]).env("OFFSIM_RUNTIME_DIR", fixture("cases")));
    assert_eq!(outcome.status.code(), Some(125));
    assert!(outcome.stderr.contains("cases` has none of libomptarget.so"), "{}", outcome.stderr);
}

#[test]
fn a_busy_device_exits_when_its_host_is_killed() {
    let program = Program::build("helpers/where.c", &[]);
    let mut host = start(on_socket("run", &[], &program).arg("for ever"));
    let mut line = String::new();
    BufReader::new(host.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    host.kill().unwrap();
    host.wait().unwrap();
    assert_eq!(line, "apart, 4 devices\n");
    eventually("the device exits", || members_of(Pid::from_child(&host)).is_empty());
}

/// Comments and blank lines count, and so do the lines that rustfmt's default style adds to ours.
#[test]
fn the_whole_socket_backend_has_under_150_lines() {
    let lines = fixture("backend/src").read_dir().unwrap().map(|file| {
        let mut rustfmt = plain("rustfmt");
        rustfmt.args(["--edition=2024", "--config=use_small_heuristics=Default"]);
        let source = std::fs::read_to_string(file.unwrap().path()).unwrap();
        finish(start(&mut rustfmt), &source).success().stdout.lines().count()
    });
    let lines: usize = lines.sum();
    assert!((1..150).contains(&lines), "it has {lines} lines");
}
