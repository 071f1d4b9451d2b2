//! What is wrong with a directive's own sections.

use offsim_domain::MapError;
use offsim_domain::check::Kind;

use crate::program::{Array, Program, line};

#[test]
fn an_absent_section_is_counted_from_its_variable() {
    let (program, a) = (Program::plain(), Array::new("a", 32));
    program.refuse(vec![a.item(8..24)], MapError::NotPresent(a.span(8..24)));
    assert_eq!(program.only(Kind::NotPresent, Some("a")).wanted, Some(8..24));
}

#[test]
fn an_overlap_names_the_first_mapping() {
    let (program, a) = (Program::instrumented(), Array::new("a", 32));
    program.map(0, a, 16, true);
    let (wanted, mapped) = (a.span(8..24), a.span(0..16));
    program.refuse(vec![a.item(8..24)], MapError::PartialOverlap { wanted, mapped });
    let finding = program.only(Kind::PartialOverlap, Some("a"));
    assert_eq!((finding.wanted, finding.extent), (Some(8..24), Some(0..16)));
    assert_eq!(line(finding.mapped.as_ref()), Some(Program::ENTER));
}

#[test]
fn a_section_may_end_with_its_block_and_not_after() {
    let (program, a) = (Program::instrumented(), Array::new("a", 32));
    program.unmap(program.map(0, a, 32, false));
    assert_eq!(program.found(), []);
    program.map(0, a, 33, false);
    let finding = program.only(Kind::OversizedSection, Some("a"));
    assert_eq!((finding.wanted, finding.extent), (Some(0..33), Some(0..32)));
}

#[test]
fn an_oversized_section_that_covers_a_neighbour_is_no_overlap() {
    let (program, a) = (Program::instrumented(), Array::new("a", 32));
    let (wanted, mapped) = (a.span(0..100), a.span(48..64));
    program.refuse(vec![a.item(0..100)], MapError::PartialOverlap { wanted, mapped });
    program.only(Kind::OversizedSection, Some("a"));
}
