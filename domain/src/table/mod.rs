//! The association table, which records the host ranges that have a copy on a device. OpenMP calls
//! it the device data environment.
//!
//! A plan goes through [`Table::plan`], then [`Table::settle`] once its data is on the device, and
//! last [`Table::finish`] or [`Table::abandon`]. Only these calls need a lock; the copies and the
//! kernel between them do not. An association that a plan is filling or emptying is *in flight*. A
//! planner that meets one stops with [`InFlight`](crate::PlanError::InFlight), holds nothing, and
//! tries again later.

mod association;
mod attaching;
mod enter_frame;
mod entry;
mod frames;
mod planning;
mod space;

use self::association::{Associations, State};
pub use self::entry::Entry;
pub use self::frames::Caller;
use self::frames::Frames;
pub(crate) use self::planning::{Counter, Place};
pub use self::planning::{Planning, Stopped};
use self::space::Indices;
pub(crate) use self::space::Space;
pub use crate::plan::AssociationId;
use crate::plan::{Attachment, Claim, Journal, Plan};
use crate::{Address, DeviceAddr, HostAddr, OrderedMap, Span};

/// Disjoint host ranges, each associated with a buffer on one device.
#[derive(Debug, Default)]
pub struct Table {
    associations: Associations,
    indices: Indices,
    frames: Frames,
    /// The attached pointers, by their own addresses on the host.
    attachments: OrderedMap<HostAddr, Attachment>,
    /// The variables in `link` clauses, each with the device memory that its mappings use.
    links: Vec<(Span<HostAddr>, Span<DeviceAddr>)>,
}

/// How a range relates to the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lookup {
    Absent,
    Inside(AssociationId),
    Overlaps(AssociationId),
}

impl Table {
    /// The number of associations whose buffers are alive.
    pub fn len(&self) -> usize {
        self.associations.len()
    }

    /// Whether no association is alive.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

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

    /// Lets other plans use the associations that `plan` has now filled.
    #[inline]
    pub fn settle(&mut self, plan: &mut Plan) {
        for claim in plan.journal.claims.iter_mut().flatten() {
            if claim.exclusive && claim.after.is_referenced() {
                claim.exclusive = false;
                self.associations[claim.id].state = State::Ready;
            }
        }
    }

    /// Ends a plan that succeeded. `release` is called with each association whose buffer must now
    /// be freed.
    #[inline]
    pub fn finish(&mut self, plan: &mut Plan, release: impl FnMut(AssociationId)) {
        self.release_claims(&mut plan.journal, release);
    }

    /// Makes all of a plan's changes final before it is carried out, as a queued offload needs:
    /// later plans see the table as it will be afterwards. The plan keeps its buffers alive, and
    /// must be [finished](Self::finish) whether it succeeds or fails.
    pub fn commit(&mut self, plan: &mut Plan) {
        plan.journal.claims.iter_mut().flatten().for_each(|claim| self.close(claim));
    }

    /// Drops the claim's references, and ends its association if those were the last.
    #[inline]
    fn close(&mut self, claim: &mut Claim) {
        let association = &mut self.associations[claim.id];
        let drops = std::mem::take(&mut claim.drops_at_end);
        association.counts.dynamic = association.counts.dynamic.saturating_sub(drops);
        if std::mem::take(&mut claim.exclusive) {
            association.state = State::Ready;
        }
        if association.state == State::Ready && !association.counts.is_referenced() {
            self.end(claim.id);
        }
    }

    /// Ends a plan that failed, and undoes its changes. `release` is called with each association
    /// that is gone, including any whose buffer was never made.
    pub fn abandon(&mut self, plan: &mut Plan, release: impl FnMut(AssociationId)) {
        for &(pointer, earlier) in plan.journal.attachments.iter().rev() {
            match earlier {
                // The association that holds the pointer may have ended while the kernel ran.
                Some(earlier) if self.has_pointers_at(pointer) => {
                    self.attachments.insert(pointer, earlier)
                }
                _ => self.attachments.remove(pointer),
            };
        }
        for claim in plan.journal.claims.iter_mut().flatten() {
            claim.drops_at_end = 0;
            self.associations[claim.id].counts.revert(claim.before, claim.after);
        }
        self.release_claims(&mut plan.journal, release);
    }

    /// Whether an association that has had a pointer attached contains `address`.
    fn has_pointers_at(&self, address: HostAddr) -> bool {
        let holder = self.lookup_pointer(Space::Host, address);
        holder.is_some_and(|id| self.associations[id].holds_pointers)
    }

    #[inline]
    fn release_claims(&mut self, journal: &mut Journal, mut release: impl FnMut(AssociationId)) {
        for claim in journal.claims.iter_mut().flatten() {
            self.close(claim);
            let association = &mut self.associations[claim.id];
            association.users -= 1;
            if association.state == State::Ended && association.users == 0 {
                self.associations.remove(claim.id);
                release(claim.id);
            }
        }
        journal.clear();
    }

    fn end(&mut self, id: AssociationId) {
        let association = &mut self.associations[id];
        association.state = State::Ended;
        let (start, end) = (association.host.start(), association.host.end());
        self.indices.remove(association.space, start, id);
        if association.holds_pointers {
            while let Some((pointer, _)) = { self.attachments.range(start..end).next() } {
                self.attachments.remove(pointer);
            }
        }
    }

    /// How `span`, which is not empty, relates to the table. Of several overlaps, it reports the
    /// lowest.
    fn lookup(&self, space: Space, span: Span<HostAddr>) -> Lookup {
        let reaching_in = |at| {
            let id = self.associations.id_at(self.indices.at_or_below(space, at)?);
            (self.associations[id].host.end() > span.start()).then_some(id)
        };
        match reaching_in(span.end().wrapping_offset(-1)) {
            None => Lookup::Absent,
            Some(id) if self.associations[id].host.contains(span) => Lookup::Inside(id),
            Some(highest) => {
                let lowest =
                    reaching_in(span.start()).or_else(|| self.first_from(space, span.start()));
                Lookup::Overlaps(lowest.unwrap_or(highest))
            }
        }
    }

    /// The association that a bare pointer belongs to: the one that it points into, or else a
    /// neighbour whose object reaches it, as `p` reaches a mapping of `p[4:4]`.
    fn lookup_pointer(&self, space: Space, pointer: HostAddr) -> Option<AssociationId> {
        let below = self.indices.at_or_below(space, pointer).map(|at| self.associations.id_at(at));
        below
            .filter(|&id| {
                pointer < self.associations[id].host.end().max(self.associations[id].base)
            })
            .or_else(|| {
                self.first_from(space, pointer).filter(|&id| pointer >= self.associations[id].base)
            })
    }

    fn first_from(&self, space: Space, address: HostAddr) -> Option<AssociationId> {
        self.indices.at_or_above(space, address).map(|at| self.associations.id_at(at))
    }
}
