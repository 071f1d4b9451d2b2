//! The separate ways in which associations are found.

use super::{AssociationId, Table};
use crate::{Address, DeviceAddr, HostAddr, OrderedMap, Span};

/// What an association's range means. Ranges in different spaces never meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    /// Host memory that has a copy.
    Host,
    /// Device memory that has no host copy, by the device addresses that the host's pointers hold.
    Device,
    /// Host variables whose copies are the sink's own. Only their references are counted.
    Automatic,
    /// Host memory that is pinned.
    Pinned,
    /// Host pointers that hold a device address for now.
    Lent,
    /// Device memory that is yet to be allocated. It cannot be found.
    Unaddressed,
    /// A caller's locals. Only its frame finds them.
    Frame,
}

/// The index of each association that can be found, by its first address.
#[derive(Debug, Default)]
pub(super) struct Indices([OrderedMap<HostAddr, u32>; Space::Unaddressed as usize]);

impl Indices {
    /// `space` is one that can be searched.
    #[inline]
    pub(super) fn of(&self, space: Space) -> &OrderedMap<HostAddr, u32> {
        &self.0[space as usize]
    }

    #[inline]
    pub(super) fn insert(&mut self, space: Space, start: HostAddr, id: AssociationId) {
        if let Some(index) = self.0.get_mut(space as usize) {
            index.insert(start, id.index);
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, space: Space, start: HostAddr, id: AssociationId) {
        // New device memory displaces what a kernel had there and has freed behind our back.
        if let Some(index) = self.0.get_mut(space as usize)
            && let Some(newer) = index.remove(start).filter(|&removed| removed != id.index)
        {
            index.insert(start, newer);
        }
    }
}

impl Table {
    /// Tells the table where a new buffer is. Memory with no host copy is found by that address.
    #[inline]
    pub fn note_address(&mut self, id: AssociationId, address: DeviceAddr) {
        let association = &mut self.associations[id];
        if association.space == Space::Unaddressed
            && let Ok(range) = Span::new(HostAddr::new(address.get()), association.host.len())
        {
            let base = association.base.offset_from(association.host.start());
            (association.host, association.base) = (range, range.start().wrapping_offset(base));
            association.space = Space::Device;
            self.indices.insert(Space::Device, range.start(), id);
        }
    }
}
