//! What a plan knows of an association: its identity and its reference counts.

use std::num::NonZeroU32;

/// The identity of an *association*: a host range that has a copy on the device. A later
/// association of the same range gets another identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AssociationId {
    pub(crate) index: u32,
    pub(crate) generation: NonZeroU32,
}

impl AssociationId {
    /// A small number that no other live association has. The executor indexes its buffers by it.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

/// The reference counts that keep an association alive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    /// Ordinary references.
    pub(crate) dynamic: u32,
    /// References that `delete` cannot take away (`ompx_hold`).
    pub(crate) hold: u32,
    /// The association lives until it is ended explicitly, whatever the counts.
    pub(crate) permanent: bool,
    /// The association is permanent, but its counts still decide when bytes move, as for a variable
    /// in a `link` clause.
    pub(crate) is_linked: bool,
}

impl Counts {
    #[inline]
    pub(crate) fn is_referenced(self) -> bool {
        self.permanent || self.dynamic > 0 || self.hold > 0
    }

    /// Whether exactly one reference decides when bytes move.
    pub(crate) fn is_sole(self) -> bool {
        self.dynamic == 1 && (self.is_linked || !self.permanent)
    }

    /// Undoes the change from `before` to `after`, and keeps what other plans have changed since.
    pub(crate) fn revert(&mut self, before: Self, after: Self) {
        let revert = |now: u32, before, after| now.saturating_add(before).saturating_sub(after);
        self.dynamic = revert(self.dynamic, before.dynamic, after.dynamic);
        self.hold = revert(self.hold, before.hold, after.hold);
        if before.permanent != after.permanent {
            self.permanent = before.permanent;
        }
    }
}
