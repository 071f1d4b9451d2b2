//! The faults that end the host. A signal handler tells of them.

use offsim_domain::check::{Kind, Touch};
use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_linux::stack::Stack;
use offsim_linux::thread::current_handle;
use offsim_ports::Access;

use crate::checker::Checker;
use crate::detectors::pointers;
use crate::draft::{Draft, frames_of};

/// Reports that the host's `instruction` has faulted on a device's `address`. The finding goes to the
/// checker that has a buffer there, or else to the newest.
pub fn host_faulted(device: u32, address: DeviceAddr, access: Access, instruction: HostAddr) {
    let all = Checker::all();
    let owner = all.iter().find_map(|checker| {
        let draft = checker.with_state(|it| pointers::of_host(&it.device(device).buffers, address));
        Some((checker, draft??))
    });
    let newest = || Some((all.last()?, Draft::new(Kind::DeviceAccess, device)));
    let Some((checker, mut draft)) = owner.or_else(newest) else { return };
    let directive =
        checker.with_state(|it| Some(it.operations.get(&current_handle())?.directive.clone()));
    draft.finding.during = directive.flatten();
    draft.finding.touch = Some(Touch { is_write: access == Access::Write, is_on_host: true });
    let stack = Stack::of_fault(instruction.get());
    draft.finding.is_by_mpi = frames_of(&stack).any(|frame| frame.module.contains("/libmpi"));
    draft.frames = Some(stack);
    checker.report(draft);
}

/// Reports that the host is dying of `signal` at its own `address`, if a map's copy has gone there.
pub fn host_crashed(signal: i32, address: HostAddr, access: Access) {
    for checker in Checker::all() {
        checker.detect(|state| {
            let mut copies = state.running_copies.iter();
            copies.find_map(|copy| copy.fault(signal, address, access == Access::Write))
        });
    }
}
