//! The settings of a [`SinkProgram`](crate::SinkProgram), and the blame for a crash.

use std::process::Command;

use offsim_domain::ByteLen;

use super::Subject;
use super::functions::print;
use crate::{Blame, CoiError, CoiPort};

/// A process inherits the host's environment, unless it is given one, which then replaces that.
pub fn a_process_has_the_environment_of_its_program<P: CoiPort>(subject: &Subject<P>) {
    const ADDED: &str = "OFFSIM_CONFORMANCE_ADDED";
    let others = std::env::vars_os().filter(|(name, _)| name != "PATH");
    let given = others.chain([(ADDED.into(), "1".into())]).collect();
    assert!(std::env::var_os("PATH").is_some(), "the test needs `PATH` to be set");
    for (environment, expected) in [(None, [1, 0]), (Some(given), [0, 1])] {
        let device = subject.start_with(0, |program| program.environment = environment);
        let is_set = ["PATH", ADDED].map(|name| {
            let mut is_set = [2];
            device.call(&mut device.pipeline(), "variable", name.as_bytes(), &mut is_set).unwrap();
            is_set[0]
        });
        assert_eq!(is_set, expected);
    }
}

/// Each pipeline has a stack of about the size that the program asks for.
pub fn a_pipeline_has_the_stack_of_its_program<P: CoiPort>(subject: &Subject<P>) {
    for size in [1 << 20, 100 << 20] {
        let device = subject.start_with(0, |program| program.stack_size = Some(ByteLen::new(size)));
        let mut free = [0; 8];
        device.call(&mut device.pipeline(), "free_stack", &[], &mut free).unwrap();
        // The backend's own frames take some, and libc may reuse a stack of up to four times the size.
        let free = u64::from_ne_bytes(free);
        assert!((size - (256 << 10)..=4 * size).contains(&free), "{free} of {size} bytes are free");
    }
}

/// The call that ends a process is blamed for that, and no other call is.
pub fn the_call_that_crashed_is_blamed<P: CoiPort>(subject: &Subject<P>) {
    let blame = |outcome| match outcome {
        Err(CoiError::ProcessDied(death)) => death.blame,
        outcome => panic!("the process should have died: {outcome:?}"),
    };
    let device = subject.start(0);
    let mut pipeline = device.pipeline();
    assert_eq!(blame(device.call(&mut pipeline, "exit", &[], &mut [])), Blame::ThisCall);
    let later = blame(device.call(&mut pipeline, "echo", &[], &mut []));
    assert!(matches!(later, Blame::AnotherCall | Blame::Nobody), "{later:?}");

    let device = subject.start(0);
    let (mut blocked, mut dying) = (device.pipeline(), device.pipeline());
    let pending = device.start(&mut blocked, "wait_for_gate", &[], &[]).unwrap();
    let cause = blame(device.call(&mut dying, "exit", &[], &mut []));
    assert!(matches!(cause, Blame::ThisCall | Blame::OneOfSeveral), "{cause:?}");
    assert_ne!(blame(device.wait(&pending)), Blame::ThisCall);
}

/// What a call prints has reached the host's standard output when its event fires, unless the
/// program hides its output.
///
/// To capture that output, the test runs itself again in a child process. `test` is its own path.
pub fn output_keeps_its_order<P: CoiPort>(subject: &Subject<P>, test: &str) {
    const IS_CHILD: &str = "OFFSIM_CONFORMANCE_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        for (shows_output, text) in [(true, "<shown>"), (false, "<hidden>")] {
            let device = subject.start_with(0, |program| program.shows_output = shows_output);
            print(b"<before>", &mut []);
            device.call(&mut device.pipeline(), "print", text.as_bytes(), &mut []).unwrap();
            print(b"<after>", &mut []);
        }
        return;
    }
    let (_crate, name) = test.split_once("::").unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child.args(["--exact", name]).env(IS_CHILD, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let is_in_order = printed.contains("<before><shown><after><before><after>");
    assert!(output.status.success() && is_in_order && !printed.contains("<hidden>"), "{printed}");
}
