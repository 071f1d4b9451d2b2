//! The OpenMP planner and the table, with no device.

#![allow(clippy::unwrap_used)]

use offsim_domain::openmp::{
    self, Base, MapItem, Mapping, Modifiers, Motion, MotionData, Resolved, Role, Step, StridedAxis,
    StridedSection,
};
use offsim_domain::plan::{Backing, Plan, SlotBuffer, Transfer, Word};
use offsim_domain::table::{Stopped, Table};
use offsim_domain::{Address, ByteLen, HostAddr, HostMemory, MapError, PlanError, Span};

const TO: Modifiers = Modifiers::TO;
const FROM: Modifiers = Modifiers::FROM;
/// Addresses in these tests are counted from here.
const ORIGIN: u64 = 1 << 20;

/// Every pointer in it has the value 1000.
struct Memory;

impl HostMemory for Memory {
    fn read(&self, _: HostAddr, bytes: &mut [u8]) {
        bytes.copy_from_slice(&at(1000).get().to_ne_bytes());
    }
}

fn at(offset: u64) -> HostAddr {
    HostAddr::new(ORIGIN + offset)
}

fn span(start: u64, end: u64) -> Span<HostAddr> {
    Span::new(at(start), ByteLen::new(end - start)).unwrap()
}

fn item(base: Base, start: u64, end: u64, modifiers: Modifiers, role: Role) -> MapItem {
    MapItem::Map(Mapping { base, span: span(start, end), modifiers, role })
}

fn map(start: u64, end: u64, modifiers: Modifiers) -> MapItem {
    item(Base::Direct(at(start)), start, end, modifiers, Role::None)
}

/// 80 bytes behind the pointer at `pointer`.
fn pointee(pointer: u64, modifiers: Modifiers) -> MapItem {
    item(Base::Pointer(at(pointer)), 1000, 1080, modifiers, Role::None)
}

fn ranges(transfers: &[Transfer]) -> Vec<(u64, u64)> {
    let runs = transfers.iter().flat_map(|transfer| transfer.host.runs());
    runs.map(|run| (run.start().get() - ORIGIN, run.end().get() - ORIGIN)).collect()
}

#[derive(Default)]
struct Device {
    table: Table,
}

impl Device {
    fn begin_enter(&mut self, items: &[MapItem]) -> Result<Plan, Stopped> {
        let (mut plan, resolved) = (Plan::default(), &mut Resolved::default());
        self.table.plan(&mut plan, |planning| openmp::enter(planning, &Memory, items, resolved))?;
        Ok(plan)
    }

    fn begin_exit(&mut self, items: &[MapItem]) -> Result<Plan, Stopped> {
        let (mut plan, resolved) = (Plan::default(), &mut Resolved::default());
        self.table.plan(&mut plan, |planning| openmp::exit(planning, items, resolved))?;
        Ok(plan)
    }

    fn finish(&mut self, mut plan: Plan) -> Plan {
        self.table.finish(&mut plan, drop);
        plan
    }

    fn enter(&mut self, items: &[MapItem]) -> Plan {
        let plan = self.begin_enter(items).unwrap();
        self.finish(plan)
    }

    fn exit(&mut self, items: &[MapItem]) -> Plan {
        let plan = self.begin_exit(items).unwrap();
        self.finish(plan)
    }

    fn update_to(&mut self, data: MotionData) -> Result<Vec<(u64, u64)>, PlanError> {
        let (mut plan, motions) = (Plan::default(), [Motion { data, modifiers: TO }]);
        let planned = self.table.plan(&mut plan, |planning| openmp::update(planning, &motions));
        planned.map_err(|stopped| stopped.error)?;
        Ok(ranges(self.finish(plan).copies_in()))
    }
}

#[test]
fn a_construct_counts_an_association_once() {
    let mut device = Device::default();
    let entered = device.enter(&[map(0, 64, Modifiers::empty()), map(8, 16, TO), map(32, 40, TO)]);
    assert_eq!(ranges(entered.copies_in()), [(8, 16), (32, 40)]);
    assert_eq!(ranges(device.exit(&[map(32, 40, FROM)]).copies_out()), [(32, 40)]);
    assert!(device.table.is_empty());
}

#[test]
fn a_refused_plan_changes_nothing() {
    let mut device = Device::default();
    device.enter(&[map(0, 64, TO)]);
    let refused =
        device.begin_enter(&[map(0, 8, TO), map(100, 108, TO), pointee(8, TO), map(60, 68, TO)]);
    let error = MapError::PartialOverlap { wanted: span(60, 68), mapped: span(0, 64) }.into();
    assert_eq!(refused.err(), Some(Stopped { error, item: 3 }));
    assert_eq!(device.table.len(), 1);
    assert_eq!(ranges(device.exit(&[map(0, 64, FROM)]).copies_out()), [(0, 64)]);
}

