//! What a library that is not instrumented does with the program's memory during one call.

use std::cell::OnceCell;
use std::ops::Range;

use offsim_linux::stack::caller_of_this_module;

use crate::access::{copy_from, store_block};
use crate::shadow::Poison;

/// A call of a library's function, which is under way.
#[derive(Default)]
pub(crate) struct Call(OnceCell<u64>);

impl Call {
    /// The call's return address. Finding that takes long, so only a use of poisoned bytes asks for it.
    pub(crate) fn caller(&self) -> u64 {
        *self.0.get_or_init(|| caller_of_this_module().unwrap_or(0))
    }

    /// Takes in that the function is about to read `bytes`. They may have padding, so that counts as a copy.
    pub(crate) fn read(&self, bytes: &Range<u64>) {
        if Poison::on(bytes).worst != 0 {
            copy_from(bytes, self.caller());
        }
    }

    /// Takes in that the function is about to write `bytes`.
    pub(crate) fn write(&self, bytes: &Range<u64>) {
        if Poison::on(bytes).worst != 0 {
            store_block(bytes.start, bytes.end - bytes.start, self.caller());
        }
    }
}
