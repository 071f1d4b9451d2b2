//! Faults on demand, through the command, the variables and the Rust API.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::time::Duration;

use offsim::{Builder, ErrorKind, Runtime, inout};
use offsim_tests::{Program, fixture, offsim, run};

/// `FILE:LINE:` of the line of a helper that ends with this comment.
fn place(file: &str, comment: &str) -> String {
    let text = std::fs::read_to_string(fixture("helpers").join(file)).unwrap();
    format!("{file}:{}:", 1 + text.lines().position(|line| line.ends_with(comment)).unwrap())
}

fn device_of(builder: &Builder) -> offsim::Device {
    builder.build().unwrap().device(0).unwrap()
}

#[test]
fn the_chosen_allocation_or_launch_fails() {
    let program = Program::build("helpers/rounds.c", &["-g"]);
    let place = place("rounds.c", "// the region");
    for (option, variable, number, words) in [
        (
            "--fail-allocation",
            "OFFSIM_FAIL_ALLOCATION",
            "8",
            ["`: the device is out of memory", "allocation 8 fails"],
        ),
        ("--lose-device", "OFFSIM_LOSE_DEVICE", "4", ["was lost at launch 4", "on device 1"]),
    ] {
        let by_option = run(program.under(&[option, number]).args(["5", "v"]).env(variable, "1"));
        let by_variable = run(program.under(&[]).args(["5", "v"]).env(variable, number));
        for outcome in [by_option, by_variable] {
            outcome.stopped_with(&[words[0], words[1], &place]);
            assert_eq!(outcome.stdout, "1 2 3 ");
        }
        run(program.under(&[option, number]).arg("3")).success();
        run(program.under(&[option, "off"]).arg("3").env(variable, "1")).success();
    }
    run(program.under(&["--unified", "--lose-device", "2"]).arg("5")).stopped_with(&["was lost"]);
}

#[test]
fn a_bad_value_is_refused_with_its_cause() {
    for (option, variable, value, cause) in [
        ("--fail-allocation", "OFFSIM_FAIL_ALLOCATION", "0", "counted from 1"),
        ("--lose-device", "OFFSIM_LOSE_DEVICE", "-2", "counted from 1"),
        ("--reorder", "OFFSIM_REORDER", "yes", "is not a seed"),
        ("--timeout", "OFFSIM_TIMEOUT", "-5", "is not a time"),
    ] {
        let by_option = run(&mut offsim(["run", option, value, "--", "true"]));
        let by_variable = run(offsim(["run", "--", "true"]).env(variable, value));
        assert!(by_variable.stderr.contains(variable));
        for outcome in [by_option, by_variable] {
            assert_eq!(outcome.status.code(), Some(125), "{}", outcome.stderr);
            assert!(outcome.stderr.contains(value) && outcome.stderr.contains(cause));
        }
    }
    let builder = Runtime::builder;
    for builder in [builder().lose_device(0), builder().timeout(Duration::ZERO)] {
        assert_eq!(builder.build().unwrap_err().kind(), ErrorKind::Setting);
    }
}

