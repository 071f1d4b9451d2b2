//! A check that could not look says so in every format, and fails.

use std::os::unix::process::ExitStatusExt;

use offsim_tests::{Program, marked_line};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::workspace::{FOUND, INCOMPLETE, SOURCE, Workspace, each};

const FORMATS: &str = "--json run.json --junit run.xml --sarif run.sarif";

/// Asserts that the files of [`FORMATS`], and a merge of them, are incomplete for this `reason`.
#[track_caller]
fn assert_incomplete(here: &Workspace, stderr: &str, reason: &str) {
    let merge = "offsim report --json all.json --junit all.xml --sarif all.sarif run.json";
    let merged = here.expect(INCOMPLETE, merge).stderr;
    for (name, stderr) in [("run", stderr), ("all", &merged)] {
        let line = stderr.lines().find(|line| line.starts_with("offsim: incomplete: "));
        assert!(line.is_some_and(|line| line.contains(reason)), "{stderr}");
        assert!(!stderr.contains("no findings"), "{stderr}");

        let report = here.json(&format!("{name}.json"));
        assert_eq!(report["is_complete"], false);
        assert!(report["incomplete_reasons"][0].as_str().unwrap().contains(reason), "{report:#}");
        let junit = here.read(&format!("{name}.xml"));
        assert!(junit.contains(r#"errors="1""#) && junit.contains(reason), "{junit}");
        let invocation = &here.json(&format!("{name}.sarif"))["runs"][0]["invocations"][0];
        assert_eq!(invocation["executionSuccessful"], false);
        assert!(
            each(&invocation["toolExecutionNotifications"], "level").contains(&&json!("error"))
        );
    }
}

#[test]
fn a_run_without_an_offload_fails_only_if_one_is_required() {
    let here = Workspace::with_app(&[]);
    let idle = here.expect(INCOMPLETE, &format!("offsim check --require-offload {FORMATS} ./app"));
    assert_incomplete(&here, &idle.stderr, "no kernel was offloaded");
    for command in ["check", "profile"] {
        here.shell(&format!("offsim {command} --json idle.json ./app && offsim report idle.json"))
            .success();
        here.expect(INCOMPLETE, &format!("offsim {command} --require-offload ./app"));
        here.expect(INCOMPLETE, &format!("offsim {command} --require-offload ./app map-only"));
        here.expect(INCOMPLETE, "offsim report --require-offload idle.json");
        here.expect(Some(2), &format!("offsim {command} --require-offload ./app no-such-step"));
        here.shell(&format!("offsim {command} --require-offload --json busy.json ./app correct"))
            .success();
        here.shell("offsim report --require-offload idle.json busy.json").success();
    }
}

#[test]
fn a_killed_program_is_not_called_clean_and_an_error_comes_first() {
    let here = Workspace::with_app(&[]);
    let killed = here.shell(&format!("exec offsim check {FORMATS} ./app correct be-killed"));
    assert_eq!(killed.status.signal(), Some(9));
    assert_incomplete(&here, &killed.stderr, "SIGKILL");

    here.expect(FOUND, "offsim check --json run.json ./app overrun be-killed");
    assert_eq!(here.json("run.json")["is_complete"], false);
    here.expect(FOUND, "offsim report run.json");
}

#[test]
fn a_process_that_the_runtime_stops_fails_the_check_even_if_its_status_is_ignored() {
    let here = Workspace::with_app(&[]);
    // The first runs out of device memory, and the second's child wants its parent's device.
    for run in ["--fail-allocation 1 sh -c './app correct; true'", "./app correct fork correct"] {
        let outcome = here.expect(INCOMPLETE, &format!("offsim check {FORMATS} {run}"));
        assert_incomplete(&here, &outcome.stderr, "the runtime stopped a process");
    }
}

#[test]
fn a_crash_of_the_host_fails_the_check_even_if_its_status_is_ignored() {
    let here = Workspace::with_app(&[]);
    for steps in ["correct host-fault", "correct host-abort", "fork correct host-abort"] {
        let outcome =
            here.expect(INCOMPLETE, &format!("offsim check {FORMATS} sh -c './app {steps}; true'"));
        assert_incomplete(&here, &outcome.stderr, "crashed");
    }
    // This child has not offloaded, as in a test of an assertion.
    here.shell("offsim check ./app correct fork host-abort").success();
}

#[test]
fn a_process_that_fails_halfway_is_not_called_clean() {
    let here = Workspace::with_app(&[]);
    let failed =
        here.expect(Some(3), &format!("offsim check {FORMATS} ./app correct fail-at-once"));
    assert_incomplete(&here, &failed.stderr, "was ended halfway");
}

#[test]
fn suppressing_a_bug_that_stops_the_program_does_not_pass_the_rest() {
    let here = Workspace::with_app(&["-g"]);
    let script = "sh -c './app use-host-pointer overrun; true'";
    here.expect(
        FOUND,
        &format!("offsim check --json first.json --write-suppressions known.toml {script}"),
    );
    assert_eq!(here.json("first.json")["is_complete"], true);
    let rerun = here
        .expect(INCOMPLETE, &format!("offsim check {FORMATS} --suppressions known.toml {script}"));
    assert_incomplete(&here, &rerun.stderr, "stopped by a suppressed bug");
}

#[test]
fn a_suspect_load_that_only_types_could_excuse_fails_the_check() {
    let here = Workspace::new();
    let program = Program::build("cases/uninitialized-from-accumulator.c", &["--check", "-w"]);
    let line = format!("offsim check {FORMATS} sh -c '{}; true'", program.path.display());
    assert_incomplete(&here, &here.expect(INCOMPLETE, &line).stderr, "build with -g");
}

#[test]
fn a_crash_fails_a_merge_in_every_format() {
    let here = Workspace::with_app(&["-g"]);
    here.expect(FOUND, "PMI_RANK=0 PMI_SIZE=1 offsim check ./app crash");
    here.expect(FOUND, &format!("offsim report {FORMATS} offsim-check.rank0.json"));
    assert_eq!(here.json("run.json")["is_complete"], false);
    let junit = here.read("run.xml");
    assert!(
        junit.lines().any(|it| it.contains("<error") && it.contains(r#"type="crash""#)),
        "{junit}"
    );
    let sarif = &here.json("run.sarif")["runs"][0];
    assert_eq!(sarif["invocations"][0]["executionSuccessful"], false);
    let innermost = &sarif["results"][0]["stacks"][0]["frames"][0]["location"];
    assert_eq!(innermost["physicalLocation"]["region"]["startLine"], marked_line(SOURCE, "crash"));
}

#[test]
fn a_process_that_outlives_the_command_makes_it_incomplete() {
    let here = Workspace::with_app(&[]);
    let script = "setsid ./app correct print-pid linger >pid 2>&1 & until grep -s . pid; do sleep 0.01; done";
    let outcome = here.shell(&format!("offsim check {FORMATS} sh -c '{script}'"));
    let lingering = Pid::from_raw(outcome.stdout.trim().parse().unwrap()).unwrap();
    kill_process(lingering, Signal::KILL).unwrap();
    assert_eq!(outcome.status.code(), INCOMPLETE);
    assert_incomplete(&here, &outcome.stderr, "was still running");
}

#[test]
fn each_process_lists_the_kinds_that_were_on_and_why_any_was_off() {
    let (here, instrumented) = (Workspace::with_app(&[]), Workspace::with_app(&["--check=races"]));
    let full = instrumented.path("app").display().to_string();
    let script = format!("{full} correct; ./app correct; {full} correct skip-exit");
    let stderr = here.shell(&format!("offsim check {FORMATS} sh -c '{script}'")).success().stderr;
    let report = here.json("run.json");
    let mut coverage = each(&report["processes"], "checks");
    coverage.sort_by_key(|checks| std::cmp::Reverse(checks["on"].as_array().unwrap().len()));
    let [whole, abrupt, plain] = coverage[..] else { panic!("{report:#}") };

    let has = |kinds: &Value, kind: &str| kinds.as_array().unwrap().contains(&kind.into());
    assert!(
        whole["off"] == json!([]) && has(&whole["on"], "stale-host") && has(&whole["on"], "leak")
    );
    assert_eq!(each(&abrupt["off"], "kinds"), [&json!(["leak"])]);
    assert!(!has(&plain["on"], "stale-host") && has(&plain["off"][0]["kinds"], "stale-host"));
    assert!(plain["off"][0]["reason"].as_str().unwrap().contains("offsim cc --check"));

    assert_eq!(stderr.matches("was checked for every kind, except:").count(), 2, "{stderr}");
    assert!(stderr.contains("not checked for leak: ") && stderr.ends_with("offsim: no findings\n"));
    assert_eq!(here.read("run.xml").matches(r#"value="checked for host-access, "#).count(), 3);
    assert_eq!(here.json("run.sarif")["runs"][0]["properties"]["processes"], report["processes"]);
    here.shell("offsim report --json all.json run.json").success();
    assert_eq!(here.json("all.json")["processes"], report["processes"]);
}

#[test]
fn a_shell_under_srun_is_no_rank() {
    let here = Workspace::new();
    let shell = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=40405";
    here.shell(&format!("{shell} offsim check --json run.json true")).success();
    assert_eq!(here.shell("ls").stdout, "run.json\n");
}
