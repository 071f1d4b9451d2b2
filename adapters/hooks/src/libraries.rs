//! What a library that is not instrumented does with the program's memory during one call.
//!
//! Finding a call's return address takes long, so only a use of poisoned bytes asks for it.

use std::ops::Range;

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

/// Takes in that `call` is about to write `bytes`.
pub(crate) fn write(bytes: &Range<u64>, call: &Call) {
    expose(bytes);
    if Poison::on(bytes).worst != 0 {
        store_block(bytes.start, bytes.end - bytes.start, call.caller());
    }
}
