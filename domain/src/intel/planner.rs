//! From variable descriptors to a plan.

use super::{Direction, Storage, VarDesc, cean_section};
use crate::plan::{Backing, Call, Layout, Transfer, Var, Word};
use crate::section::Section;
use crate::table::{Lookup, Place, Planning};
use crate::{HostAddr, MapError, Offset, PlanError, Span};

/// Plans an offload of the sink's `entry`. With no entry, it only moves and keeps data.
pub fn offload(
    planning: &mut Planning<'_>,
    entry: Option<u64>,
    vars: &[VarDesc<'_>],
) -> Result<(), PlanError> {
    for (position, var) in vars.iter().enumerate() {
        planning.item = position;
        let var = match *var {
            VarDesc::Data { span, direction } => {
                Var::Value { span: span.check_not_null()?, direction }
            }
            VarDesc::Pointer { span, direction, storage } => {
                array(planning, span, &span.into(), direction, storage)?
            }
            VarDesc::Cean { array: span, dims, direction, storage } => {
                array(planning, span, &cean_section(span.start(), dims)?, direction, storage)?
            }
            VarDesc::Packed { section, align, direction } => {
                packed(planning, section, align, direction)?
            }
        };
        if entry.is_some() {
            planning.plan.vars.push(var);
        }
    }
    planning.plan.call = entry.map(|entry| Call::Vars { entry });
    Ok(())
}

/// Every kind whose device copy mirrors the host's comes down to this: an allocation, and a
/// section of it.
#[inline]
fn array(
    planning: &mut Planning<'_>,
    allocation: Span<HostAddr>,
    section: &Section<HostAddr>,
    direction: Direction,
    storage: Storage,
) -> Result<Var, PlanError> {
    let extent = section.extent();
    if !extent.is_empty() && !allocation.contains(extent) {
        return Err(MapError::OutsideAllocation { section: extent, allocation }.into());
    }
    let len = allocation.len();
    if allocation.is_empty() {
        return Ok(Var::Pointer { address: Word::Literal(0), len });
    }
    let is_filled = direction.is_in() && section.shape().is_contiguous() && extent == allocation;
    let backing = Backing::Fresh(Layout::mirroring(allocation).with_zeroed(!is_filled));
    let place = match storage {
        Storage::Automatic => Place { slot: planning.temporary(backing), host: allocation },
        Storage::Associated { alloc_if, free_if } => {
            let place = associated(planning, allocation, alloc_if.then_some(backing))?;
            if free_if {
                planning.release_at_end(place);
            }
            place
        }
    };
    direction.ways().try_for_each(|way| planning.copy(way, place, section.clone()))?;
    Ok(Var::Pointer { address: place.translate(allocation.start()), len })
}

fn packed(
    planning: &mut Planning<'_>,
    section: &Section<HostAddr>,
    align: u64,
    direction: Direction,
) -> Result<Var, MapError> {
    let len = section.shape().bytes();
    if section.extent().check_not_null()?.is_empty() {
        return Ok(Var::Pointer { address: Word::Literal(0), len });
    }
    let slot = planning
        .temporary(Backing::Fresh(Layout::aligned(len, align).with_zeroed(!direction.is_in())));
    let device = Section::from(Span::new(Offset::default(), len)?);
    for way in direction.ways() {
        planning.plan.copies(way).push(Transfer {
            host: section.clone(),
            slot,
            device: device.clone(),
        });
    }
    Ok(Var::Pointer { address: Word::Address(slot, 0), len })
}

/// Finds the association of `span`. Given a `backing`, it takes a reference, and allocates if
/// there is none.
fn associated(
    planning: &mut Planning<'_>,
    span: Span<HostAddr>,
    backing: Option<Backing>,
) -> Result<Place, PlanError> {
    let place = match (planning.lookup(span), backing) {
        (Lookup::Inside(id), _) => planning.claim(id)?,
        (Lookup::Overlaps(id), _) => return Err(planning.overlap(span, id)),
        (Lookup::Absent, Some(backing)) => planning.create(span, span.start(), backing),
        (Lookup::Absent, None) => return Err(MapError::NotPresent(span).into()),
    };
    if backing.is_some() {
        let count = &mut planning.counts(place).dynamic;
        *count = count.saturating_add(1);
    }
    Ok(place)
}
