//! Stale and unwritten data.

use offsim_domain::check::Kind;
use offsim_domain::check::shadow::Usage;
use offsim_domain::plan::Way;

use crate::program::{Array, Program, line};

#[test]
fn the_host_is_stale_only_where_a_kernel_has_changed_it() {
    let (program, array) = (Program::instrumented(), Array::new("a", 40_000));
    let a = program.map_to(array);
    program.kernel(a, |device| device.store(a.start + 20_001, &[7]));
    program.load(array, 0..8);
    program.load(array, 20_000..20_001);
    assert_eq!(program.found(), []);
    program.load(array, 20_000..20_004);
    let finding = program.only(Kind::StaleHost, Some("a"));
    assert_eq!(
        (finding.offset, line(finding.kernels.first())),
        (Some(20_001), Some(Program::KERNEL))
    );
}

#[test]
fn an_update_or_a_store_makes_the_host_current() {
    let (program, array) = (Program::instrumented(), Array::new("a", 32));
    let a = program.map_to(array);
    program.kernel(a, |device| device.store(a.start, &[7; 2]));
    program.store(array, 0, 0);
    program.load(array, 0..1);
    program.update(a, Way::ToHost);
    program.load(array, 0..8);
    assert_eq!(program.found(), []);
}

#[test]
fn the_device_is_stale_after_a_store_of_the_hosts() {
    let (program, array) = (Program::instrumented(), Array::new("a", 32));
    let a = program.map_to(array);
    program.store(array, 9, 1);
    program.kernel(a, |device| device.load(a.start, 8));
    assert_eq!(program.found(), []);
    program.kernel(a, |device| device.load(a.start + 8, 8));
    let finding = program.only(Kind::StaleDevice, Some("a"));
    assert!(finding.offset == Some(9) && !finding.host_write.is_empty());
}

#[test]
fn unwritten_bytes_are_found_on_the_device_and_after_they_come_back() {
    let (program, array) = (Program::instrumented(), Array::new("a", 32));
    let a = program.map(0, array, 32, false);
    program.kernel(a, |device| {
        device.store(a.start, &[1; 4]);
        device.load(a.start, 8);
        device.load(a.start + 8, 8);
    });
    program.update(a, Way::ToHost);
    program.load(array, 16..24);
    assert_eq!(program.found(), [8, 16].map(|offset| (Kind::Uninitialized, Some(offset))));
}

#[test]
fn the_host_stays_stale_after_the_unmap_and_in_a_moved_block() {
    let (program, [array, moved]) =
        (Program::instrumented(), ["a", "b"].map(|it| Array::new(it, 32)));
    let a = program.map_to(array);
    program.kernel(a, |device| device.store(a.start + 5, &[7]));
    program.unmap(a);
    program.checker.host_access(array.at(0)..array.at(32), Usage::Move, moved.at(0));
    program.free(array);
    program.load(array, 0..8);
    assert_eq!(program.found(), []);
    program.load(moved, 0..8);
    let finding = program.only(Kind::StaleHost, Some("a"));
    assert_eq!((finding.offset, line(finding.released.as_ref())), (Some(5), Some(Program::EXIT)));
}

#[test]
fn a_pointer_that_a_kernel_attaches_leaves_the_hosts_current() {
    let (program, holder) = (Program::instrumented(), Array::new("holder", 24));
    let (mapped, target) = (program.map_to(holder), program.map_to(Array::new("target", 32)));
    program.kernel(mapped, |device| {
        device.store(
            mapped.start,
            &[target.start, target.start + 8, 7].map(u64::to_ne_bytes).concat(),
        );
    });
    program.load(holder, 0..8);
    program.unmap(mapped);
    program.load(holder, 8..16);
    assert_eq!(program.found(), []);
    program.load(holder, 16..24);
    assert_eq!(program.found(), [(Kind::StaleHost, Some(16))]);
}

#[test]
fn partial_results_may_be_gathered_from_two_devices_again_and_again() {
    let (program, array) = (Program::instrumented(), Array::new("tally", 8));
    let mappings = [0, 1].map(|device| program.map(device, array, 8, true));
    for tallies in [[0, 21], [300, 22], [301, 23_u64]] {
        for (it, tally) in mappings.into_iter().zip(tallies) {
            program.kernel(it, |device| {
                device.load(it.start, 8);
                device.store(it.start, &tally.to_ne_bytes());
            });
        }
        for mapping in mappings {
            program.update(mapping, Way::ToHost);
            program.load(array, 0..8);
        }
    }
    assert_eq!(program.found(), []);
}

#[test]
fn one_devices_result_makes_the_other_stale() {
    let (program, array) = (Program::instrumented(), Array::new("a", 8));
    let [first, second] = [0, 1].map(|device| program.map(device, array, 8, true));
    program.kernel(first, |device| device.store(first.start, &[1]));
    program.update(first, Way::ToHost);
    program.kernel(second, |device| device.load(second.start, 8));
    assert_eq!(program.only(Kind::StaleDevice, Some("a")).device, 1);
}
