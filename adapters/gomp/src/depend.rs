//! `depend` clauses, in the form that GCC's library takes.

use std::ffi::c_void;

use offsim_domain::order::{Dependence, DependenceKind};

/// A directive's list of dependences, or null.
pub(crate) type Depend = *mut *mut c_void;

/// The items of `list`.
///
/// The old form has a count, the number of `out` items, and the addresses with those first. The new form
/// has a zero, a count, the numbers of `out`, `mutexinoutset` and `in` items, and the addresses in that
/// order. Any further items are pointers to an address and a type.
///
/// # Safety
/// `list` is null, or is as the compiler makes it.
pub(crate) unsafe fn read(list: Depend) -> Vec<Dependence> {
    const IN: u64 = 1;
    const INOUTSET: u64 = 5;
    if list.is_null() {
        return Vec::new();
    }
    // SAFETY: the list has the header of one of the two forms, and as many items as that says. An item that
    // is an object points at two words.
    let word = |list: Depend, index: u64| unsafe { *list.add(index as usize) };
    let number = |index| word(list, index).addr() as u64;
    let (first, count, outs, plain) = match number(0) {
        0 => (5, number(1), number(2) + number(3), number(2) + number(3) + number(4)),
        count => (2, count, number(1), count),
    };
    let item = |index: u64| {
        let (address, kind) = if index < plain {
            (
                number(first + index),
                if index < outs { DependenceKind::Out } else { DependenceKind::In },
            )
        } else {
            let [address, kind] =
                [0, 1].map(|at| word(word(list, first + index).cast(), at).addr() as u64);
            let kind = match kind {
                IN => DependenceKind::In,
                INOUTSET => DependenceKind::Set,
                _ => DependenceKind::Out,
            };
            (address, kind)
        };
        if (address, kind) == (0, DependenceKind::Out) {
            Dependence::ALL
        } else {
            Dependence { address, kind }
        }
    };
    (0..count).map(item).collect()
}
