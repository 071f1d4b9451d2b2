//! One host range and the state of its copy on the device.

use std::num::{NonZeroU32, NonZeroU64};
use std::ops::{Index, IndexMut};

use super::Space;
use crate::plan::Slot;
use crate::{HostAddr, Span};

/// The identity of an association. A later one in the same place has another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AssociationId {
    pub(super) index: u32,
    generation: NonZeroU32,
}

impl AssociationId {
    /// A small number that no other live association has: a place to keep its buffer.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

/// The reasons for which an association lives on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    /// Ordinary references.
    pub(crate) dynamic: u32,
    /// References that `delete` cannot take away (`ompx_hold`).
    pub(crate) hold: u32,
    /// It lives until it is ended explicitly, whatever the counts.
    pub(crate) permanent: bool,
    /// Though it is permanent, its references decide when bytes move.
    pub(crate) is_linked: bool,
}

impl Counts {
    #[inline]
    pub(crate) fn is_referenced(self) -> bool {
        self.permanent || self.dynamic > 0 || self.hold > 0
    }

    /// Whether there is one reference, and no other reason to live.
    pub(crate) fn is_sole(self) -> bool {
        self.dynamic == 1 && (self.is_linked || !self.permanent)
    }

    /// Takes back the change from `before` to `after`, and keeps what others have changed since.
    pub(super) fn revert(&mut self, before: Self, after: Self) {
        let revert = |now: u32, before, after| now.saturating_add(before).saturating_sub(after);
        self.dynamic = revert(self.dynamic, before.dynamic, after.dynamic);
        self.hold = revert(self.hold, before.hold, after.hold);
        if before.permanent != after.permanent {
            self.permanent = before.permanent;
        }
    }
}

#[derive(Debug)]
pub(super) struct Association {
    pub(super) host: Span<HostAddr>,
    pub(super) space: Space,
    /// The start of the whole object, of which `host` may be a part.
    pub(super) base: HostAddr,
    pub(super) counts: Counts,
    /// The number of unfinished plans that use the buffer. It outlives them all.
    pub(super) users: u32,
    /// Its place in the plan that is being made, if it has one.
    pub(super) slot: Option<Slot>,
    pub(super) state: State,
    /// Whether a pointer in it was ever attached, which spares the others a search.
    pub(super) holds_pointers: bool,
    /// Whether it has only some members of the struct at `base`.
    pub(super) is_members: bool,
    /// See [`Entry::label`](super::Entry::label).
    pub(super) label: Option<NonZeroU64>,
    generation: NonZeroU32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// One plan is filling or emptying it, and no other may use it.
    InFlight,
    Ready,
    /// It can no longer be found. Its buffer goes with its last user.
    Ended,
}

/// The records of all associations, with the places of ended ones reused.
#[derive(Debug, Default)]
pub(super) struct Associations {
    records: Vec<Association>,
    vacant: Vec<u32>,
}

impl Associations {
    #[inline]
    pub(super) fn insert(
        &mut self,
        space: Space,
        host: Span<HostAddr>,
        base: HostAddr,
    ) -> AssociationId {
        let mut record = Association {
            host,
            space,
            base,
            counts: Counts::default(),
            users: 0,
            slot: None,
            state: State::Ready,
            holds_pointers: false,
            is_members: false,
            label: None,
            generation: NonZeroU32::MIN,
        };
        let index = if let Some(index) = self.vacant.pop() {
            let place = &mut self.records[index as usize];
            record.generation = place.generation.checked_add(1).unwrap_or(NonZeroU32::MIN);
            *place = record;
            index
        } else {
            self.records.push(record);
            (self.records.len() - 1) as u32
        };
        self.id_at(index)
    }

    #[inline]
    pub(super) fn remove(&mut self, id: AssociationId) {
        self.vacant.push(id.index);
    }

    #[inline]
    pub(super) fn id_at(&self, index: u32) -> AssociationId {
        AssociationId { index, generation: self.records[index as usize].generation }
    }

    #[inline]
    pub(super) fn is_live(&self, id: AssociationId) -> bool {
        self[id].generation == id.generation && self[id].state != State::Ended
    }

    pub(super) fn len(&self) -> usize {
        self.records.len() - self.vacant.len()
    }
}

impl Index<AssociationId> for Associations {
    type Output = Association;

    #[inline]
    fn index(&self, id: AssociationId) -> &Association {
        &self.records[id.index()]
    }
}

impl IndexMut<AssociationId> for Associations {
    #[inline]
    fn index_mut(&mut self, id: AssociationId) -> &mut Association {
        &mut self.records[id.index()]
    }
}
