//! A process's log reaches the command, whatever the process's surroundings are like.

use offsim_tests::marked_line;

use crate::workspace::{FOUND, INCOMPLETE, SOURCE, Workspace, each};

/// Asserts that a finding and two launches are seen if `wrapper` starts the program with `steps`.
#[track_caller]
fn assert_seen(here: &Workspace, before: &str, wrapper: &str, steps: &str) {
    let program = format!("-- {wrapper} ./app {steps}");
    here.expect(FOUND, &format!("{before} offsim check --json check.json {program}"));
    let report = here.json("check.json");
    assert_eq!(each(&report["findings"], "variable"), ["bad"], "{program}");
    assert_eq!(report["is_complete"], true, "{program}");

    let profile = format!("{before} offsim profile --json profile.json --max-launches 1 {program}");
    here.expect(Some(67), &profile);
    let profile = here.json("profile.json");
    assert_eq!((&profile["total"]["launches"], &profile["is_complete"]), (&2.into(), &true.into()));
}

#[test]
fn a_log_needs_no_disk_and_no_descriptor() {
    let here = Workspace::with_app(&["-g"]);
    assert_seen(&here, "", "", "correct use-up-descriptors overrun");
    assert_seen(&here, "", "", "close-descriptors correct overrun");
    assert_seen(&here, "TMPDIR=", "", "correct overrun");
    assert_seen(&here, "TMPDIR=/dev/null/no-room", "", "correct overrun");
    assert_eq!(
        here.json("check.json")["findings"][0]["location"]["line"],
        marked_line(SOURCE, "overrun")
    );
}

#[test]
#[ignore = "it needs user namespaces; tests/run --full has it"]
fn a_log_comes_out_of_a_sandbox_that_has_no_network() {
    assert_seen(
        &Workspace::with_app(&["-g"]),
        "",
        "unshare --map-root-user --net",
        "correct overrun",
    );
}

#[test]
fn a_forked_child_has_a_log_of_its_own() {
    let here = Workspace::with_app(&["-g"]);
    assert_seen(&here, "", "", "fork correct overrun");
}

#[test]
fn a_process_that_cannot_reach_the_command_fails_by_itself() {
    let here = Workspace::with_app(&["-g"]);
    for (command, variable) in [("check", "OFFSIM_CHECK_LOG"), ("profile", "OFFSIM_PROFILE_LOG")] {
        // The address is that of a command that has ended.
        let line = format!(
            "gone=$(offsim {command} printenv {variable})
             offsim {command} -- env {variable}=\"$gone\" ./app correct"
        );
        let stderr = here.expect(INCOMPLETE, &line).stderr;
        assert!(stderr.contains("cannot reach the offsim command"), "{stderr}");
    }
}

#[test]
#[ignore = "it is long; tests/run --full has it"]
fn a_thousand_suppressed_findings_hide_no_other() {
    let here = Workspace::new();
    let reads: Vec<_> = (0..1100).map(|index| format!("sum += known[{index}];\n")).collect();
    here.write(
        "many.c",
        &format!(
            "int main(void) {{\n static int known[1100], bad[8], sum;\n\
             #pragma omp target map(alloc: known)\n{{\n{}}}\n\
             #pragma omp target map(from: bad[0:4])\nbad[4] = 1;\n}}\n",
            reads.concat()
        ),
    );
    here.write("known.toml", "[[suppress]]\nvariable = 'known'\n");
    here.shell("offsim cc --check -g many.c").success();
    here.expect(FOUND, "offsim check --suppressions known.toml --json check.json ./a.out");
    let report = here.json("check.json");
    assert_eq!(each(&report["findings"], "variable"), ["bad"]);
    assert_eq!((&report["suppressed"], &report["is_complete"]), (&1100.into(), &true.into()));
}
