//! Stores that other threads make while the checker changes poison.
//!
//! Each test stores the value that is there already. The removed poison is then the only evidence of
//! the store, so if the checker puts that poison back, the next load is a false alarm.

use offsim_domain::check::Kind;
use offsim_domain::check::shadow::FILLER;
use offsim_linux::asan::BYTE_MASKS;

use crate::program::{Array, Program};

#[test]
fn a_store_of_the_hosts_is_not_lost_while_a_kernel_starts() {
    let (program, array) = (Program::instrumented(), Array::new("a", 32));
    let a = program.map_to(array);
    program.kernel(a, |device| device.store(a.start, &[7; 2]));
    program.store(array, 20, 1);
    // The checker reads the host's poison, then the device's bytes, and then changes that poison.
    let device = &program.devices[0];
    device.interrupt_after_read(a.start..a.start + 1, move |_| array.finish_store(0, 0));
    program.kernel(a, |_| {});
    assert!(device.was_interrupted());
    program.load(array, 0..1);
    assert_eq!(program.found(), []);
    program.load(array, 1..2);
    assert_eq!(program.found(), [(Kind::StaleHost, Some(1))]);
}

#[test]
fn a_store_of_a_kernels_is_not_lost_while_the_host_compares() {
    let (program, array) = (Program::instrumented(), Array::new("a", 32));
    let a = program.map(0, array, 32, false);
    program.kernel(a, |device| {
        // This store is unseen, so the checker itself unpoisons a byte of the same granule.
        device.put(a.start + 1, &[1]);
        // The checker reads the masks once to compare, and once more just before it changes them.
        device.interrupt_after_read(BYTE_MASKS, move |device| {
            device.interrupt_after_read(BYTE_MASKS, move |device| device.store(a.start, &[FILLER]));
        });
        program.load(array, 24..32);
        assert!(device.was_interrupted());
        device.load(a.start, 1);
        assert_eq!(program.found(), []);
        device.load(a.start + 2, 1);
    });
    assert_eq!(program.found(), [(Kind::Uninitialized, Some(2))]);
}
