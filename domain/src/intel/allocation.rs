//! Finding, allocating and freeing the memory behind a pointer.

use super::motion::{Motion, UNKNOWN_ADDRESS};
use super::planner::{Planner, pointer_at};
use super::{Direction, Home, Release, Rules};
use crate::plan::{Backing, HostStore, Layout, Var, Word};
use crate::table::{Place, Space};
use crate::{Address, ByteLen, DeviceAddr, HostAddr, HostMemory, MapError, PlanError, Span};

/// What `alloc_if(1)` asks for.
pub(super) struct Allocation {
    /// An existing association is used if it contains this range.
    wanted: Span<HostAddr>,
    /// The range to allocate otherwise.
    whole: Span<HostAddr>,
}

impl<M: HostMemory> Planner<'_, '_, M> {
    /// Plans for the bytes behind the pointer at `at`, and returns what the sink's pointer is set
    /// to.
    pub(super) fn behind_pointer(
        &mut self,
        at: HostAddr,
        motion: &mut Motion<'_>,
    ) -> Result<Var, PlanError> {
        let modifiers = motion.modifiers;
        let (place, origin) = match modifiers.home {
            Home::Target if modifiers.alloc_if => (self.new_target(at, motion)?, UNKNOWN_ADDRESS),
            Home::Target | Home::Preallocated => self.target(at, motion)?,
            _ => {
                let origin = self.read_pointer(at)?;
                if self.pin(origin, motion)? {
                    return Ok(Var::Nothing);
                }
                (self.associated(Space::Host, origin, motion)?, origin)
            }
        };
        let address = match place {
            Some(place) => {
                self.count(place, motion);
                self.copy(place, origin, motion)?;
                self.needs_sink |= modifiers.counts();
                place.translate(origin)
            }
            None if modifiers.alloc_if => Word::Literal(0),
            None => return Ok(Var::Nothing),
        };
        Ok(Var::Pointer { address, len: ByteLen::ZERO })
    }

    /// Takes and drops the clause's references. Under OpenMP's rules, bytes then move only if there
    /// is no other reference.
    pub(super) fn count(&mut self, place: Place, motion: &mut Motion<'_>) {
        let modifiers = motion.modifiers;
        if modifiers.alloc_if {
            self.planning.retain(place);
        }
        match modifiers.release {
            Release::Keep => {}
            Release::Free => self.planning.release_at_end(place),
            Release::Delete => self.planning.release_all_at_end(place),
        }
        let is_due =
            modifiers.always_copy || !modifiers.counts() || self.planning.counts(place).is_sole();
        if self.offload.rules == Rules::OpenMp && !is_due {
            motion.direction = Direction::NoCopy;
        }
    }

    pub(super) fn allocation(
        &self,
        origin: HostAddr,
        motion: &Motion<'_>,
    ) -> Result<Allocation, MapError> {
        let needed = motion.needs(origin)?;
        let allocation = if let Some(pattern) = &motion.modifiers.alloc {
            let whole = pattern.at(origin)?.extent();
            if motion.direction != Direction::NoCopy
                && !needed.is_empty()
                && !whole.contains(needed)
            {
                return Err(MapError::OutsideAllocation { section: needed, allocation: whole });
            }
            Allocation { wanted: whole, whole }
        } else {
            Allocation { wanted: needed, whole: needed.hull(Span::empty(origin))? }
        };
        if allocation.whole.is_empty() && !self.allows_empty(motion) {
            return Err(MapError::ZeroLength);
        }
        allocation.whole.check_not_null()?;
        Ok(allocation)
    }

    fn allows_empty(&self, motion: &Motion<'_>) -> bool {
        self.offload.rules == Rules::OpenMp || motion.modifiers.may_be_empty
    }

