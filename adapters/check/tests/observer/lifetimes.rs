//! Buffers that are released too early, too late or never.

use offsim_domain::check::Kind;
use offsim_domain::check::shadow::Usage;
use offsim_domain::plan::Way;
use offsim_ports::Detection;
use offsim_ports::observer::{Edge, Step};

use crate::program::{Array, Program, line};

#[test]
fn a_fault_in_a_released_buffer_names_both_ends_of_its_life() {
    let program = Program::plain();
    let a = program.map_to(Array::new("a", 32));
    program.unmap(a);
    program.kernel(a, |it| {
        _ = it.tell(Detection::GuardPage, a.start + 4..a.start + 5, Usage::Load, 1);
    });
    let finding = program.only(Kind::UseAfterUnmap, Some("a"));
    let lines = [finding.mapped, finding.released].map(|it| line(it.as_ref()));
    assert_eq!((finding.offset, lines), (Some(4), [Some(Program::ENTER), Some(Program::EXIT)]));
}

#[test]
fn only_a_live_mapping_leaks() {
    let program = Program::plain();
    let [a, _] = ["a", "b"].map(|name| program.map_to(Array::new(name, 8)));
    program.allocate(0, None, None, 64, false);
    program.unmap(a);
    assert_eq!((program.checker.leaks().len(), program.found()), (1, vec![]));
    program.step(0, None, Edge::Begin, Step::Stop);
    program.only(Kind::Leak, Some("b"));
}

#[test]
fn a_program_that_ends_early_leaks_nothing() {
    let program = Program::plain();
    program.map_to(Array::new("a", 8));
    program.checker.abandon();
    program.step(0, None, Edge::Begin, Step::Stop);
    assert_eq!(program.found(), []);
}

#[test]
fn freeing_just_before_the_unmap_is_harmless() {
    let (program, array) = (Program::instrumented(), Array::new("a", 32));
    let a = program.map_to(array);
    program.free(array);
    program.kernel(a, |_| {});
    program.unmap(a);
    assert_eq!(program.found(), []);
}

#[test]
fn a_use_or_a_copy_of_a_freed_mapping_is_reported_at_the_free() {
    for is_copy in [false, true] {
        let (program, array) = (Program::instrumented(), Array::new("a", 32));
        let a = program.map_to(array);
        program.free(array);
        if is_copy {
            program.update(a, Way::ToHost);
        } else {
            program.kernel(a, |device| device.load(a.start, 4));
        }
        let finding = program.only(Kind::FreedWhileMapped, Some("a"));
        let used = if is_copy { Program::UPDATE } else { Program::KERNEL };
        assert_eq!(
            (line(finding.during.as_ref()), &*finding.frames[0].module),
            (Some(used), "/proc/self/exe")
        );
    }
}
