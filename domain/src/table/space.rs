//! The separate address spaces in which associations are looked up.

use crate::plan::AssociationId;
use crate::{HostAddr, OrderedMap};

/// What an association's range means. Ranges in different spaces never overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Space {
    /// Host memory that has a copy.
    Host,
    /// Device memory that has no host copy (`targetptr`). It is looked up by its device address.
    Device,
    /// Host variables whose copies are locals of the entries that this thread runs. Only their
    /// references are counted.
    Automatic(u32),
    /// Host memory that is pinned.
    Pinned,
    /// Host pointers to which `use_device_ptr` has given a device address for the time being.
    Translated,
    /// Device memory with no host copy that is not allocated yet, and so has no address to look up.
    Unaddressed,
    /// A function's locals, which are found only through its frame.
    Frame,
}

/// The index of each association that can be found, by its first address.
#[derive(Debug, Default)]
pub(super) struct Indices {
    /// Nearly all associations are of host memory, so those get a map with shorter keys.
    host: OrderedMap<HostAddr, u32>,
    others: OrderedMap<(Space, HostAddr), u32>,
}

impl Indices {
    /// The last association that starts at or below `address`.
    #[inline]
    pub(super) fn at_or_below(&self, space: Space, address: HostAddr) -> Option<u32> {
        if space == Space::Host {
            return self.host.at_or_below(address).map(|(_, index)| index);
        }
        let found = self.others.at_or_below((space, address));
        found.filter(|(key, _)| key.0 == space).map(|(_, index)| index)
    }

    /// The first association that starts at or above `address`.
    pub(super) fn at_or_above(&self, space: Space, address: HostAddr) -> Option<u32> {
        if space == Space::Host {
            return self.host.range(address..).next().map(|(_, index)| index);
        }
        let found = self.others.range((space, address)..).next();
        found.filter(|(key, _)| key.0 == space).map(|(_, index)| index)
    }

    /// The associations of host memory, in order of address.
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
        // A kernel may free memory without telling the host. A newer association may then have
        // taken this address, and its entry must stay.
        } else if self.others.get((space, start)) == Some(id.index) {
            self.others.remove((space, start));
        }
    }
}
