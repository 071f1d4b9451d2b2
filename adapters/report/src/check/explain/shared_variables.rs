//! Naming a variable that GCC has moved into the record which a region's threads share.

use addr2line::Context;
use addr2line::gimli::{self, Expression, Operation, UnitRef};

use super::types::Reader;

/// The variable that lies `offset` bytes into that record, for the region that has the code at `address`.
///
/// The region's function has each such variable at a constant distance from the pointer that it was given.
pub(super) fn name_at(lines: &Context<Reader>, address: u64, offset: u64) -> Option<String> {
    let unit = lines.find_dwarf_and_unit(address).skip_all_loads()?;
    let mut frames = lines.find_frames(address).skip_all_loads().ok()?;
    let function = std::iter::from_fn(|| frames.next().ok()?).last()?.dw_die_offset?;
    let mut entries = unit.entries_at_offset(function).ok()?;
    let depth = entries.next_dfs().ok()??.depth();
    while let Some(entry) = entries.next_dfs().ok()?.filter(|entry| entry.depth() > depth) {
        let place =
            entry.attr_value(gimli::DW_AT_location).and_then(|it| expression_at(unit, it, address));
        if place.and_then(|place| distance(unit, place)) == Some(offset) {
            let name = unit.attr_string(entry.attr_value(gimli::DW_AT_name)?).ok()?;
            return Some(name.to_string_lossy().into());
        }
    }
    None
}

fn expression_at(
    unit: UnitRef<'_, Reader>,
    location: gimli::AttributeValue<Reader>,
    address: u64,
) -> Option<Expression<Reader>> {
    location.exprloc_value().or_else(|| {
        let mut list = unit.attr_locations(location).ok()??;
        let mut entries = std::iter::from_fn(|| list.next().ok()?);
        Some(entries.find(|it| (it.range.begin..it.range.end).contains(&address))?.data)
    })
}

/// The constant that `place` adds to a pointer which is in a register or in the frame.
fn distance(unit: UnitRef<'_, Reader>, place: Expression<Reader>) -> Option<u64> {
    use Operation::{Deref, EntryValue, FrameOffset, PlusConstant, RegisterOffset};
    let mut operations = place.operations(unit.encoding());
    let operations: Vec<_> = std::iter::from_fn(|| operations.next().ok()?).collect();
    let (pointer, added) = match &operations[..] {
        [pointer @ .., PlusConstant { value }] => (pointer, *value),
        pointer => (pointer, 0),
    };
    matches!(
        pointer,
        [RegisterOffset { offset: 0, .. } | EntryValue { .. }] | [FrameOffset { .. }, Deref { .. }]
    )
    .then_some(added)
}
