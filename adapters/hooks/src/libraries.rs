//! What a library that is not instrumented does with the program's memory during one call.
//!
//! Finding a call's return address takes long, so only a use of poisoned bytes asks for it.

use std::ops::Range;

use offsim_domain::check::shadow::{FILLER, Usage};
use offsim_linux::asan::WATCHED;
use offsim_linux::stack::Call;
use offsim_ports::hooks::Event;

use crate::access::{copy_from, store_block};
use crate::checker;
use crate::shadow::{self, Poison};

/// Makes sure that no page of `bytes` is protected, since a system call may be about to use them.
#[inline]
pub(crate) fn expose(bytes: &Range<u64>) {
    if shadow::memory().mailbox().protects() {
        checker::announce(&Event::Exposed { start: bytes.start, len: bytes.end - bytes.start });
    }
}

/// Takes in that `call` is about to read `bytes`. They may have padding, so that counts as a copy.
pub(crate) fn read(bytes: &Range<u64>, call: &Call) {
    expose(bytes);
    if Poison::on(bytes).worst != 0 {
        copy_from(bytes, call.caller());
    }
}

/// Does as [`read`] for data that leaves the process, where no later use of it can be seen. If nothing has written
/// any of it, that counts as its use.
pub(crate) fn send(runs: &[Range<u64>], call: &Call) {
    for run in runs {
        read(run, call);
    }
    let is_unwritten = |run: &Range<u64>| {
        // SAFETY: the call is about to read these bytes, and they are all poisoned, so they are mapped data.
        let is_filler = |address| unsafe { (address as *const u8).read_volatile() } == FILLER;
        Poison::on(run).count == run.end - run.start && run.clone().all(is_filler)
    };
    if let Some(first) = runs.first().filter(|it| !it.is_empty() && runs.iter().all(is_unwritten)) {
        checker::tell(first, Usage::Load, call.caller());
    }
}

/// Takes in that `call` may write any of `bytes`. They keep their poison until it is known to have.
pub(crate) fn reserve(bytes: &Range<u64>, call: &Call) {
    expose(bytes);
    if Poison::on(bytes).worst == WATCHED {
        checker::tell(bytes, Usage::Store, call.caller());
    }
}

/// Takes in that `call` is about to write `bytes`.
pub(crate) fn write(bytes: &Range<u64>, call: &Call) {
    expose(bytes);
    if Poison::on(bytes).worst != 0 {
        store_block(bytes.start, bytes.end - bytes.start, call.caller());
    }
}
