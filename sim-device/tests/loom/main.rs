//! The ring and the doorbell, from their own source files, in the interleavings and with the stale
//! loads that loom explores. `LOOM_MAX_PREEMPTIONS` deepens the search.

#![allow(clippy::unwrap_used)]

#[path = "../../src/shared/channel.rs"]
mod channel;
#[path = "../../src/shared/doorbell.rs"]
mod doorbell;
#[path = "../../src/shared/spin_budget.rs"]
mod spin_budget;
mod sync;

use std::rc::Rc;

use loom::thread::spawn;

use crate::channel::{Channel, DEPTH, Dependency, Ticket};
use crate::spin_budget::SpinBudget;
use crate::sync::{Message, model};

/// A value of all zeros, as in a fresh shared file.
fn zeroed<T>() -> Rc<T> {
    // SAFETY: it is used for channels and messages, for which zeros are valid.
    unsafe { Rc::new_zeroed().assume_init() }
}

/// Asks for `input` to be multiplied by 3.
fn request(channel: &Channel, number: u64, input: u8, after: &[Dependency]) {
    // SAFETY: each test makes a request only once the slot's last call is collected, and loom fails
    // an execution in which the device still uses the slot. Both lengths are 1.
    unsafe { channel.request(number, 3, &[input], 1, after) };
}

fn collect(channel: &Channel, number: u64) -> u8 {
    let (budget, is_answered) = (SpinBudget::with_sleep_limit(), || channel.is_answered(number));
    if number.is_multiple_of(2) {
        channel.progress_doorbell.wait_briefly(&budget, std::time::Duration::MAX, is_answered);
    } else {
        channel.progress_doorbell.wait(&budget, is_answered);
    }
    assert_eq!(channel.check_reply(number), Ok(true));
    let mut output = 0;
    // SAFETY: `output` is one writable byte.
    unsafe { channel.take_output(number, &raw mut output, 1) };
    output
}

/// Serves one call as a device's thread does. Its dependencies are on the channel `other`.
fn serve(channel: &Channel, number: u64, other: &Channel, kernel: impl FnOnce()) {
    let budget = SpinBudget::default();
    channel.request_doorbell.wait(&budget, || channel.is_requested(number));
    for dependency in channel.dependencies(number) {
        other.progress_doorbell.wait(&budget, || other.has_met(dependency));
    }
    let multiply = |factor, input: &[u8], output: &mut [u8]| {
        kernel();
        output[0] = input[0] * factor as u8;
        1
    };
    // SAFETY: the wait above has seen the request, and each channel has one serving thread.
    unsafe { channel.answer(number, multiply) };
}

/// Starts a device's thread that serves these calls.
fn device(channel: &Rc<Channel>, numbers: &'static [u64]) -> loom::thread::JoinHandle<()> {
    let channel = Rc::clone(channel);
    spawn(move || numbers.iter().for_each(|&number| serve(&channel, number, &channel, || ())))
}

#[test]
fn a_slot_changes_hands_and_is_used_again() {
    const NEXT_LAP: u64 = 1 + DEPTH as u64;
    model(2, || {
        let channel = zeroed();
        let device = device(&channel, &[1, NEXT_LAP]);
        for (number, input) in [(1, 5), (NEXT_LAP, 7)] {
            request(&channel, number, input, &[]);
            assert!(channel.check_reply(number).is_ok());
            assert_eq!(collect(&channel, number), 3 * input);
        }
        device.join().unwrap();
    });
}

#[test]
fn queued_calls_are_answered_in_order() {
    model(2, || {
        let channel = zeroed();
        let device = device(&channel, &[1, 2]);
        request(&channel, 1, 5, &[]);
        request(&channel, 2, 7, &[]);
        assert_eq!(collect(&channel, 2), 21);
        assert_eq!(channel.check_reply(1), Ok(true));
        device.join().unwrap();
    });
}

#[test]
fn every_waiter_is_woken() {
    model(2, || {
        let channel = zeroed::<Channel>();
        request(&channel, 1, 5, &[]);
        let waiters = [Rc::clone(&channel), Rc::clone(&channel)];
        let waiters = waiters.map(|channel| spawn(move || collect(&channel, 1)));
        serve(&channel, 1, &channel, || ());
        assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [15, 15]);
    });
}

#[test]
fn a_call_sees_what_its_dependency_wrote() {
    fn after(dependency: fn(Ticket) -> Dependency, meet: fn(&Channel, &Message)) {
        let (first, second, buffer) = (zeroed::<Channel>(), zeroed(), zeroed::<Message>());
        request(&first, 1, 5, &[]);
        request(&second, 1, 7, &[dependency(Ticket { channel: 1, number: 1 })]);
        let (other, read) = (Rc::clone(&first), Rc::clone(&buffer));
        let reader = spawn(move || serve(&second, 1, &other, || _ = read.for_reading()));
        meet(&first, &buffer);
        reader.join().unwrap();
    }
    model(4, || {
        after(Dependency::Call, |channel, buffer| {
            serve(channel, 1, channel, || _ = buffer.for_writing());
        });
    });
    model(4, || {
        after(Dependency::Copy, |channel, buffer| {
            buffer.for_writing();
            channel.announce_copy(1);
        });
    });
}
