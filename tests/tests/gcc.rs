//! Programs that stock GCC has built, in OpenMP and OpenACC, on the simulated device.

#![allow(clippy::unwrap_used)]

use offsim_tests::{Program, fixtures, is_full, offsim, plain, run, test_each};
use serde_json::Value;

const BOTH: &[&str] = &["-fopenmp", "-fopenacc"];

fn helper(name: &str, flags: &[&str]) -> Program {
    Program::build_with_gcc(format!("gcc/helpers/{name}"), flags)
}

#[test]
fn each_feature_works() {
    test_each(&fixtures("gcc/programs"), |_, source| {
        let is_openacc = source.file_name().unwrap().to_str().unwrap().starts_with("acc-");
        let text = std::fs::read_to_string(source).unwrap();
        let expected = text.lines().next().unwrap().split_once(" stdout: ").map_or("", |it| it.1);
        for level in ["-O0", "-O2"] {
            let program = Program::build_with_gcc(source, &[BOTH[usize::from(is_openacc)], level]);
            // libgfortran buffers its output only if that goes to a file.
            let output = tempfile::NamedTempFile::new().unwrap();
            let script = ["run", "sh", "-c", "exec $0 >$1"];
            let outcome = run(offsim(script).arg(&program.path).arg(output.path())).success();
            let printed = std::fs::read_to_string(output).unwrap();
            assert_eq!(printed.lines().collect::<Vec<_>>().join("|"), expected);
            assert_eq!(outcome.stderr, "");
        }
    });
}

#[test]
fn random_programs_agree_with_libgomp() {
    let oracle = Program::gcc_oracle();
    for source in ["helpers/random-maps.c", "gcc/helpers/random-openacc.c"] {
        let program = Program::build_with_gcc(source, BOTH);
        for seed in (0..if is_full() { 100 } else { 3 }).map(|seed| seed.to_string()) {
            let expected = run(program.on_oracle(&oracle).arg(&seed)).success().stdout;
            let actual = run(program.under(&[]).arg(&seed)).success().stdout;
            let difference =
                expected.lines().zip(actual.lines()).find(|(ours, theirs)| ours != theirs);
            assert_eq!((difference, actual.len()), (None, expected.len()), "{source} {seed}");
        }
    }
}

#[test]
fn a_library_that_is_opened_again_starts_afresh_on_the_device() {
    let plugin = helper("plugin.c", &["-fopenmp", "-shared", "-fPIC"]);
    let outcome = run(helper("opens-plugin.c", &[]).under(&[]).arg(&plugin.path)).success();
    assert_eq!(outcome.stdout, "11 12 11 12 ");
    let script = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).count_call())";
    let mut python = offsim(["run", "/usr/bin/python3", "-c", script]);
    assert_eq!(run(python.arg(&plugin.path)).success().stdout, "11\n");
}

#[test]
fn a_program_keeps_the_libgomp_that_its_run_path_names() {
    let folder = tempfile::tempdir().unwrap();
    let system = run(plain("gcc").arg("-print-file-name=libgomp.so.1")).success().stdout;
    std::fs::copy(system.trim(), folder.path().join("libgomp.so.1")).unwrap();
    let run_path = format!("-Wl,--disable-new-dtags,-rpath,{}", folder.path().display());
    let program = helper("settings.c", &[BOTH, &[&run_path]].concat());
    let outcome = run(program.under(&[]).env("LD_DEBUG", "libs")).success();
    assert!(outcome.stdout.starts_with("omp 0, "), "{}", outcome.stdout);
    // The host and the device each start it.
    let started = format!("calling init: {}/libgomp.so.1", folder.path().display());
    assert_eq!(outcome.stderr.matches(&started).count(), 2, "{}", outcome.stderr);
}

#[test]
fn a_program_that_only_uses_threads_starts_no_device() {
    let program = helper("host-only.c", &["-fopenmp"]);
    let outcome = run(offsim(["check", "--"]).arg(&program.path)).success();
    assert_eq!(outcome.stdout, "3\n");
    assert!(outcome.stderr.contains("never offloaded"), "{}", outcome.stderr);
}

