//! Faults that end a process.

use offsim_domain::check::shadow::Usage;
use offsim_domain::check::{Crash, Kind};
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::source::Verb;
use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_ports::observer::{Edge, Step};
use offsim_ports::{Access, Detection};

use crate::program::{Array, Program, line, operation};

#[test]
fn a_kernels_crash_has_its_signal_its_stack_and_its_region() {
    let program = Program::plain();
    let crash = Detection::Crash { signal: 11, is_stack_overflow: false };
    program
        .kernel_with(0, Vec::new(), &[], |device| _ = device.tell(crash, 8..9, Usage::Store, 77));
    let finding = program.only(Kind::Crash, None);
    assert_eq!(finding.crash, Some(Crash { signal: 11, is_null: true, is_stack_overflow: false }));
    assert_eq!(
        (finding.frames[0].address, line(finding.during.as_ref())),
        (77, Some(Program::KERNEL))
    );
}

#[test]
fn a_fault_of_the_hosts_is_a_finding_only_within_a_running_copy() {
    let (program, a) = (Program::plain(), Array::new("a", 32));
    let (mapping, fault) = (program.map_to(a), HostAddr::new(a.at(9)));
    offsim_check::host_crashed(11, fault, Access::Read);
    assert_eq!(program.found(), []);
    let update = operation(Verb::Update, Program::UPDATE, vec![a.item(a.all())]);
    let (host, address) = (&Section::from(a.span(a.all())), DeviceAddr::new(mapping.start));
    program.step(
        0,
        Some(&update),
        Edge::Begin,
        Step::Copy { item: 0, way: Way::ToDevice, host, address, shape: host.shape() },
    );
    offsim_check::host_crashed(11, fault, Access::Read);
    assert_eq!(line(program.only(Kind::Crash, Some("a")).during.as_ref()), Some(Program::UPDATE));
}
