//! The options that change how work is ordered, and what a check does at its limits.

use std::sync::LazyLock;

use offsim_tests::{fixture, offsim, plain, run};

use crate::{Built, Compiler};

static PROGRAMS: LazyLock<[Built; 2]> = LazyLock::new(|| {
    let source = fixture("order/settings.c");
    [Compiler::Clang, Compiler::Gcc]
        .map(|compiler| compiler.build(&source, &["--check=races", "-O1"]))
});

#[test]
fn options_set_the_shape_of_a_region_that_asks_for_none() {
    for program in &*PROGRAMS {
        let checked = |options| program.check(options, &["shape"]).outcome.success().stdout;
        assert_eq!(checked(&[]), "4x4 2x2");
        assert_eq!(checked(&["--teams", "7", "--threads", " 3"]), "7x3 2x2");
        let ran = |options| program.run(options, &["shape"]).success().stdout;
        assert_eq!(ran(&["--teams=3", "--threads=5"]), "3x5 2x2");
        assert!(ran(&[]).starts_with("1x"));
        let mut command = offsim(["run", "--threads", "6", "--"]);
        command.arg(&program.path).arg("shape").env("OFFSIM_TEAMS", "5").env("OFFSIM_THREADS", "1");
        assert_eq!(run(&mut command).success().stdout, "5x6 2x2");
    }
}

#[test]
fn a_shape_that_cannot_be_is_refused() {
    for text in ["0", "-1", "257", "2.5", "many"] {
        let refusal = format!("is `{text}`, but must be a whole number from 1 to 256");
        let by_option = run(&mut offsim(["check", "--teams", text, "--", "true"]));
        let by_variable = run(offsim(["run", "--", "true"]).env("OFFSIM_THREADS", text));
        for (outcome, name) in [(by_option, "--teams"), (by_variable, "OFFSIM_THREADS")] {
            assert!(outcome.stderr.contains(&format!("{name} {refusal}")), "{}", outcome.stderr);
            assert!(!outcome.status.success());
        }
    }
}

#[test]
fn reordered_work_is_held_until_a_wait_demands_it() {
    for program in &*PROGRAMS {
        assert_eq!(program.run(&["--reorder", "5"], &["held_back"]).success().stdout, "00 01 11");
    }
}

#[test]
fn the_findings_are_the_same_on_every_run_and_on_one_core() {
    for program in &*PROGRAMS {
        let command = offsim(["check", "--"]);
        let usual = || program.check(&[], &["several_bugs"]).outcome.stderr;
        let mut confined = plain("taskset");
        confined.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let core = rustix::thread::sched_getcpu().to_string();
        confined.args(["-c", &core]).arg(command.get_program()).args(command.get_args());
        let first = run(confined.arg(&program.path).arg("several_bugs")).stderr;
        assert!(first.ends_with("offsim: 4 errors\n"), "{first}");
        assert_eq!([usual(), usual()], [first.as_str(); 2]);
    }
}

#[test]
#[ignore = "it takes a minute in a debug build"]
fn the_report_says_when_too_much_work_was_pending() {
    let printed = PROGRAMS[1].check(&[], &["too_much_pending"]).outcome.success().stderr;
    assert!(printed.contains("missing-wait: more operations were pending at once"), "{printed}");
}