#[test]
fn the_environment_chooses_the_device_and_its_settings() {
    let program = helper("settings.c", BOTH);
    for (variable, value, expected) in [
        ("OMP_DEFAULT_DEVICE", "2", "omp 2, threads 3, acc 1 0\n"),
        ("OMP_TARGET_OFFLOAD", " Disabled ", "omp 0, threads 3, acc 1 0\n"),
        ("OMP_NUM_THREADS_DEV_0", "5", "omp 0, threads 5, acc 1 0\n"),
        ("ACC_DEVICE_NUM", "3", "omp 0, threads 3, acc 1 3\n"),
        ("ACC_DEVICE_TYPE", "HOST", "omp 0, threads 3, acc 0 0\n"),
    ] {
        let outcome = run(program.under(&[]).env("OMP_NUM_THREADS", "3").env(variable, value));
        assert_eq!(outcome.success().stdout, expected, "{variable}");
    }
    run(program.under(&[]).env("ACC_DEVICE_TYPE", "fpga")).stopped_with(&["`fpga` is none of"]);
    run(&mut program.under(&["--unified"])).stopped_with(&["cannot run on a unified device"]);
    run(&mut program.under(&["--fail-allocation", "1"])).stopped_with(&["out of memory"]);
}

#[test]
fn a_mistake_ends_the_program_with_its_cause() {
    let program = helper("mistakes.c", BOTH);
    for (mistake, words) in [
        ("unknown-kind", &["the map kind 0x3f is unknown"][..]),
        ("absent", &["must be present", "in the compute region"]),
        ("absent-update", &["must be present", "in the update"]),
        ("host-pointer-on-queue", &["the kernel wrote to host address", "in the compute region"]),
        ("free-mapped", &["is still the copy of", "in acc_free"]),
        ("bad-queue", &["-7 is not a queue"]),
    ] {
        run(program.under(&[]).arg(mistake)).stopped_with(words);
    }
}

#[test]
fn a_stop_in_a_kernel_is_the_programs_own() {
    let outcome = run(&mut helper("stop.F90", &["-fopenmp"]).under(&[]));
    assert_eq!(
        (outcome.status.code(), &*outcome.stdout, &*outcome.stderr),
        (Some(7), "", "STOP 7\n")
    );
}

#[test]
fn a_check_says_where_gcc_on_a_gpu_would_differ() {
    for (source, remark) in [
        ("acc-unlisted-pointer.cpp", "GCC on a GPU would pass the host's address"),
        ("acc-declared-updates.F90", "on a GPU would copy nothing"),
    ] {
        let program = Program::build_with_gcc(format!("gcc/programs/{source}"), &["-fopenacc"]);
        let stderr = run(offsim(["check", "--"]).arg(&program.path)).success().stderr;
        assert_eq!(stderr.matches(remark).count(), 1, "{stderr}");
    }
}

#[test]
fn a_dropped_update_is_not_guessed_in_silence_if_the_guess_could_be_wrong() {
    let program = helper("dropped-update.c", &["-fopenacc"]);
    run(program.under(&[]).arg("both-sides")).stopped_with(&["`first`", "which way to copy it"]);
    run(program.under(&[]).arg("two-variables")).success();
    let outcome = run(offsim(["check", "--"]).arg(&program.path).arg("two-variables"));
    assert_eq!(outcome.status.code(), Some(68), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("a missing item cannot be seen"), "{}", outcome.stderr);
}

#[test]
fn a_plain_check_says_that_it_cannot_see_undeclared_globals() {
    let source = "gcc/cases/acc-host-access-undeclared-counter.c";
    let program = Program::build_with_gcc(source, &["-fopenacc"]);
    let stderr = run(offsim(["check", "--"]).arg(&program.path)).stderr;
    assert!(stderr.contains("a global that is not declared"), "{stderr}");
}

#[test]
fn a_profile_counts_queued_work_and_holds_it_to_a_budget() {
    let program =
        Program::build_with_gcc("gcc/programs/acc-queues-run-beside-host.c", &["-fopenacc"]);
    let json = tempfile::NamedTempFile::new().unwrap();
    let mut command = offsim(["profile", "--max-launches", "1", "--json"]);
    let outcome = run(command.arg(json.path()).arg(&program.path));
    assert_eq!(outcome.status.code(), Some(67), "{}", outcome.stderr);
    let total = &serde_json::from_reader::<_, Value>(json).unwrap()["total"];
    assert_eq!((&total["launches"], &total["bytes_to_host"]), (&2.into(), &20.into()));
}
