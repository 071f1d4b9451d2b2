//! Holding `nowait` work back, and running it in an order that a seed chooses.
//!
//! libomp decides when a task is ready, and sees the program's waits, which we do not. So the work
//! that is ready gathers here until nothing more has come for a while, and then goes one at a time.
//! Its rank depends on what it is, since the order in which libomp's threads arrive is chance.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::runtime::Runtime;

/// A trait for work that we see when the program asks for it, and so in the program's order.
pub(crate) fn next_number() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    COUNT.fetch_add(1, Relaxed)
}

/// Runs `work` when its turn has come. Its `traits` must be the same in every run of the program.
pub(crate) fn in_turn<T>(traits: impl IntoIterator<Item = u64>, work: impl FnOnce() -> T) -> T {
    match Runtime::get().and_then(|runtime| runtime.engine.scheduler()) {
        Some(scheduler) => scheduler.run_task(traits, work),
        None => work(),
    }
}
