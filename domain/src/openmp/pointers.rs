//! Translating, attaching and detaching the pointers that are listed after their targets.

use super::arguments::Values;
use super::item::{MapItem, Pointer, PointerAction};
use crate::plan::{AssociationId, Way, Word};
use crate::table::{Lookup, Place, Planning};
use crate::{Address, ByteLen, HostAddr, PlanError, Span};

/// The items before a pointer, and the place of each.
type Earlier<'a> = (&'a [MapItem], &'a [Option<Place>]);

/// The mapping that has all of `span`, if there is one.
pub(super) fn find_holder(
    planning: &mut Planning<'_>,
    span: Span<HostAddr>,
) -> Result<Option<Place>, PlanError> {
    match planning.lookup(span) {
        Lookup::Inside(id) => planning.claim(id).map(Some),
        Lookup::Overlaps(_) | Lookup::Absent => Ok(None),
    }
}

/// Plans `pointer` at the start of a construct, and adds its address to the kernel's arguments. If
/// this counts as an attachment, the result is the association that has the pointer.
pub(super) fn enter(
    planning: &mut Planning<'_>,
    values: &mut Values,
    earlier: Earlier<'_>,
    pointer: Pointer,
) -> Result<Option<AssociationId>, PlanError> {
    let bytes = Span::new(pointer.at, ByteLen::POINTER)?;
    let (holder, is_guess) =
        (find_holder(planning, bytes)?, pointer.action == PointerAction::Guess);
    let target = find_target(planning, earlier, pointer)?;
    let is_null = target.is_none() && pointer.is_null_if_absent;
    let value = if is_null { HostAddr::new(0) } else { pointer.value };

    let Some(holder) = holder else {
        // A dummy argument may point at the descriptor or the pointer that is listed before it.
        let listed = values.address_of(pointer.value).filter(|_| !is_guess);
        let translated = listed.or(target.map(|target| target.translate(value)));
        let address = values.store(bytes, translated.unwrap_or(Word::Literal(value.get())));
        planning.plan.words.push(address);
        return Ok(None);
    };
    planning.plan.words.push(holder.translate(pointer.at));
    let is_counted = pointer.action == PointerAction::Attach;
    if is_guess || (is_counted && target.is_none() && !is_null) {
        return Ok(None);
    }
    let is_attached = planning.is_attached(pointer.at, value, target);
    if !is_attached || pointer.action == PointerAction::Overwrite {
        // A new target most often comes with new bounds.
        if let (Some(&MapItem::Descriptor { span, .. }), Some(&Some(place))) =
            (earlier.0.last(), earlier.1.last())
            && span.contains(bytes)
        {
            planning.copy_span(Way::ToDevice, place, span)?;
        }
        if is_attached {
            planning.store_pointer(holder, bytes, value, target);
        } else {
            planning.attach(holder, bytes, value, target);
        }
    }
    if is_counted {
        planning.count_attachment(pointer.at);
    }
    Ok(planning.association_of(holder).filter(|_| is_counted))
}

/// Plans `pointer` at the end of a construct. `attached_in` is what [`enter`] gave for it.
pub(super) fn leave(
    planning: &mut Planning<'_>,
    pointer: Pointer,
    attached_in: Option<AssociationId>,
) -> Result<(), PlanError> {
    let count = match pointer.action {
        PointerAction::Attach if attached_in.is_some_and(|id| planning.is_live(id)) => 1,
        PointerAction::Detach => 1,
        PointerAction::DetachAll => u32::MAX,
        _ => return Ok(()),
    };
    let bytes = Span::new(pointer.at, ByteLen::POINTER)?;
    if let Some(holder) = find_holder(planning, bytes)? {
        planning.detach(holder, bytes, pointer.value, count);
    }
    Ok(())
}

fn find_target(
    planning: &mut Planning<'_>,
    (items, places): Earlier<'_>,
    Pointer { value, bias, .. }: Pointer,
) -> Result<Option<Place>, PlanError> {
    if value.get() == 0 {
        return Ok(None);
    }
    // An implicit item makes do with a part of its array, and the table would not find the start.
    let start = value.wrapping_offset(bias);
    let mut before = items.iter().zip(places).rev();
    match before.find(|(item, _)| !matches!(item, MapItem::Descriptor { .. })) {
        Some((MapItem::Map(data), &Some(place))) if data.span.start() == start => Ok(Some(place)),
        _ => find_holder(planning, Span::empty(start)),
    }
}
