//! Programs in containers and sandboxes, and crashes that are hard to catch.

#![allow(clippy::unwrap_used)]

use std::process::Command;
use std::sync::LazyLock;

use offsim_tests::{Outcome, Program, offsim, plain, run};

const SOURCE: &str = "helpers/contained.c";
static PLAIN: LazyLock<Program> = LazyLock::new(|| Program::build(SOURCE, &["-g", "-w"]));
static INSTRUMENTED: LazyLock<Program> =
    LazyLock::new(|| Program::build(SOURCE, &["-g", "-w", "--check"]));

/// Runs `script` as process 1 of a container that has its own `/dev/shm`, with `command` as `$@`.
fn in_container(script: &str, command: &Command) -> Outcome {
    let mut outer = plain("unshare");
    outer.args(["--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c"]);
    outer.arg(format!("mount -t tmpfs none /dev/shm && {script}")).arg("sh");
    outer.arg(command.get_program()).args(command.get_args());
    run(outer.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?)))))
}

fn check(program: &Program, arguments: &[&str]) -> Outcome {
    run(offsim(["check", "--"]).arg(&program.path).args(arguments))
}

#[test]
fn globals_are_copied_without_process_vm() {
    for options in [&[][..], &["--unified"]] {
        assert_eq!(run(PLAIN.under(options).arg("denied")).success().stdout, "done\n");
    }
    run(PLAIN.under(&[]).args(["denied", "device-pointer"]))
        .stopped_with(&["the host read device address"]);
}

#[test]
fn the_check_is_whole_without_process_vm() {
    assert_eq!(check(&INSTRUMENTED, &["denied"]).success().stdout, "done\n");
    for kind in ["stale-host", "uninitialized"] {
        let Outcome { status, stderr, .. } = check(&INSTRUMENTED, &["denied", kind]);
        assert!(status.code() == Some(66) && stderr.contains(&format!("[{kind}]")), "{stderr}");
    }
}

#[test]
fn process_1_aborts_with_the_status_of_an_abort() {
    let outcome = in_container("exec \"$@\"", PLAIN.under(&[]).arg("null"));
    assert_eq!(outcome.status.code(), Some(134), "{}", outcome.stderr);
}

/// A process that is killed while libomp starts leaves a marker that is empty, or full of zeros.
#[test]
fn a_device_starts_despite_an_unfinished_marker_of_libomp() {
    for size in [0, 1024] {
        let names = "$(seq -f /dev/shm/__KMP_REGISTERED_LIB_%g_0 2 200)";
        let script = format!("truncate -s {size} {names} && exec \"$@\"");
        assert_eq!(in_container(&script, &PLAIN.under(&[])).success().stdout, "done\n");
    }
}

#[test]
fn a_forked_child_starts_a_device_that_its_parent_has_not() {
    assert_eq!(run(PLAIN.under(&[]).arg("fork")).success().stdout, "done\n");
}

#[test]
fn a_stack_overflow_is_named_on_a_worker_of_a_team() {
    run(PLAIN.under(&[]).arg("worker-overflow")).stopped_with(&["the kernel overflowed its stack"]);
}

/// A check puts its handler in front of the program's, which already has ours as its successor.
#[test]
fn a_handler_that_passes_a_fault_on_does_not_make_the_program_spin() {
    for handler in ["pass-on", "step-back"] {
        let outcome = check(&PLAIN, &[handler]);
        assert!(!outcome.status.success() && outcome.stdout.is_empty(), "{outcome:?}");
    }
}
