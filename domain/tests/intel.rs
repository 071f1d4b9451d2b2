//! Intel's planner and the table, with no device.

#![allow(clippy::unwrap_used)]

use offsim_domain::intel::{self, CeanDim, Direction, Parameter, Storage};
use offsim_domain::plan::Plan;
use offsim_domain::table::Table;
use offsim_domain::{Address, ByteLen, HostAddr, MapError, PlanError, Span};

fn span(start: u64, end: u64) -> Span<HostAddr> {
    Span::new(HostAddr::new((1 << 20) + start), ByteLen::new(end - start)).unwrap()
}

fn pointer(start: u64, end: u64, alloc_if: bool, free_if: bool) -> Parameter<'static> {
    let storage = Storage::Associated { alloc_if, free_if };
    Parameter::Pointer { span: span(start, end), direction: Direction::In, storage }
}

fn begin(table: &mut Table, var: Parameter<'_>) -> Result<Plan, PlanError> {
    let mut plan = Plan::default();
    let planned = table.plan(&mut plan, |planning| intel::call(planning, None, &[var]));
    planned.map(|()| plan).map_err(|stopped| stopped.error)
}

/// Returns the number of buffers that the offload releases.
fn offload(table: &mut Table, var: Parameter<'_>) -> Result<usize, PlanError> {
    let (mut plan, mut released) = (begin(table, var)?, 0);
    table.finish(&mut plan, |_| released += 1);
    Ok(released)
}

#[test]
fn memory_goes_with_the_last_of_its_references() {
    let table = &mut Table::default();
    let steps = [(true, false), (true, false), (true, true), (false, true), (false, true)];
    let released =
        steps.map(|(alloc_if, free_if)| offload(table, pointer(0, 64, alloc_if, free_if)));
    assert_eq!(released, [0, 0, 0, 0, 1].map(Ok));
}

#[test]
fn ranges_that_are_not_wholly_allocated_are_refused() {
    let table = &mut Table::default();
    offload(table, pointer(0, 64, true, false)).unwrap();
    let overlap = MapError::PartialOverlap { wanted: span(60, 70), mapped: span(0, 64) };
    assert_eq!(offload(table, pointer(60, 70, true, true)), Err(overlap.into()));
    assert_eq!(
        offload(table, pointer(64, 70, false, false)),
        Err(MapError::NotPresent(span(64, 70)).into())
    );
    let dims = [CeanDim { size: 4, start: 15, length: 2, stride: 1 }];
    let section = Parameter::Cean {
        array: span(0, 64),
        dims: &dims,
        direction: Direction::In,
        storage: Storage::Automatic,
    };
    let outside = MapError::OutsideAllocation { section: span(60, 68), allocation: span(0, 64) };
    assert_eq!(offload(table, section), Err(outside.into()));
    assert_eq!(table.len(), 1);
}

#[test]
fn a_failed_offload_frees_nothing() {
    let table = &mut Table::default();
    offload(table, pointer(0, 64, true, false)).unwrap();
    let mut plan = begin(table, pointer(0, 64, false, true)).unwrap();
    table.abandon(&mut plan, |_| panic!("the buffer must stay"));
    assert_eq!(offload(table, pointer(0, 64, false, true)), Ok(1));
}

#[test]
fn later_plans_see_a_queued_offload_as_done_while_it_keeps_its_buffer() {
    let table = &mut Table::default();
    let mut queued =
        [pointer(0, 64, true, false), pointer(0, 8, false, true), pointer(0, 100, true, true)].map(
            |var| {
                let mut plan = begin(table, var).unwrap();
                table.commit(&mut plan);
                plan
            },
        );
    assert_eq!(
        begin(table, pointer(0, 8, false, false)).err(),
        Some(MapError::NotPresent(span(0, 8)).into())
    );
    let alive = queued.each_mut().map(|plan| {
        table.finish(plan, drop);
        table.len()
    });
    assert_eq!(alive, [2, 1, 0]);
}