#[test]
fn a_kernel_that_never_returns_is_ended_and_named() {
    let program = Program::build("helpers/processes.c", &["-g"]);
    let words =
        ["the kernel ran past its time limit of 300ms", &place("processes.c", "// endless")];
    for placement in [&[][..], &["--unified"]] {
        run(program.under(&[placement, &["--timeout", "0.3"]].concat()).arg("busy"))
            .stopped_with(&words);
    }
    run(program.under(&["--timeout", "1 min"]).arg("nothing")).success();

    let device = device_of(&Runtime::builder().timeout(Duration::from_millis(300)));
    let error = device.offload((), || std::thread::sleep(Duration::MAX)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(error.to_string().contains("faults.rs:"), "{error}");
}

#[test]
fn the_limit_is_for_each_kernel() {
    let device = device_of(&Runtime::builder().timeout(Duration::from_secs(1)));
    for _ in 0..60 {
        device.offload((), || std::thread::sleep(Duration::from_millis(20))).unwrap();
    }
}

#[test]
fn a_rust_program_goes_on_after_each_fault() {
    let outcomes = |builder: Builder| {
        let (runtime, mut values) = (builder.build().unwrap(), [0u32; 4]);
        let kinds = [0, 0, 0, 1].map(|index| {
            let device = runtime.device(index)?;
            device.offload((inout(&mut values),), |values| values[0] += 1)
        });
        (kinds.map(|outcome| outcome.err().map(|error| error.kind())), values[0])
    };
    let (full, lost) = (Some(ErrorKind::OutOfMemory), Some(ErrorKind::DeviceLost));
    assert_eq!(outcomes(Runtime::builder().fail_allocation(2)), ([None, full, None, None], 3));
    assert_eq!(outcomes(Runtime::builder().lose_device(2)), ([None, lost, lost, None], 2));
}

#[test]
fn a_missing_wait_in_openmp_fails_and_a_seed_repeats() {
    let program = Program::build("helpers/unordered.c", &["-g"]);
    let output = |missing, seed: u32| {
        run(program.under(&["--reorder", &seed.to_string()]).arg(missing)).success().stdout
    };
    for (missing, wrong) in
        [("none", "2 3 5"), ("update", "0 3 5"), ("region", "2 1 5"), ("copy", "2 3 0")]
    {
        assert_eq!([1, 2].map(|seed| output(missing, seed)), [wrong; 2], "{missing}");
    }
    let seen: BTreeSet<_> = (1..=6).map(|seed| output("depend", seed)).collect();
    assert_eq!(Vec::from_iter(seen), ["1 3 5", "2 3 5"]);
    let orders = || [1, 2, 3].map(|seed| output("order", seed));
    let first = orders();
    assert_eq!(BTreeSet::from_iter(&first).len(), 3);
    assert_eq!(first, orders());
}

/// The order in which two kernels on each of three streams run, with a wait for the last first.
fn order_of_streams(seed: u64) -> Vec<u32> {
    static CLOCK: AtomicU32 = AtomicU32::new(0);
    let device = device_of(&Runtime::builder().reorder(seed));
    let streams = [(); 3].map(|()| device.stream().unwrap());
    let order = offsim::scope(|scope| {
        let queue = |at: usize| scope.offload(&streams[at / 2], (), || CLOCK.fetch_add(1, Relaxed));
        let signals = (0..6).map(queue).collect::<Result<Vec<_>, _>>()?;
        assert_eq!(device.offload((), || CLOCK.load(Relaxed))?, 0, "nothing has waited yet");
        signals[5].wait()?;
        signals.iter().map(offsim::Signal::wait).collect()
    });
    order.unwrap()
}

#[test]
fn a_seed_chooses_the_order_among_streams_and_keeps_that_within_each() {
    let orders: Vec<_> = (0..12).map(order_of_streams).collect();
    assert_eq!(orders, (0..12).map(order_of_streams).collect::<Vec<_>>());
    assert!(orders.iter().all(|order| order.chunks(2).all(<[_]>::is_sorted)));
    assert!(BTreeSet::from_iter(&orders).len() > 6, "{orders:?}");
}

#[test]
fn reordering_lets_every_kind_of_wait_end() {
    static IS_SET: AtomicU32 = AtomicU32::new(0);
    let device = device_of(&Runtime::builder().reorder(1));
    let streams = [(); 2].map(|()| device.stream().unwrap());
    let waits = offsim::scope(|scope| {
        let polled = scope.offload(&streams[0], (), || ())?;
        while !polled.is_done() {}

        let (called, callback) = channel();
        scope.offload(&streams[0], (), || 7)?.on_completion(move |it| called.send(it).unwrap());
        assert_eq!(callback.recv().unwrap(), Ok(7));

        let waiter = || {
            while IS_SET.load(Relaxed) == 0 {
                std::thread::sleep(Duration::from_millis(1));
            }
        };
        let waiter = scope.offload(&streams[0], (), waiter)?;
        scope.offload(&streams[1], (), || IS_SET.store(1, Relaxed))?;
        waiter.wait()
    });
    assert_eq!(waits, Ok(()));
}
