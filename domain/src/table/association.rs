//! One host range and the state of its copy on the device.

use std::num::{NonZeroU32, NonZeroU64};
use std::ops::{Index, IndexMut};

use super::Space;
use crate::plan::{AssociationId, Counts, Slot};
use crate::{HostAddr, Span};

#[derive(Debug)]
pub(super) struct Association {
    pub(super) host: Span<HostAddr>,
    pub(super) space: Space,
    /// The start of the whole object, of which `host` may be a part.
    pub(super) base: HostAddr,
    pub(super) counts: Counts,
    /// The number of unfinished plans that use the buffer. The buffer is not freed before they end.
    pub(super) users: u32,
    /// Its slot in the plan that is being made, if it has one.
    pub(super) slot: Option<Slot>,
    pub(super) state: State,
    /// Whether a pointer in the range was ever attached. If not, copies skip the search for
    /// pointers.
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
    /// Lookups no longer find it. Its buffer is freed when the last plan that uses it ends.
    Ended,
}

/// The records of all associations. A new one reuses the place of one that has ended.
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
