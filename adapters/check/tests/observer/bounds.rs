//! Red zones, canaries and guard pages.

use offsim_domain::check::Kind;
use offsim_domain::check::shadow::Usage;
use offsim_ports::Detection;

use crate::fake_device::RED_ZONE_LEN;
use crate::program::{Array, Program, line};

#[test]
fn a_canary_shows_a_stray_store_of_a_plain_kernel() {
    let program = Program::plain();
    let a = program.map_to(Array::new("a", 32));
    program.kernel(a, |device| device.put(a.start + 31, &[1]));
    assert_eq!(program.found(), []);
    program.kernel(a, |device| device.put(a.start - 3, &[1]));
    program.unmap(a);
    let finding = program.only(Kind::OutOfBounds, Some("a"));
    assert_eq!((finding.offset, finding.extent), (Some(-3), Some(0..32)));
    assert_eq!(line(finding.during.as_ref()), Some(Program::KERNEL));
}

#[test]
fn a_red_zone_starts_at_the_very_byte_after_the_buffer() {
    let program = Program::instrumented();
    let a = program.map(0, Array::new("a", 32), 13, true);
    program.kernel(a, |device| device.load(a.start + 12, 1));
    assert_eq!(program.found(), []);
    program.kernel(a, |device| device.load(a.start + 12, 4));
    assert_eq!(program.found(), [(Kind::OutOfBounds, Some(13))]);
}

#[test]
fn an_overrun_has_all_that_the_kernel_used() {
    let program = Program::instrumented();
    let a = program.map(0, Array::new("a", 128), 32, true);
    program.kernel(a, |device| (0..25).for_each(|index| device.load(a.start + 4 * index, 4)));
    let finding = program.only(Kind::OutOfBounds, Some("a"));
    assert_eq!((finding.offset, finding.wanted), (Some(32), Some(0..100)));
}

#[test]
fn an_overrun_past_the_hosts_object_has_no_extent_to_suggest() {
    let program = Program::instrumented();
    let a = program.map_to(Array::new("a", 32));
    program.kernel(a, |device| device.load(a.start + 32, 4));
    assert_eq!(program.only(Kind::OutOfBounds, Some("a")).wanted, None);
}

#[test]
fn a_fault_between_two_buffers_belongs_to_the_nearer() {
    let program = Program::plain();
    let [a, b] = ["a", "b"].map(|name| program.map_to(Array::new(name, 32)));
    let far = b.start - 2 * RED_ZONE_LEN;
    program.kernel(a, |it| assert!(it.tell(Detection::GuardPage, far..far + 1, Usage::Store, 1)));
    assert_eq!(program.only(Kind::OutOfBounds, Some("b")).offset, Some(-1024));
}

#[test]
fn a_released_buffer_leaves_no_poison() {
    let program = Program::instrumented();
    let a = program.map(0, Array::new("a", 32), 29, false);
    let reach = a.start - RED_ZONE_LEN..a.start + 29 + RED_ZONE_LEN;
    assert!(reach.clone().all(|at| program.devices[0].poison(at) != 0));
    program.unmap(a);
    assert!(reach.clone().all(|at| program.devices[0].poison(at) == 0));
}
