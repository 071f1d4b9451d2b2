//! What a plan did to the table, so that it can be completed or undone.

use super::{AssociationId, Counts};
use crate::HostAddr;

#[derive(Debug, Default)]
pub(crate) struct Journal {
    /// One for each of the plan's slots. A temporary buffer has no claim.
    pub(crate) claims: Vec<Option<Claim>>,
    /// Each pointer whose record changed, with the record that it had.
    pub(crate) attachments: Vec<(HostAddr, Option<Attachment>)>,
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

/// A plan's use of an association, with the reference counts before and after the plan.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub(crate) id: AssociationId,
    pub(crate) before: Counts,
    pub(crate) after: Counts,
    /// References to drop when the plan has succeeded.
    pub(crate) drops_at_end: u32,
    /// A bit for each count that the construct has changed already. A construct counts only once,
    /// however many of its items name the association.
    pub(crate) counted: u8,
    /// This plan is filling or emptying the association, so other plans must wait.
    pub(crate) exclusive: bool,
}

/// A pointer whose device copy points at the device copy of its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attachment {
    /// The pointer's value on the host.
    pub(crate) value: HostAddr,
    pub(crate) target: Option<AssociationId>,
    /// The references to the pointer's own association that were taken only to attach it.
    pub(crate) references: u32,
    /// OpenACC's attachment counter.
    pub(crate) count: u32,
}