#[test]
fn an_abandoned_plan_gives_back_its_references_and_attachments() {
    let mut device = Device::default();
    device.enter(&[map(0, 64, TO)]);
    let mut plan = device.begin_enter(&[map(0, 64, TO), pointee(8, TO)]).unwrap();
    let mut released = 0;
    device.table.abandon(&mut plan, |_| released += 1);
    assert_eq!((released, device.table.len()), (1, 1));
    assert_eq!(ranges(device.exit(&[map(0, 64, FROM)]).copies_out()), [(0, 64)]);
}

#[test]
fn a_mapping_in_flight_stops_only_the_plans_that_need_it() {
    let mut device = Device::default();
    let is_blocked = |device: &mut Device, start, end| {
        device
            .begin_enter(&[map(start, end, TO)])
            .is_err_and(|stop| stop.error == PlanError::InFlight)
    };
    let mut filling = device.begin_enter(&[map(0, 64, TO)]).unwrap();
    assert!(is_blocked(&mut device, 0, 8));
    device.enter(&[map(64, 72, TO)]);
    device.table.settle(&mut filling);
    assert!(device.enter(&[map(0, 8, TO)]).copies_in().is_empty());
    device.finish(filling);

    let emptying = device.begin_exit(&[map(0, 64, FROM | Modifiers::DELETE)]).unwrap();
    assert!(is_blocked(&mut device, 0, 8));
    device.finish(emptying);
    assert_eq!(ranges(device.enter(&[map(0, 8, TO)]).copies_in()), [(0, 8)]);
}

#[test]
fn a_buffer_outlives_the_plans_that_use_it() {
    let mut device = Device::default();
    device.enter(&[map(0, 64, TO)]);
    let (mut updating, motions) =
        (Plan::default(), [Motion { data: MotionData::Contiguous(span(0, 8)), modifiers: TO }]);
    device.table.plan(&mut updating, |planning| openmp::update(planning, &motions)).unwrap();
    device.exit(&[map(0, 64, Modifiers::DELETE)]);
    assert_eq!(device.table.len(), 1);
    device.finish(updating);
    assert!(device.table.is_empty());
}

#[test]
fn copies_step_around_attached_pointers() {
    let mut device = Device::default();
    let items = [map(0, 32, TO | FROM), pointee(8, TO | Modifiers::MEMBER)];
    assert_eq!(device.enter(&items).pointers().len(), 1);
    assert!(device.enter(&items).pointers().is_empty(), "it is attached already");
    assert_eq!(device.update_to(MotionData::Contiguous(span(4, 32))).unwrap(), [(4, 8), (16, 32)]);
    assert_eq!(device.update_to(MotionData::Contiguous(span(12, 20))).unwrap(), [(16, 20)]);
    device.exit(&items);
    assert_eq!(ranges(device.exit(&items).copies_out()), [(0, 8), (16, 32)]);
    assert!(device.table.is_empty());
}

#[test]
fn a_pointer_is_attached_again_when_its_target_is_mapped_again() {
    let mut device = Device::default();
    device.enter(&[map(0, 32, TO)]);
    for _ in 0..2 {
        assert_eq!(device.enter(&[pointee(8, TO)]).pointers().len(), 1);
        device.exit(&[pointee(8, FROM)]);
        assert_eq!(device.table.len(), 1);
    }
}

#[test]
fn a_pointer_that_was_mapped_only_to_be_attached_goes_with_its_item() {
    let mut device = Device::default();
    device.enter(&[pointee(8, TO)]);
    device.enter(&[pointee(8, TO)]);
    device.exit(&[pointee(8, FROM)]);
    assert_eq!(device.table.len(), 2);
    device.exit(&[pointee(8, FROM)]);
    assert!(device.table.is_empty());
}

#[test]
fn a_bare_pointer_reaches_from_its_base_to_its_end() {
    let mut device = Device::default();
    device.enter(&[item(Base::Direct(at(100)), 120, 140, TO, Role::None)]);
    let offsets = [99, 100, 139, 140].map(|pointer| {
        let items =
            [item(Base::Direct(at(pointer)), pointer, pointer, Modifiers::empty(), Role::Answer)];
        match device.enter(&items).answers()[0].1 {
            Word::Address(_, offset) => Some(offset),
            Word::Literal(_) | Word::Element(_) => None,
        }
    });
    assert_eq!(offsets, [None, Some(-20), Some(19), None]);
}

#[test]
fn an_implicit_item_moves_only_the_part_that_is_mapped() {
    let mut device = Device::default();
    let items = [map(16, 32, Modifiers::empty()), map(0, 64, TO | FROM | Modifiers::IMPLICIT)];
    assert_eq!(ranges(device.enter(&items).copies_in()), [(16, 32)]);
    assert_eq!(ranges(device.exit(&items).copies_out()), [(16, 32)]);
}

