//! The separate ways in which associations are found.

use super::{AssociationId, Table};
use crate::{Address, DeviceAddr, HostAddr, OrderedMap, Span};

/// What an association's range means. Ranges in different spaces never meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Space {
    /// Host memory that has a copy.
    Host,
    /// Device memory that has no host copy, by the device addresses that the host's pointers hold.
    Device,
    /// Host variables whose copies are locals of the entries that this thread runs. Only their
    /// references are counted.
    Automatic(u32),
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
pub(super) struct Indices {
    /// Nearly all are here, so their keys are kept short.
    host: OrderedMap<HostAddr, u32>,
    others: OrderedMap<(Space, HostAddr), u32>,
}

impl Indices {
    /// The last that starts at or below `address`.
    #[inline]
    pub(super) fn at_or_below(&self, space: Space, address: HostAddr) -> Option<u32> {
        if space == Space::Host {
            return self.host.at_or_below(address).map(|(_, index)| index);
        }
        let found = self.others.at_or_below((space, address));
        found.filter(|(key, _)| key.0 == space).map(|(_, index)| index)
    }

    /// The first that starts at or above `address`.
    pub(super) fn at_or_above(&self, space: Space, address: HostAddr) -> Option<u32> {
        if space == Space::Host {
            return self.host.range(address..).next().map(|(_, index)| index);
        }
        let found = self.others.range((space, address)..).next();
        found.filter(|(key, _)| key.0 == space).map(|(_, index)| index)
    }

    /// Those of host memory, in order.
    pub(super) fn of_host(&self) -> impl Iterator<Item = u32> {
        self.host.range(..).map(|(_, index)| index)
    }

    #[inline]
    pub(super) fn insert(&mut self, space: Space, start: HostAddr, id: AssociationId) {
        match space {
            Space::Host => _ = self.host.insert(start, id.index),
            Space::Unaddressed | Space::Frame => {}
            _ => _ = self.others.insert((space, start), id.index),
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, space: Space, start: HostAddr, id: AssociationId) {
        if space == Space::Host {
            self.host.remove(start);
        // New device memory displaces what a kernel had there and has freed behind our back.
        } else if self.others.get((space, start)) == Some(id.index) {
            self.others.remove((space, start));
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
