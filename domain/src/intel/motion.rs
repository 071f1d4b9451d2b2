//! The bytes that one clause moves, once their extents are known.

use super::planner::Planner;
use super::{Direction, Modifiers, Pattern};
use crate::section::Section;
use crate::table::Place;
use crate::{Address, ByteLen, HostAddr, HostMemory, MapError, Span};

/// Stands in for a device address that is not known yet. It is far from both ends of the address
/// space, so no section overflows from it.
pub(super) const UNKNOWN_ADDRESS: HostAddr = HostAddr::at(1 << 62);

/// A clause whose extents are known.
pub(super) struct Motion<'a> {
    pub(super) direction: Direction,
    pub(super) modifiers: &'a Modifiers,
    /// The address of the first element on the host.
    pub(super) host_origin: HostAddr,
    /// The bytes that move on each side, which are equal in number.
    pub(super) host: Pattern,
    pub(super) device: Pattern,
    /// All the bytes that an `into` names on the device, which may be more than move.
    pub(super) destination: Option<Pattern>,
}

impl Motion<'_> {
    /// The range that must be on the device, if its first element is at `origin`.
    pub(super) fn needs(&self, origin: HostAddr) -> Result<Span<HostAddr>, MapError> {
        let mut needed = self.destination.as_ref().unwrap_or(&self.device).at(origin)?.extent();
        self.for_each_part(origin, |_, part| {
            needed = needed.hull(part.extent())?;
            Ok(())
        })?;
        Ok(needed)
    }

    /// Whether all of `memory` is written before the kernel runs.
    pub(super) fn fills(&self, origin: HostAddr, memory: Span<HostAddr>) -> bool {
        let is_whole = self.direction.is_in() && self.modifiers.intervals.is_none();
        is_whole && self.device.at(origin) == Ok(memory.into())
    }

    pub(super) fn moves_bytes(&self) -> bool {
        self.direction != Direction::NoCopy
            && (self.modifiers.intervals.is_some() || self.host.shape().bytes() != ByteLen::ZERO)
    }

    /// Visits the bytes that move, on the host and on the device.
    pub(super) fn for_each_part(
        &self,
        device_origin: HostAddr,
        mut visit: impl FnMut(Section<HostAddr>, Section<HostAddr>) -> Result<(), MapError>,
    ) -> Result<(), MapError> {
        let Some(intervals) = &self.modifiers.intervals else {
            return visit(self.host.at(self.host_origin)?, self.device.at(device_origin)?);
        };
        intervals.iter().try_for_each(|interval| {
            let within = |origin: HostAddr| {
                let start = origin.checked_offset(interval.offset);
                Span::new(start.ok_or(MapError::SectionOverflow)?, interval.len).map(Section::from)
            };
            visit(within(self.host_origin)?, within(device_origin)?)
        })
    }
}

impl<M: HostMemory> Planner<'_, '_, M> {
    /// Plans the copies, after which the motion has nothing left to move.
    pub(super) fn copy(
        &mut self,
        place: Place,
        origin: HostAddr,
        motion: &mut Motion<'_>,
    ) -> Result<(), MapError> {
        let direction = std::mem::replace(&mut motion.direction, Direction::NoCopy);
        direction.ways().try_for_each(|way| {
            motion.for_each_part(origin, |host, device| {
                self.planning.copy_between(way, host, place, &device);
                Ok(())
            })
        })
    }
}
