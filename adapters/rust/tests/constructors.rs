//! A device runs the constructors that are linked after offsim's own.

#![allow(clippy::unwrap_used)]

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use offsim::Runtime;

static CONSTRUCTED: AtomicU32 = AtomicU32::new(0);
static SEEN_FROM_CONSTRUCTOR: AtomicU32 = AtomicU32::new(0);

fn constructed_on_device() -> u32 {
    Runtime::new().unwrap().device(0).unwrap().offload((), || CONSTRUCTED.load(SeqCst)).unwrap()
}

/// The linker sorts entries by the number in their section's name, and offsim's counts as 65,536.
#[used]
#[unsafe(link_section = ".init_array.70000")]
static CONSTRUCTORS: [extern "C" fn(); 2] = {
    extern "C" fn construct() {
        CONSTRUCTED.fetch_add(1, SeqCst);
    }
    extern "C" fn offload() {
        SEEN_FROM_CONSTRUCTOR.store(constructed_on_device(), SeqCst);
    }
    [construct, offload]
};

#[test]
fn a_later_constructor_runs_once_on_the_device() {
    assert_eq!(constructed_on_device(), 1);
}

#[test]
fn a_later_constructor_may_offload() {
    assert_eq!(SEEN_FROM_CONSTRUCTOR.load(SeqCst), 1);
}
