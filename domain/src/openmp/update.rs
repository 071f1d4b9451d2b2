//! `target update`.

use super::{Modifiers, StridedSection};
use crate::plan::Way;
use crate::section::Section;
use crate::table::{Lookup, Planning};
use crate::{HostAddr, MapError, PlanError, Span};

/// An item of a `to` or `from` clause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Motion {
    /// The bytes to move.
    pub data: MotionData,
    /// The direction and the modifiers. Those that are about reference counts have no effect.
    pub modifiers: Modifiers,
}

/// The bytes of a [`Motion`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MotionData {
    /// A range with no gap.
    Contiguous(Span<HostAddr>),
    /// An array section with gaps.
    Strided(StridedSection),
}

/// Plans `target update`. Data that is not mapped is passed over, unless it must be present.
pub fn update(planning: &mut Planning<'_>, motions: &[Motion]) -> Result<(), PlanError> {
    for (position, motion) in motions.iter().enumerate() {
        planning.item = position;
        let section = match &motion.data {
            MotionData::Contiguous(span) => Section::from(*span),
            MotionData::Strided(strided) => {
                strided.resolve(|span| matches!(planning.lookup(span), Lookup::Inside(_)))?
            }
        };
        update_section(planning, section, motion.modifiers)?;
    }
    Ok(())
}

fn update_section(
    planning: &mut Planning<'_>,
    section: Section<HostAddr>,
    modifiers: Modifiers,
) -> Result<(), PlanError> {
    match planning.lookup(section.extent()) {
        Lookup::Inside(id) => {
            let place = planning.claim(id)?;
            if modifiers.contains(Modifiers::TO) {
                planning.copy(Way::ToDevice, place, section.clone())?;
            }
            if modifiers.contains(Modifiers::FROM) {
                planning.copy(Way::ToHost, place, section)?;
            }
            Ok(())
        }
        // The rows of an array may have been mapped one by one.
        Lookup::Overlaps(_) if !section.shape().is_contiguous() => {
            section.runs().try_for_each(|run| update_section(planning, run.into(), modifiers))
        }
        Lookup::Overlaps(id) if modifiers.contains(Modifiers::WHOLE) => {
            Err(planning.overlap(section.extent(), id))
        }
        _ if modifiers.demands_presence() => Err(MapError::NotPresent(section.extent()).into()),
        _ => Ok(()),
    }
}
