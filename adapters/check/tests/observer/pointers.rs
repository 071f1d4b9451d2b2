//! The search for the pointer that has led to the other side's memory.

use offsim_domain::check::shadow::Usage;
use offsim_domain::check::{Callee, Kind};
use offsim_domain::operation::Item;
use offsim_domain::{Address, HostAddr};
use offsim_ports::Detection;

use crate::program::{Array, Program};

#[test]
fn the_argument_just_below_the_address_is_the_pointer() {
    let (program, arrays) = (Program::plain(), ["p", "q", "r"].map(|name| Array::new(name, 32)));
    let address = arrays[1].at(24);
    program.kernel_with(0, arrays.map(Array::pointer).into(), &[], |device| {
        device.tell(Detection::HostMemory, address..address + 1, Usage::Store, 1);
    });
    assert_eq!(program.only(Kind::HostAccess, Some("q")).offset, Some(24));
}

#[test]
fn a_pointer_is_found_in_a_mapped_struct() {
    let (program, target) = (Program::plain(), Array::new("target", 32));
    let (holder, address) = (program.map_to(Array::new("holder", 32)), target.at(4));
    program.kernel(holder, |device| {
        device.put(holder.start + 16, &target.at(0).to_ne_bytes());
        device.tell(Detection::HostMemory, address..address + 1, Usage::Load, 1);
    });
    let finding = program.only(Kind::HostAccess, Some("holder"));
    assert_eq!((finding.pointer, finding.offset), (Some(16), Some(4)));
}

#[test]
fn a_call_names_only_a_pointer_with_that_very_value() {
    let function = (Program::plain as *const ()).addr() as u64;
    for (value, name) in [(function, Some("rule")), (function - 16, None)] {
        let program = Program::plain();
        let rule = Item { base: Some(HostAddr::new(value)), ..Array::new("rule", 8).pointer() };
        program.kernel_with(0, vec![rule], &[], |device| {
            device.tell(Detection::HostCode, function..function + 1, Usage::Load, 1);
        });
        assert!(matches!(program.only(Kind::HostCall, name).callee, Some(Callee::Function(_))));
    }
}
