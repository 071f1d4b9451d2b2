//! Intel's environment variables, on a running Rust program.

#![allow(clippy::unwrap_used)]

use std::process::Command;

use offsim_tests::{Outcome, run};

fn with(variables: &[(&str, &str)], task: &str) -> Outcome {
    run(Command::new(env!("CARGO_BIN_EXE_rust-program"))
        .arg(task)
        .env_clear()
        .envs(variables.iter().copied()))
}

fn printed(variables: &[(&str, &str)], task: &str) -> String {
    with(variables, task).success().stdout
}

/// The number after `label` on its first line, in seconds.
fn seconds(text: &str, label: &str) -> f64 {
    let rest = text.split_once(label).unwrap().1.trim_start();
    rest[..rest.find(['(', ' ']).unwrap()].parse().unwrap()
}

#[test]
fn devices_start_when_and_where_the_variables_say() {
    assert_eq!(printed(&[], "start"), "0, then 1 of 4; default 0\n");
    assert_eq!(
        printed(&[("OFFLOAD_INIT", "on_offload_all")], "start"),
        "0, then 4 of 4; default 0\n"
    );
    let chosen =
        [("OFFLOAD_INIT", "on_start"), ("OFFLOAD_DEVICES", "1,3"), ("OMP_DEFAULT_DEVICE", "1")];
    assert_eq!(printed(&chosen, "start"), "2, then 2 of 2; default 1\n");
    assert!(with(&[("OFFLOAD_DEVICES", "none")], "start").stderr.contains("NoSuchDevice"));
}

#[test]
fn a_bad_value_gets_a_warning_and_the_program_goes_on() {
    let outcome = with(&[("OFFLOAD_INIT", "soon")], "start").success();
    let warning = "offsim: warning: OFFLOAD_INIT: \"soon\" is ignored, as it is not on_start, on_offload or on_offload_all\n";
    assert_eq!(outcome.stderr, warning);
}

#[test]
fn each_device_gets_its_environment_its_stack_and_its_output() {
    assert_eq!(printed(&[("HOME", "/h")], "environment"), "[None, Some(\"/h\")]\n".repeat(2));
    let prefixed =
        [("HOME", "/h"), ("MIC_ENV_PREFIX", "PHI"), ("PHI_A", "all"), ("PHI_1_A", "own")];
    assert_eq!(printed(&prefixed, "environment"), "[Some(\"all\"), None]\n[Some(\"own\"), None]\n");
    assert_eq!(printed(&[("MIC_PROXY_IO", "0")], "environment"), "");
    with(&[("MIC_STACKSIZE", "4M")], "deep").success();
    assert!(with(&[("MIC_STACKSIZE", "128")], "deep").stderr.contains("KernelCrashed"));
}

#[test]
fn each_report_level_adds_to_the_one_below() {
    let reports = ["0", "1", "2", "3"].map(|level| printed(&[("OFFLOAD_REPORT", level)], "work"));
    assert_eq!(reports.each_ref().map(|report| report.lines().count()), [0, 10, 14, 22]);
    for line in [
        "[Offload] [MIC 1] [File]                    tests/src/bin/rust-program.rs\n",
        "[Offload] [MIC 1] [Tag]                     Tag 1\n",
        "[Offload] [MIC 1] [Tag 1] [MIC->CPU Data]   40 (bytes)\n",
        "[Offload] [HOST]  [Tag 0] [State]           variable 0: allocate 160 bytes\n",
        "[Offload] [HOST]  [Tag 0] [State]           variable 0: send 40 bytes in runs of 4\n",
    ] {
        assert!(reports[3].contains(line), "no {line:?} in:\n{}", reports[3]);
    }
    // The kernel sleeps, so these bounds hold on any machine.
    let (host, sink) = (seconds(&reports[1], "[CPU Time]"), seconds(&reports[1], "[MIC Time]"));
    assert!(host >= sink && sink >= 0.002, "{}", reports[1]);
}

#[test]
fn the_trace_lists_offloads_and_the_timers_add_them_up() {
    let traces = ["1", "2"].map(|level| printed(&[("H_TRACE", level)], "work"));
    assert_eq!(traces.each_ref().map(|trace| trace.lines().count()), [2, 10]);
    assert!(
        traces[0].starts_with(
            "HOST:  offload 0, a kernel on device 1 at tests/src/bin/rust-program.rs:"
        )
    );
    let timers = printed(&[("H_TIME", "1")], "work");
    assert!(timers.lines().count() == 12 && timers.contains("offloads: 2\n"), "{timers}");
    let (call, compute) = (seconds(&timers, "host call"), seconds(&timers, "sink compute"));
    assert!(call >= compute && compute >= 0.004, "{timers}");
}

#[test]
fn a_rust_host_that_touches_the_device_is_told_so() {
    with(&[], "read-device-memory")
        .stopped_with(&["the host read device address", "outside any offload"]);
}

#[test]
fn the_profiler_is_resumed_for_each_kernel_and_paused_after_it() {
    let folder = tempfile::tempdir().unwrap();
    let (driver, log) = (folder.path().join("driver"), folder.path().join("log"));
    std::fs::write(&driver, "").unwrap();
    let requests = |monitor| {
        let mut strace = Command::new("strace");
        strace.args(["-f", "-e", "trace=ioctl", "-e", "raw=ioctl", "-o"]).arg(&log);
        strace.args([env!("CARGO_BIN_EXE_rust-program"), "offload"]);
        run(strace.env("SEP_MONITOR", monitor).env("SEP_DEVICE", &driver)).success();
        let log = std::fs::read_to_string(&log).unwrap();
        let request =
            |line: &str| ["0x6320", "0x631f"].into_iter().position(|code| line.contains(code));
        log.lines().filter_map(request).collect::<Vec<_>>()
    };
    assert_eq!([requests("1"), requests("0")], [vec![0, 1, 0, 1], vec![]]);
}
