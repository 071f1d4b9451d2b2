//! The settings of a [`SinkProgram`](crate::SinkProgram), and the blame for a crash.

use std::process::Command;

use offsim_domain::ByteLen;

use super::Subject;
use super::functions::print;
use crate::{Blame, CoiError, CoiPort};

/// A process inherits the host's environment, unless it is given one, which then replaces that.
pub fn a_process_has_the_environment_of_its_program<P: CoiPort>(subject: &Subject<P>) {
    const ADDED: &str = "OFFSIM_CONFORMANCE_ADDED";
    const VALUE: &str = "two words, a 'quote' and x=$y";
    let path = std::env::var("PATH").expect("the test needs `PATH` to be set");
    let others = std::env::vars_os().filter(|(name, _)| name != "PATH");
    let given = others.chain([(ADDED.into(), VALUE.into())]).collect();
    let (set, unset) = ([1, 1], [0, 0]);
    for (environment, expected) in [(None, [set, unset]), (Some(given), [unset, set])] {
        let device = subject.start_with(0, |program| program.environment = environment);
        let found = [format!("PATH={path}"), format!("{ADDED}={VALUE}")].map(|variable| {
            let (mut pipeline, mut found) = (device.pipeline(), [2; 2]);
            device.call(&mut pipeline, "variable", variable.as_bytes(), &mut found).unwrap();
            found
        });
        assert_eq!(found, expected, "the process has the wrong environment");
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
    let alone = blame(device.call(&mut pipeline, "exit", &[], &mut []));
    assert_eq!(alone, Blame::ThisCall, "the only call was not blamed");
    let later = blame(device.call(&mut pipeline, "echo", &[], &mut []));
    assert!(matches!(later, Blame::AnotherCall | Blame::Nobody), "{later:?}");

    let device = subject.start(0);
    let (mut blocked, mut dying) = (device.pipeline(), device.pipeline());
    let pending = device.start(&mut blocked, "wait_for_gate", &[], &[]).unwrap();
    let cause = blame(device.call(&mut dying, "exit", &[], &mut []));
    assert!(matches!(cause, Blame::ThisCall | Blame::OneOfSeveral), "{cause:?}");
    assert_ne!(blame(device.wait(&pending)), Blame::ThisCall, "a call beside the crash was blamed");

    let device = subject.start(0);
    let mut pipeline = device.pipeline();
    let [_, dying, queued] = ["wait_for_gate", "exit", "echo"]
        .map(|name| device.start(&mut pipeline, name, &[], &[]).unwrap());
    // The process may die before this call has been answered.
    let _ = device.call(&mut device.pipeline(), "open_gate", &[], &mut []);
    let cause = blame(device.wait(&dying));
    assert!(matches!(cause, Blame::ThisCall | Blame::OneOfSeveral), "{cause:?}");
    assert_ne!(blame(device.wait(&queued)), Blame::ThisCall, "a call that never ran was blamed");
}

/// What a call prints has reached the host's standard output and error when its event fires,
/// unless the program hides its output.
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
    let streams = [("output", &output.stdout), ("error", &output.stderr)];
    for (stream, printed) in streams.map(|(stream, it)| (stream, String::from_utf8_lossy(it))) {
        let is_in_order = printed.contains("<before><shown><after><before><after>");
        assert!(is_in_order && !printed.contains("<hidden>"), "standard {stream} has: {printed}");
    }
    assert!(output.status.success(), "{output:?}");
}