#[test]
fn delete_leaves_held_references() {
    let mut device = Device::default();
    device.enter(&[map(0, 8, TO | Modifiers::HOLD)]);
    device.enter(&[map(0, 8, TO)]);
    assert!(device.exit(&[map(0, 8, FROM | Modifiers::DELETE)]).copies_out().is_empty());
    assert_eq!(ranges(device.exit(&[map(0, 8, FROM | Modifiers::HOLD)]).copies_out()), [(0, 8)]);
}

#[test]
fn members_keep_their_place_in_an_over_aligned_struct() {
    let members = item(Base::Direct(at(512)), 712, 720, Modifiers::STRUCT, Role::None);
    let plan = Device::default().enter(&[members]);
    let SlotBuffer::Keep(_, Backing::Fresh(layout)) = plan.slots()[0].buffer else { panic!() };
    assert_eq!((layout.align(), layout.phase()), (512, 200));
}

/// `m[1:2:2][3:2:2]` of `int m[rows][6]`, as clang describes it.
fn every_other(rows: u64, step: Step) -> Result<Vec<(u64, u64)>, PlanError> {
    let mut device = Device::default();
    device.enter(&[map(0, 24 * rows, TO)]);
    let axes =
        [(1, 48), (3, 8)].map(|(first, stride)| StridedAxis { first, count: 2, stride, step });
    let axes = axes.into_iter().collect();
    device.update_to(MotionData::Strided(StridedSection {
        base: at(0),
        element: ByteLen::new(4),
        axes,
    }))
}

#[test]
fn an_unknown_step_is_inferred_only_where_one_fits() {
    let exact = Ok(vec![(36, 40), (44, 48), (84, 88), (92, 96)]);
    assert_eq!(every_other(100, Step::Known(2)), exact);
    assert_eq!(every_other(4, Step::Computed), exact);
    assert_eq!(every_other(4, Step::Unknown), exact);
    assert_eq!(
        every_other(100, Step::Computed),
        Err(MapError::AmbiguousStride { dimension: 0 }.into())
    );
    let as_if_rows_of_twelve = Ok(vec![(60, 64), (68, 72), (108, 112), (116, 120)]);
    assert_eq!(every_other(100, Step::Unknown), as_if_rows_of_twelve);
}

#[test]
fn a_strided_update_finds_rows_that_are_mapped_one_by_one() {
    let mut device = Device::default();
    device.enter(&[map(0, 24, TO), map(48, 72, TO)]);
    let axes = [(0, 3, 24), (2, 1, 4)];
    let axes = axes.map(|(first, count, stride)| StridedAxis {
        first,
        count,
        stride,
        step: Step::Known(1),
    });
    let column =
        StridedSection { base: at(0), element: ByteLen::new(4), axes: axes.into_iter().collect() };
    assert_eq!(device.update_to(MotionData::Strided(column)).unwrap(), [(8, 12), (56, 60)]);
}

#[test]
fn releasing_a_struct_releases_its_mapped_members() {
    let mut device = Device::default();
    let part = |modifiers| item(Base::Direct(at(0)), 8, 16, modifiers, Role::None);
    device.enter(&[part(Modifiers::STRUCT)]);
    assert_eq!(ranges(device.exit(&[map(0, 32, FROM)]).copies_out()), [(8, 16)]);
    assert!(device.table.is_empty());

    // A longer section of an array is another list item.
    device.enter(&[part(TO)]);
    assert!(device.exit(&[map(0, 32, FROM)]).copies_out().is_empty());
    assert_eq!(device.table.len(), 1);
}

#[test]
fn data_that_is_used_in_place_gets_no_copy_but_keeps_one_that_it_has() {
    let (mut device, in_place) = (Device::default(), Modifiers::IN_PLACE | Modifiers::PRESENT);
    assert!(device.enter(&[map(0, 64, TO | in_place)]).slots().is_empty());
    assert!(device.exit(&[map(0, 64, FROM | in_place)]).slots().is_empty());

    device.enter(&[map(0, 64, TO)]);
    let attached = device.enter(&[pointee(8, TO | in_place | Modifiers::MEMBER)]);
    assert_eq!(attached.pointers()[0].value, Word::Literal(at(1000).get()));
    assert_eq!(
        ranges(device.exit(&[map(0, 64, FROM | in_place)]).copies_out()),
        [(0, 8), (16, 64)]
    );
}

#[test]
fn a_separate_attachment_needs_both_sides_and_one_of_them_new() {
    let mut device = Device::default();
    let attach = |always| MapItem::Attach { pointer: at(8), target: at(1000), always };
    assert!(device.enter(&[map(1000, 1080, TO), attach(false)]).pointers().is_empty());
    device.enter(&[map(0, 64, TO)]);
    assert!(device.enter(&[attach(false)]).pointers().is_empty());
    assert_eq!(device.enter(&[attach(true)]).pointers().len(), 1);
    device.exit(&[map(1000, 1080, FROM)]);
    assert_eq!(device.enter(&[attach(false), map(1000, 1080, TO)]).pointers().len(), 1);
}
