//! The parts of LLVM's interface that no construct reaches, and placement, libraries and tools.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::process::Command;

use offsim_tests::{Program, llvm_libdir, offsim, plain, run};

fn exports(folder: &str) -> BTreeSet<String> {
    let library = format!("{}/libomptarget.so.19.1", folder.trim());
    let symbols = run(plain("nm").args(["-D", "--defined-only", &library])).success().stdout;
    let functions = symbols.lines().filter_map(|line| line.split_once(" T "));
    functions.map(|(_, name)| name.split('@').next().unwrap().to_owned()).collect()
}

#[test]
fn every_export_of_llvm_is_there() {
    let (theirs, ours) = (exports(&llvm_libdir()), exports(&run(&mut offsim(["libdir"])).stdout));
    assert!(theirs.len() > 70 && theirs.is_subset(&ours), "{:?}", theirs.difference(&ours));
}

#[test]
fn hand_written_calls_work_or_are_refused() {
    let program = Program::build("helpers/abi.c", &["-w"]);
    let call = |way| run(program.under(&[]).arg(way));
    call("versions").success();
    call("nowait").success();
    assert_eq!(call("all-devices").success().stdout.matches(": 0 mappings").count(), 4);
    let warnings = call("bad-locks").success().stderr;
    assert!(warnings.contains("overlaps the locked range") && warnings.contains("is not locked"));
    call("freed-shared").stopped_with(&["the host wrote to device address"]);
    assert!(call("reverse-offload").success().stdout.contains("runs in: the host's process"));
    call("no-handle").stopped_with(&["was given no handle"]);
    call("version-4").stopped_with(&["unknown version 4", "a clang from 16 to 23"]);
    call("entry-version").stopped_with(&["unknown version 2", "a clang from 16 to 23"]);
    call("mixed-requires").stopped_with(&["requires unified_shared_memory, and another does not"]);
    call("late-requires").stopped_with(&["after the device had started", "--unified"]);
    run(program.under(&["--unified"]).arg("late-requires")).success();

    let with = |name, value| {
        run(program.under(&[]).arg("nowait").env(format!("OMPTARGET_QUERY_COUNT_{name}"), value))
    };
    assert_eq!(with("THRESHOLD", " 0 ").success().stderr, "");
    assert_eq!(with("MAX", "0").success().stderr, "");
    assert!(with("BACKOFF_FACTOR", "0,5").success().stderr.contains("`0,5` is not a number"));
}

#[test]
fn a_nowait_kernel_may_wait_for_the_host() {
    let program = Program::build("helpers/nowait.c", &["-g", "-O2"]);
    let call = |way| run(program.under(&[]).arg(way));
    for way in ["copies", "chain", "in-team", "host-task"] {
        assert_eq!(call(way).success().stderr, "");
    }
    call("crash").stopped_with(&["in the target region at ", "nowait.c"]);
    run(program.under(&[]).arg("cancelled").env("OMP_CANCELLATION", "true")).success();

    let library = Program::build("helpers/host-task.c", &["-DKERNEL", "-shared", "-fPIC"]);
    run(&mut Program::build("helpers/host-task.c", &[library.path.to_str().unwrap()]).under(&[]))
        .success();
}

#[test]
fn only_a_loop_that_cannot_tell_loses_its_team() {
    let program = Program::build("helpers/short-loops.c", &["-O2"]);
    let alone = |command: &mut Command| run(command).success().stdout;
    let has_one_core = std::thread::available_parallelism().unwrap().get() == 1;
    let expected = if has_one_core { "plain reduction asking shaped " } else { "plain " };
    assert_eq!(alone(program.under(&[]).env_remove("OMP_NUM_THREADS")), expected);
    assert_eq!(alone(&mut program.under(&["--threads", "2"])), "");
}

#[test]
fn random_maps_do_what_they_do_on_llvm() {
    let program = Program::build("helpers/random-maps.c", &["-O1", "-fopenmp-extensions"]);
    let seeds =
        std::env::var("PROPTEST_CASES").map_or(20, |cases| cases.parse::<u32>().unwrap() / 20);
    let libdir = llvm_libdir();
    for seed in (0..seeds).map(|seed| seed.to_string()) {
        let trace = |command: &mut Command| run(command.arg(&seed)).success().stdout;
        let theirs = trace(plain(&program.path).env("LD_LIBRARY_PATH", &libdir));
        let ours = trace(&mut program.under(&[]));
        assert!(theirs.lines().count() >= 400 && theirs.contains('/'));
        for (step, (theirs, ours)) in theirs.lines().zip(ours.lines()).enumerate() {
            assert_eq!(ours, theirs, "seed {seed}, step {step}");
        }
        assert_eq!(ours.len(), theirs.len());
    }
}