    /// The association of the bytes, which is made if that is asked for. There is none for an
    /// empty array, or for an OpenMP update of what is absent.
    fn associated(
        &mut self,
        space: Space,
        origin: HostAddr,
        motion: &Motion<'_>,
    ) -> Result<Option<Place>, PlanError> {
        let modifiers = motion.modifiers;
        if !modifiers.alloc_if {
            let needed = motion.needs(origin)?;
            let is_update = modifiers.always_copy || !modifiers.counts();
            let may_be_absent = (self.offload.rules == Rules::OpenMp && is_update)
                || (self.allows_empty(motion) && needed.is_empty());
            return match self.planning.find(space, needed)? {
                None if !may_be_absent => Err(MapError::NotPresent(needed).into()),
                found => Ok(found),
            };
        }
        let Allocation { wanted, whole } = self.allocation(origin, motion)?;
        let found = self.planning.find(space, wanted)?;
        if found.is_some() || whole.is_empty() {
            return Ok(found);
        }
        self.planning.check_vacant(space, whole)?;
        let backing = if space == Space::Device {
            Backing::Foreign(Span::new(DeviceAddr::new(whole.start().get()), whole.len())?)
        } else {
            fresh(whole, origin, motion)?
        };
        Ok(Some(self.planning.create_in(space, whole, origin, backing)))
    }

    /// Allocates for a `targetptr`, and has its address stored in the host's pointer.
    fn new_target(
        &mut self,
        at: HostAddr,
        motion: &Motion<'_>,
    ) -> Result<Option<Place>, PlanError> {
        pointer_at(at)?;
        let Allocation { whole, .. } = self.allocation(UNKNOWN_ADDRESS, motion)?;
        let place = if whole.is_empty() {
            None
        } else {
            let backing = fresh(whole, UNKNOWN_ADDRESS, motion)?;
            Some(self.planning.create_in(Space::Unaddressed, whole, UNKNOWN_ADDRESS, backing))
        };
        self.new_targets.extend(place.map(|place| (at, place)));
        let value = place.map_or(Word::Literal(0), |place| place.translate(UNKNOWN_ADDRESS));
        self.planning.plan.host_stores.push(HostStore { at, value });
        Ok(place)
    }

    /// The memory of a `targetptr`, and the value that stands for its first element.
    fn target(
        &mut self,
        at: HostAddr,
        motion: &Motion<'_>,
    ) -> Result<(Option<Place>, HostAddr), PlanError> {
        let Some(&(_, place)) = self.new_targets.iter().rfind(|(pointer, _)| *pointer == at) else {
            let origin = self.read_pointer(at)?;
            return Ok((self.associated(Space::Device, origin, motion)?, origin));
        };
        match motion.needs(UNKNOWN_ADDRESS)? {
            needed if place.host.contains(needed) => Ok((Some(place), UNKNOWN_ADDRESS)),
            section => Err(MapError::OutsideAllocation { section, allocation: place.host }.into()),
        }
    }

    /// Counts the references to pinned memory, and returns whether that is all that the clause asks
    /// for. Backends are not told of pinning, since each can copy from any memory.
    fn pin(&mut self, origin: HostAddr, motion: &mut Motion<'_>) -> Result<bool, PlanError> {
        let modifiers = motion.modifiers;
        if motion.direction != Direction::NoCopy {
            return Ok(false);
        }
        let is_pin = modifiers.home == Home::Pinned;
        let place = if modifiers.alloc_if {
            if !is_pin {
                return Ok(false);
            }
            let Allocation { wanted, .. } = self.allocation(origin, motion)?;
            match self.planning.find(Space::Pinned, wanted)? {
                None if wanted.is_empty() => return Ok(true),
                None => self.planning.create_unbacked(Space::Pinned, wanted, origin),
                Some(place) => place,
            }
        } else {
            // A release that does not say `pin` means the device's memory, if there is any.
            let needed = motion.needs(origin)?;
            if !is_pin && self.planning.find(Space::Host, needed)?.is_some() {
                return Ok(false);
            }
            match self.planning.find(Space::Pinned, needed)? {
                Some(place) => place,
                None => return Ok(false),
            }
        };
        self.count(place, motion);
        Ok(true)
    }
}

/// New memory for `whole`. What the offload does not fill starts as zeros.
fn fresh(
    whole: Span<HostAddr>,
    origin: HostAddr,
    motion: &Motion<'_>,
) -> Result<Backing, MapError> {
    let layout = Layout::requested(whole, motion.modifiers.align)?;
    Ok(Backing::Fresh(layout.with_zeroed(!motion.fills(origin, whole))))
}
