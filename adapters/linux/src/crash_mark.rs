//! Leaving word of a crash in shared memory, for a process that cannot learn how this one ended.
//!
//! Only a parent gets a process's exit status, and a script may ignore it. A crash may come while
//! `malloc` holds its lock, so all that is done about it is one atomic store.

use std::ptr::{NonNull, null_mut};
use std::sync::Once;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use crate::process::at_fork_in_child;

/// The words that a crash sets. A process seldom has more than one.
static WORDS: [AtomicPtr<AtomicU64>; 16] = [const { AtomicPtr::new(null_mut()) }; _];

/// A word that is set to the signal's number if [`die_of`](crate::signal::die_of) ends the process.
#[derive(Debug)]
pub(crate) struct CrashMark(&'static AtomicPtr<AtomicU64>);

impl CrashMark {
    /// There is no mark if the process has 16 already, which then speak for it.
    ///
    /// # Safety
    /// In this process, `word` stays valid unless [`Self::withdraw`] has returned true.
    pub(crate) unsafe fn new(word: NonNull<AtomicU64>) -> Option<Self> {
        static FORK_HANDLER: Once = Once::new();
        FORK_HANDLER.call_once(|| at_fork_in_child(forget_all));
        let take = |slot: &&AtomicPtr<_>| {
            slot.compare_exchange(null_mut(), word.as_ptr(), AcqRel, Relaxed).is_ok()
        };
        WORDS.iter().find(take).map(Self)
    }

    /// Says whether the word is free again. If not, a crashing thread is about to set it.
    pub(crate) fn withdraw(self) -> bool {
        !self.0.swap(null_mut(), AcqRel).is_null()
    }
}

/// Sets every word to `signal`. A signal handler may call this.
pub(crate) fn set_all(signal: u64) {
    for word in WORDS.iter().filter_map(|slot| NonNull::new(slot.swap(null_mut(), AcqRel))) {
        // SAFETY: the word was still in its slot, so `withdraw` has not returned true, and now cannot.
        unsafe { word.as_ref() }.store(signal, Relaxed);
    }
}

/// A forked child's crash is not its parent's.
extern "C" fn forget_all() {
    for slot in &WORDS {
        slot.store(null_mut(), Relaxed);
    }
}