#[test]
fn a_device_is_unified_if_the_program_or_the_user_asks() {
    const UNIFIED: &str = "in the host, 4 devices\n";
    let requiring = Program::build("helpers/where.c", &["-DUNIFIED"]);
    assert_eq!(run(&mut requiring.under(&[])).success().stdout, UNIFIED);
    let program = Program::build("helpers/where.c", &[]);
    let with = |value| run(program.under(&[]).env("OFFSIM_UNIFIED", value));
    assert_eq!(run(&mut program.under(&["--unified"])).success().stdout, UNIFIED);
    assert_eq!(with(" Yes ").stdout, UNIFIED);
    assert_eq!(with("off").stdout, "apart, 4 devices\n");
    assert!(with("maybe").stderr.contains("OFFSIM_UNIFIED: `maybe` is none of 1, true"));
}

#[test]
fn the_default_device_is_the_one_that_the_variable_names() {
    let program = Program::build("helpers/where.c", &[]);
    let mut command = program.under(&[]);
    command.env("OMP_DEFAULT_DEVICE", "3").env("LIBOMPTARGET_INFO", "16");
    assert!(run(&mut command).success().stderr.starts_with("offsim: info: device 3: launching"));
}

#[test]
fn unified_devices_keep_copies_but_reach_host_memory() {
    for source in [
        "cases/host-access-heap-pointer.c",
        "programs/reference-counts.c",
        "programs/main-thread-exits.c",
        "programs/exit-while-running.c",
        "programs/allocators.c",
    ] {
        let program = Program::build(source, &["-w", "-fopenmp-extensions"]);
        assert_eq!(run(&mut program.under(&["--unified"])).success().stderr, "");
    }
}

#[test]
fn a_debugger_stops_in_a_unified_kernel() {
    let program = Program::build("helpers/where.c", &["-g"]);
    let mut gdb = offsim(["run", "--unified", "--", "gdb", "-nx", "-batch"]);
    for command in
        ["set breakpoint pending on", "break where.c:13", "run", "print count", "continue"]
    {
        gdb.args(["-ex", command]);
    }
    let session = run(gdb.arg(&program.path)).stdout;
    assert!(
        session.contains("\"offsim-pipeline\" hit Breakpoint 1") && session.contains("$1 = 4"),
        "{session}"
    );
}

#[test]
fn python_opens_and_closes_several_libraries() {
    const SCRIPT: &str = "
import ctypes, _ctypes, sys
first, second = map(ctypes.CDLL, sys.argv[1:])
print(first.next(), second.next(), first.next(), flush=True)
_ctypes.dlclose(first._handle)
print(second.next(), ctypes.CDLL(sys.argv[1]).next(), flush=True)
";
    let libraries = ["-DSTART=10", "-DSTART=20"]
        .map(|start| Program::build("helpers/counter.cpp", &["-shared", "-fPIC", "-w", start]));
    for placement in ["0", "1"] {
        let mut python = offsim(["run", "--", "python3", "-c", SCRIPT]);
        python.args(libraries.iter().map(|it| &it.path)).env("OFFSIM_UNIFIED", placement);
        let printed = run(&mut python).success().stdout;
        let mut lines: Vec<_> = printed.lines().collect();
        lines[3..].sort_unstable();
        assert_eq!(lines, ["11 21 12", "10 ends at 12", "22 11", "10 ends at 11", "20 ends at 22"]);
    }
}

#[test]
fn a_unified_library_offloads_from_its_constructor() {
    let library = Program::build("helpers/library.c", &["-shared", "-fPIC"]);
    let script = "import ctypes, os, sys; sys.exit(ctypes.CDLL(sys.argv[1]).device_process() != os.getpid())";
    run(offsim(["run", "--unified", "--", "python3", "-c", script]).arg(&library.path)).success();
}
