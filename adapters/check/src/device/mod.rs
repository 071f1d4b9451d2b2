//! The checker's part on a device: it finds out what a kernel accesses, and where that races.
//!
//! Those two need every access of the kernel, which would be far too many to ask the host about. So the
//! host leaves an [`Inquiry`] in the device's mailbox, and fetches the answer when the kernel is over.
//!
//! For races, OpenMP's own library still makes the teams and the threads. They take turns, in an order
//! that is the same on every run. The compiler has marked the start of each iteration of a parallel
//! loop, and each iteration counts as a thread of its own.

mod footprint;
mod monitor;
mod places;
mod races;
mod runs;
mod schedule;
mod search;
mod strands;
mod turns;

use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::check::{Inquiry, KernelReport};
use offsim_linux::asan::ShadowMemory;
use offsim_linux::sync::Mutex;

pub use self::footprint::traced;
pub use self::monitor::{KernelMonitor, WATCHED_BY_SIZE, event, freed, watched};

/// The latest answer, which the host reads through the mailbox.
static ANSWER: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// Runs `kernel`, and answers the host's inquiry about it if there is one. Before a search for races it
/// calls `prepare`, which must see to it that [`KernelMonitor`] hears from OpenMP's library.
pub fn run_kernel(memory: ShadowMemory, prepare: impl FnOnce(), kernel: impl FnOnce()) {
    let mailbox = memory.mailbox();
    let inquiry = Inquiry::from_bits_truncate(mailbox.inquiry.swap(0, Relaxed));
    if inquiry.is_empty() {
        return kernel();
    }
    let mut answer = ANSWER.lock();
    let mut report = KernelReport::default();
    // An image's constructors, or a kernel that ran beside the last one, may have left accesses.
    footprint::take();
    if inquiry.contains(Inquiry::RACES) {
        prepare();
        (report.races, report.gaps) = monitor::search(memory, kernel);
    } else {
        kernel();
    }
    report.footprint = footprint::take();
    // The report has no map, so this cannot fail. The host would report an empty answer as missing.
    *answer = serde_json::to_vec(&report).unwrap_or_default();
    for (word, value) in mailbox.answer.iter().zip([answer.as_ptr().addr(), answer.len()]) {
        word.store(value as u64, Relaxed);
    }
}
