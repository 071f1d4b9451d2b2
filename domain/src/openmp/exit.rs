//! Leaving a data environment.

use super::{Base, MapItem, Mapping, Modifiers, Resolved, pointers};
use crate::plan::Way;
use crate::table::{Lookup, Place, Planning};
use crate::{ByteLen, HostAddr, MapError, PlanError, Span};

/// Plans `target exit data`, or the end of `target data`.
pub fn exit(
    planning: &mut Planning<'_>,
    items: &[MapItem],
    resolved: &mut Resolved,
) -> Result<(), PlanError> {
    resolved.referenced.clear();
    resolved.referenced.resize(items.len(), None);
    for (position, &Mapping { span, modifiers, .. }) in mappings(items) {
        planning.item = position;
        resolved.referenced[position] = match planning.lookup(span) {
            Lookup::Inside(id) => Some(id),
            Lookup::Overlaps(id) if modifiers.contains(Modifiers::IMPLICIT) => Some(id),
            _ if modifiers.demands_presence() => {
                return Err(MapError::NotPresent(span).into());
            }
            // The mapped members of a struct stand for all of it.
            Lookup::Overlaps(id) if planning.is_members_of(id, span) => Some(id),
            Lookup::Overlaps(id) if modifiers.contains(Modifiers::WHOLE) => {
                return Err(planning.overlap(span, id));
            }
            _ => None,
        };
    }
    leave(planning, items, resolved)
}

/// Plans the end of a target region. It drops exactly the references that
/// [`launch`](super::launch) took for the same `items`, whatever has been mapped since.
pub fn leave(
    planning: &mut Planning<'_>,
    items: &[MapItem],
    resolved: &mut Resolved,
) -> Result<(), PlanError> {
    discard(planning, items, resolved)?;
    for (position, &Mapping { span, modifiers, .. }) in mappings(items) {
        planning.item = position;
        if let Some(place) = resolved.places[position]
            && modifiers.contains(Modifiers::FROM)
            && (modifiers.contains(Modifiers::ALWAYS) || is_last_use(planning, place, modifiers))
        {
            planning.copy_span(Way::ToHost, place, span.intersection(place.host))?;
        }
    }
    Ok(())
}

/// Whether an item that has dropped its reference to `place` was the last to need its bytes.
#[inline]
fn is_last_use(planning: &mut Planning<'_>, place: Place, modifiers: Modifiers) -> bool {
    let counts = *planning.counts(place);
    // Members that were mapped together share a count, but OpenACC releases them one by one.
    !counts.is_referenced()
        || (modifiers.contains(Modifiers::PER_ITEM)
            && counts.hold == 0
            && planning.is_members(place))
}

/// Plans the end of a target region whose results cannot be had: [`leave`], with no copies.
pub fn discard(
    planning: &mut Planning<'_>,
    items: &[MapItem],
    resolved: &mut Resolved,
) -> Result<(), PlanError> {
    resolved.places.clear();
    resolved.places.resize(items.len(), None);
    for (position, item) in items.iter().enumerate() {
        planning.item = position;
        let mapping = match item {
            MapItem::Map(mapping) => mapping,
            &MapItem::Pointer(pointer) => {
                pointers::leave(planning, pointer, resolved.referenced[position])?;
                continue;
            }
            _ => continue,
        };
        let deletes = mapping.modifiers.contains(Modifiers::DELETE);
        if let Some(id) = resolved.referenced[position].filter(|&id| planning.is_live(id)) {
            let (place, counter) = (planning.claim(id)?, mapping.modifiers.counter());
            if mapping.modifiers.contains(Modifiers::PER_ITEM) {
                let count = counter.of(planning.counts(place));
                *count = count.saturating_sub(1);
            } else {
                planning.count_once(place, counter, -1);
            }
            if deletes {
                *counter.of(planning.counts(place)) = 0;
            }
            resolved.places[position] = Some(place);
        }
        if let Base::Pointer(pointer) = mapping.base {
            release_pointer(planning, pointer, deletes)?;
        }
    }
    Ok(())
}

/// Drops the reference that attaching a pointer took to the pointer itself.
fn release_pointer(planning: &mut Planning<'_>, at: HostAddr, all: bool) -> Result<(), PlanError> {
    if planning.pointer_is_counted(at)
        && let Lookup::Inside(id) = planning.lookup(Span::new(at, ByteLen::POINTER)?)
    {
        let holder = planning.claim(id)?;
        planning.count_for_pointer(holder, at, if all { i32::MIN } else { -1 });
    }
    Ok(())
}

#[inline]
fn mappings(items: &[MapItem]) -> impl Iterator<Item = (usize, &Mapping)> {
    items.iter().enumerate().filter_map(|(position, item)| match item {
        MapItem::Map(mapping) => Some((position, mapping)),
        _ => None,
    })
}
