//! Findings survive whatever ends a run, and no program is left running.

use std::io::{BufRead, BufReader};
use std::path::Path;

use offsim_tests::{Outcome, finish, plain, run, start};
use rustix::process::Pid;

use crate::workspace::{FOUND, INCOMPLETE, Workspace, each};

/// Runs `offsim check` on `program`, which prints its id and spins, and then sends `signal` to the
/// command. `target` is `-` for the command's whole process group.
fn interrupt(here: &Workspace, program: &str, signal: &str, target: &str) -> Outcome {
    let line = format!("mkdir -p tmp; TMPDIR=tmp exec offsim check --json run.json -- {program}");
    let (mut child, mut spinning) = (start(&mut here.command(&line)), String::new());
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut spinning).unwrap();
    let command = Pid::from_child(&child).as_raw_pid();
    run(plain("bash").args(["-c", &format!("kill -s {signal} -- {target}{command}")])).success();
    // This also waits for the supervisor, which has the same standard streams.
    let outcome = finish(child, "");
    assert!(!Path::new("/proc").join(spinning.trim()).exists(), "{signal} left it running");
    assert_eq!(here.path("tmp").read_dir().unwrap().count(), 0, "{signal} left a file");
    outcome
}

#[test]
fn findings_survive_every_signal() {
    let here = Workspace::with_app(&[]);
    let caught = ["TERM", "USR1", "ALRM", "XCPU", "RTMIN+3"].map(|signal| (signal, "", FOUND));
    for (signal, target, status) in
        caught.into_iter().chain([("KILL", "", None), ("KILL", "-", None)])
    {
        let outcome = interrupt(&here, "./app overrun spin", signal, target);
        assert_eq!(outcome.status.code(), status, "{signal}: {}", outcome.stderr);
        let report = here.json("run.json");
        assert_eq!(report["findings"][0]["kind"], "out-of-bounds", "{signal}");
        assert_eq!(report["is_complete"], false, "{signal}");
        std::fs::remove_file(here.path("run.json")).unwrap();
    }
}

#[test]
fn a_signal_ends_the_programs_that_a_script_has_started() {
    let here = Workspace::with_app(&[]);
    let script = "sh -c './app overrun spin; true'";
    assert_eq!(interrupt(&here, script, "TERM", "").status.code(), FOUND);
    let script = r#"sh -c 'trap "exit 0" TERM; ./app correct spin & wait'"#;
    assert_eq!(interrupt(&here, script, "TERM", "").status.code(), INCOMPLETE);
}

#[test]
fn the_program_inherits_the_callers_signal_settings() {
    let here = Workspace::with_app(&[]);
    let caller = "env --ignore-signal=CHLD,HUP --block-signal=USR2";
    let settings = |command: &str| {
        let line = format!("{caller} offsim {command} grep -E 'Sig(Blk|Ign)' /proc/self/status");
        here.shell(&line).success().stdout
    };
    assert_eq!(settings("check"), settings("run"));
    here.expect(FOUND, &format!("{caller} offsim check ./app overrun"));
}

/// A workspace whose program is linked to MPI, and is instrumented.
fn with_mpi() -> Workspace {
    let flags = run(plain("pkgconf").args(["--cflags", "--libs", "mpich"])).success().stdout;
    let flags = flags.split_whitespace();
    let flags = flags.filter(|flag| ["-I", "-L", "-lmpich"].iter().any(|it| flag.starts_with(it)));
    Workspace::with_app(&flags.chain(["-DWITH_MPI", "-g", "--check"]).collect::<Vec<_>>())
}

#[test]
fn mpi_abort_is_no_clean_end_and_ordinary_calls_do_not_reduce_the_check() {
    let here = with_mpi();
    let script = "mpirun.mpich -n 2 offsim check ./app correct abort
                  offsim report offsim-check.rank*.json";
    let stderr = here.expect(INCOMPLETE, script).stderr;
    assert!(!stderr.contains("does not see MPI read and write"), "{stderr}");
}

#[test]
fn findings_survive_mpi_abort() {
    let here = with_mpi();
    here.expect(
        FOUND,
        "mpirun.mpich -n 3 offsim check ./app overrun abort
         offsim report --json all.json offsim-check.rank*.json",
    );
    assert_eq!(each(&here.json("all.json")["findings"][0]["processes"], "rank"), [0, 1, 2]);
}

#[test]
fn a_rank_whose_command_is_killed_leaves_an_incomplete_report() {
    let here = Workspace::new();
    // The program's parent is the process that would have written the report.
    here.shell("PMIX_RANK=0 TMPDIR=. offsim check sh -c 'kill -KILL $PPID'");
    let merged = here.expect(INCOMPLETE, "offsim report offsim-check.rank0.json");
    assert!(merged.stderr.contains("was killed, or is still running"), "{}", merged.stderr);
}
