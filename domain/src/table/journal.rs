//! What a plan did to the table, so that it can be completed or undone.

use super::association::{AssociationId, Counts};
use crate::HostAddr;

#[derive(Debug, Default)]
pub(crate) struct Journal {
    /// One for each of the plan's slots. A temporary buffer has no claim.
    pub(super) claims: Vec<Option<Claim>>,
    /// Each pointer whose record changed, with the record that it had.
    pub(super) attachments: Vec<(HostAddr, Option<Attachment>)>,
}

impl Journal {
    #[inline]
    pub(crate) fn has_exclusive_claim(&self) -> bool {
        self.claims.iter().flatten().any(|claim| claim.exclusive)
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.claims.clear();
        self.attachments.clear();
    }
}

/// A plan's use of an association.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub(super) id: AssociationId,
    pub(super) before: Counts,
    pub(super) after: Counts,
    /// References to drop when the plan has succeeded.
    pub(super) drops_at_end: u32,
    /// Which of the counts the construct has changed already, as bits.
    pub(super) counted: u8,
    /// This plan has the association in flight.
    pub(super) exclusive: bool,
}

/// A pointer whose device copy points at the device copy of its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Attachment {
    /// The pointer's value on the host.
    pub(super) value: HostAddr,
    pub(super) target: Option<AssociationId>,
    /// The references to the pointer's own association that were taken only to attach it.
    pub(super) references: u32,
}
