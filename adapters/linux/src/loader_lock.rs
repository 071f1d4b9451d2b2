//! Finding out whether a thread holds the dynamic loader's lock, as it does in a constructor.

use std::sync::Arc;
use std::time::Duration;

use crate::library::Symbol;
use crate::sync::{Condvar, Mutex};
use crate::thread::spawn_quiet;

/// How often, and for how long each time, another thread may try to get the lock.
const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_millis(200);

/// Whether the calling thread holds the loader's lock.
///
/// No function of glibc tells. But the lock is recursive, so it is ours if we can take it again and
/// again while a new thread cannot. Without a new thread, the answer is `true`.
///
/// This waits while another thread holds the lock, and for most of a second if the answer is `true`.
pub fn is_held_by_caller() -> bool {
    let take_and_release = || Symbol::global(c"malloc");
    let probe = Arc::new((Mutex::new(false), Condvar::new()));
    let shared = Arc::clone(&probe);
    let started = spawn_quiet(c"offsim-probe", None, move || {
        take_and_release();
        *shared.0.lock() = true;
        shared.1.notify_all();
    });
    let (has_passed, passed) = &*probe;
    started.is_err()
        || (0..ROUNDS).all(|_| {
            take_and_release();
            !*passed.wait_while_for(has_passed.lock(), |has_passed| !*has_passed, ROUND)
        })
}
