//! A read-only view of associations, for observers and for messages.

use std::num::NonZeroU64;

use super::{AssociationId, Lookup, Space, Table};
use crate::{Address, HostAddr, Span};

/// An association at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The association's identity.
    pub id: AssociationId,
    /// The host's range.
    pub host: Span<HostAddr>,
    /// The number of its ordinary references.
    pub dynamic: u32,
    /// The number of its `ompx_hold` references, which `delete` leaves alone.
    pub hold: u32,
    /// Whether it lives until it is ended explicitly.
    pub is_permanent: bool,
    /// The address at which the front end keeps the variable's name, if it has given one.
    pub label: Option<HostAddr>,
}

impl Entry {
    /// Whether anything still keeps the association alive.
    pub fn is_referenced(&self) -> bool {
        self.is_permanent || self.dynamic > 0 || self.hold > 0
    }
}

impl Table {
    /// The associations of host memory, by address.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.indices.of_host().map(|index| self.entry(self.associations.id_at(index)))
    }

    /// Describes an association whose buffer has not been freed.
    pub fn entry(&self, id: AssociationId) -> Entry {
        let association = &self.associations[id];
        Entry {
            id,
            host: association.host,
            dynamic: association.counts.dynamic,
            hold: association.counts.hold,
            is_permanent: association.counts.permanent,
            label: association.label.map(|address| HostAddr::new(address.get())),
        }
    }

    /// Labels the association that holds `host`, unless it has a label.
    pub fn label(&mut self, host: Span<HostAddr>, label: HostAddr) {
        if !host.is_empty()
            && let Lookup::Inside(id) = self.lookup(Space::Host, host)
        {
            let place = &mut self.associations[id].label;
            *place = place.or(NonZeroU64::new(label.get()));
        }
    }
}
