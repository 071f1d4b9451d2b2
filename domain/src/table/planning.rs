//! The operations with which every dialect's planner writes a plan and changes the table.

use super::association::State;
use super::{Entry, Lookup, Space, Table};
use crate::plan::{
    AssociationId, Backing, Claim, Counts, Plan, Slot, SlotBuffer, SlotUse, Transfer, Way, Word,
};
use crate::section::Section;
use crate::{Address, ByteLen, DeviceAddr, HostAddr, MapError, Offset, PlanError, Span};

/// A plan that is being written, and the table that it changes. See [`Table::plan`].
#[derive(Debug)]
pub struct Planning<'a> {
    pub(super) table: &'a mut Table,
    pub(crate) plan: &'a mut Plan,
    /// The position of the item that is being planned. An error is reported against it.
    pub(crate) item: usize,
}

/// A slot, and the host range that its buffer mirrors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) slot: Slot,
    pub(crate) host: Span<HostAddr>,
}

impl Place {
    /// The device's counterpart of `address`, which may lie outside the range.
    #[inline]
    pub(crate) fn translate(self, address: HostAddr) -> Word {
        Word::Address(self.slot, address.offset_from(self.host.start()))
    }

    /// The offsets in the buffer of `span`, which must lie in the range.
    #[inline]
    pub(super) fn offsets(self, span: Span<HostAddr>) -> Span<Offset> {
        let offset = |address: HostAddr| Offset::new(address.get() - self.host.start().get());
        Span::between(offset(span.start()), offset(span.end()))
    }
}

/// One of an association's two reference counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counter {
    Dynamic = 1,
    Hold = 2,
}

impl Counter {
    #[inline]
    pub(crate) fn of(self, counts: &mut Counts) -> &mut u32 {
        match self {
            Self::Dynamic => &mut counts.dynamic,
            Self::Hold => &mut counts.hold,
        }
    }
}

/// A planner's refusal, with the position of the item that it was working on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopped {
    /// Why it stopped.
    pub error: PlanError,
    /// The position of the item in the planner's input.
    pub item: usize,
}

impl Table {
    /// Lets `planner` write `plan` anew and change the table to suit. If the planner stops, the
    /// table is as it was and the plan is empty. If not, the plan must be finished or abandoned.
    #[inline]
    pub fn plan(
        &mut self,
        plan: &mut Plan,
        planner: impl FnOnce(&mut Planning<'_>) -> Result<(), PlanError>,
    ) -> Result<(), Stopped> {
        plan.clear();
        let mut planning = Planning::new(self, plan);
        let outcome = planner(&mut planning);
        let item = planning.close();
        outcome.map_err(|error| {
            self.abandon(plan, drop);
            plan.clear();
            Stopped { error, item }
        })
    }
}

impl<'a> Planning<'a> {
    #[inline]
    fn new(table: &'a mut Table, plan: &'a mut Plan) -> Self {
        Self { table, plan, item: 0 }
    }

    /// Writes the new counts into the table, and returns the position of the last item that was
    /// planned.
    #[inline]
    fn close(self) -> usize {
        for claim in self.plan.journal.claims.iter_mut().flatten() {
            let association = &mut self.table.associations[claim.id];
            association.slot = None;
            association.counts = claim.after;
            claim.exclusive |= !claim.after.is_referenced();
            if claim.exclusive {
                association.state = State::InFlight;
            }
        }
        self.item
    }
}

/// Finding and making buffers.
impl Planning<'_> {
    /// How `span` relates to the table. An empty span stands for a bare pointer.
    #[inline]
    pub(crate) fn lookup(&self, span: Span<HostAddr>) -> Lookup {
        self.lookup_in(Space::Host, span)
    }

    #[inline]
    fn lookup_in(&self, space: Space, span: Span<HostAddr>) -> Lookup {
        if span.is_empty() {
            self.table.lookup_pointer(space, span.start()).map_or(Lookup::Absent, Lookup::Inside)
        } else {
            self.table.lookup(space, span)
        }
    }

    /// Adds the association that contains `span` to the plan, if there is one. A partial overlap is
    /// an error.
    #[inline]
    pub(crate) fn find(
        &mut self,
        space: Space,
        span: Span<HostAddr>,
    ) -> Result<Option<Place>, PlanError> {
        match self.lookup_in(space, span) {
            Lookup::Absent => Ok(None),
            Lookup::Inside(id) => self.claim(id).map(Some),
            Lookup::Overlaps(id) => Err(self.overlap(span, id)),
        }
    }

    /// Checks that no association has any of `span`.
    pub(crate) fn check_vacant(&self, space: Space, span: Span<HostAddr>) -> Result<(), PlanError> {
        match self.lookup_in(space, span) {
            Lookup::Absent => Ok(()),
            Lookup::Inside(id) | Lookup::Overlaps(id) => Err(self.overlap(span, id)),
        }
    }

    #[inline]
    pub(crate) fn is_live(&self, id: AssociationId) -> bool {
        self.table.associations.is_live(id)
    }

    /// The error for mapping `wanted` over the association `id`. If that association is in flight
    /// it may be about to end, so the planner should only try again.
    pub(crate) fn overlap(&self, wanted: Span<HostAddr>, id: AssociationId) -> PlanError {
        match &self.table.associations[id] {
            other if other.state == State::InFlight => PlanError::InFlight,
            other => MapError::PartialOverlap { wanted, mapped: other.host }.into(),
        }
    }

    /// Adds an association to the plan, unless another plan has it in flight.
    #[inline]
    pub(crate) fn claim(&mut self, id: AssociationId) -> Result<Place, PlanError> {
        let association = &self.table.associations[id];
        match association.slot {
            Some(slot) => Ok(Place { slot, host: association.host }),
            None if association.state == State::InFlight => Err(PlanError::InFlight),
            None => Ok(self.add_claim(id, SlotBuffer::Kept(id))),
        }
    }

    /// Associates `host`, which is absent, with a new buffer. It has no references yet.
    #[inline]
    pub(crate) fn create(&mut self, host: Span<HostAddr>, base: HostAddr, with: Backing) -> Place {
        self.create_in(Space::Host, host, base, with)
    }

    #[inline]
    pub(crate) fn create_in(
        &mut self,
        space: Space,
        host: Span<HostAddr>,
        base: HostAddr,
        with: Backing,
    ) -> Place {
        let id = self.table.associations.insert(space, host, base);
        self.table.indices.insert(space, host.start(), id);
        self.add_claim(id, SlotBuffer::Keep(id, with))
    }

    /// As [`create`](Self::create), for some `members` of the struct at `base`.
    pub(crate) fn create_members(
        &mut self,
        members: Span<HostAddr>,
        base: HostAddr,
        with: Backing,
    ) -> Place {
        let place = self.create(members, base, with);
        let id = self.claim_of(place).id;
        self.table.associations[id].is_members = true;
        place
    }

    /// Whether the association `id` has some members of the struct `whole`.
    pub(crate) fn is_members_of(&self, id: AssociationId, whole: Span<HostAddr>) -> bool {
        let association = &self.table.associations[id];
        association.is_members
            && association.base == whole.start()
            && whole.contains(association.host)
    }

    /// Whether the place has only some members of a struct.
    pub(crate) fn is_members(&self, place: Place) -> bool {
        self.association_of(place).is_some_and(|id| self.table.associations[id].is_members)
    }

    /// The associations of host memory.
    pub(crate) fn entries(&self) -> Vec<Entry> {
        self.table.entries().collect()
    }

    /// Reserves `device` for the mappings that will be made in `host`.
    pub(crate) fn link(&mut self, host: Span<HostAddr>, device: Span<DeviceAddr>) {
        self.table.links.retain(|(earlier, _)| earlier.intersection(host).is_empty());
        self.table.links.push((host, device));
    }

    /// The memory that is [reserved](Self::link) for a mapping of `span`.
    #[inline]
    pub(crate) fn linked_memory(&self, span: Span<HostAddr>) -> Option<Span<DeviceAddr>> {
        let (host, device) = self.table.links.iter().find(|(host, _)| host.contains(span))?;
        let start = device.start().wrapping_offset(span.start().offset_from(host.start()));
        Span::new(start, span.len()).ok()
    }

    /// Makes an association that only counts references.
    pub(crate) fn create_unbacked(
        &mut self,
        space: Space,
        host: Span<HostAddr>,
        base: HostAddr,
    ) -> Place {
        self.create_in(space, host, base, Backing::Nothing)
    }

    /// Adds a buffer that only this plan knows.
    #[inline]
    pub(crate) fn temporary(&mut self, backing: Backing) -> Slot {
        self.add_slot(SlotBuffer::Temporary(backing), None)
    }

    #[inline]
    fn add_claim(&mut self, id: AssociationId, buffer: SlotBuffer) -> Place {
        let before = self.table.associations[id].counts;
        let exclusive = matches!(buffer, SlotBuffer::Keep(..));
        let claim = Claim { id, before, after: before, drops_at_end: 0, counted: 0, exclusive };
        let slot = self.add_slot(buffer, Some(claim));
        let association = &mut self.table.associations[id];
        association.slot = Some(slot);
        association.users += 1;
        Place { slot, host: association.host }
    }

    #[inline]
    fn add_slot(&mut self, buffer: SlotBuffer, claim: Option<Claim>) -> Slot {
        self.plan.slots.push(SlotUse { buffer, item: self.item });
        self.plan.journal.claims.push(claim);
        Slot((self.plan.slots.len() - 1) as u32)
    }

    #[inline]
    pub(crate) fn association_of(&self, place: Place) -> Option<AssociationId> {
        self.plan.journal.claims[place.slot.index()].as_ref().map(|claim| claim.id)
    }

    /// Whether this plan makes the buffer.
    #[inline]
    pub(crate) fn is_new(&self, place: Place) -> bool {
        !matches!(self.plan.slots[place.slot.index()].buffer, SlotBuffer::Kept(_))
    }
}

/// Counting references. Each `place` must belong to an association, not to a temporary buffer.
impl Planning<'_> {
    #[inline]
    pub(super) fn claim_of(&mut self, place: Place) -> &mut Claim {
        let claim = self.plan.journal.claims[place.slot.index()].as_mut();
        claim.expect("planners count references only to associations")
    }

    /// The counts as they will be after this plan.
    #[inline]
    pub(crate) fn counts(&mut self, place: Place) -> &mut Counts {
        &mut self.claim_of(place).after
    }

    /// The start of the whole object, of which the place's range may be a part.
    pub(crate) fn base_of(&mut self, place: Place) -> HostAddr {
        let id = self.claim_of(place).id;
        self.table.associations[id].base
    }

    /// Takes a reference.
    #[inline]
    pub(crate) fn retain(&mut self, place: Place) {
        let count = &mut self.counts(place).dynamic;
        *count = count.saturating_add(1);
    }

    /// Adds `change` to a count, unless this plan has changed that count in this way already.
    #[inline]
    pub(crate) fn count_once(&mut self, place: Place, counter: Counter, change: i32) {
        let claim = self.claim_of(place);
        if claim.counted & counter as u8 == 0 {
            claim.counted |= counter as u8;
            let count = counter.of(&mut claim.after);
            *count = count.saturating_add_signed(change);
        }
    }

    /// Drops a reference once the plan has succeeded. Until then others may share the buffer.
    #[inline]
    pub(crate) fn release_at_end(&mut self, place: Place) {
        let drops = &mut self.claim_of(place).drops_at_end;
        *drops = drops.saturating_add(1);
    }

    /// Drops every reference once the plan has succeeded.
    pub(crate) fn release_all_at_end(&mut self, place: Place) {
        self.claim_of(place).drops_at_end = u32::MAX;
    }
}

/// Moving bytes.
impl Planning<'_> {
    /// Copies `span`, which lies in the place's range. Attached pointers are left out, so that each
    /// side keeps its own value of them at every moment.
    #[inline]
    pub(crate) fn copy_span(
        &mut self,
        way: Way,
        place: Place,
        span: Span<HostAddr>,
    ) -> Result<(), MapError> {
        if span.is_empty() {
            return Ok(());
        }
        span.check_not_null()?;
        let holds_pointers = self.holds_pointers(place);
        let copies = self.plan.copies(way);
        let mut push = |host: Span<HostAddr>| {
            let device = place.offsets(host).into();
            copies.push(Transfer { host: host.into(), slot: place.slot, device });
        };
        if holds_pointers {
            self.table.between_pointers(span, push);
        } else {
            push(span);
        }
        Ok(())
    }

    /// Copies `section`, which lies in the place's range, and leaves out attached pointers.
    #[inline]
    pub(crate) fn copy(
        &mut self,
        way: Way,
        place: Place,
        section: Section<HostAddr>,
    ) -> Result<(), MapError> {
        let extent = section.extent();
        if section.shape().is_contiguous() {
            return self.copy_span(way, place, extent);
        }
        extent.check_not_null()?;
        if self.holds_pointers(place) && self.table.pointers_in(extent).next().is_some() {
            return section.runs().try_for_each(|run| self.copy_span(way, place, run));
        }
        let device = section.relative_to(place.host.start());
        self.plan.copies(way).push(Transfer { host: section, slot: place.slot, device });
        Ok(())
    }

    #[inline]
    fn holds_pointers(&self, place: Place) -> bool {
        self.association_of(place).is_some_and(|id| self.table.associations[id].holds_pointers)
    }

    /// Copies between `host` and the counterpart of `device`, which lies in the place's range and
    /// has the same size.
    #[inline]
    pub(crate) fn copy_between(
        &mut self,
        way: Way,
        host: Section<HostAddr>,
        place: Place,
        device: &Section<HostAddr>,
    ) {
        if host.shape().run() != ByteLen::ZERO {
            let device = device.relative_to(place.host.start());
            self.plan.copies(way).push(Transfer { host, slot: place.slot, device });
        }
    }
}

impl Table {
    /// The attached pointers that have a byte in `span`.
    fn pointers_in(&self, span: Span<HostAddr>) -> impl Iterator<Item = HostAddr> {
        let lowest = HostAddr::new(span.start().get().saturating_sub(ByteLen::POINTER.get() - 1));
        self.attachments.range(lowest..span.end()).map(|(pointer, _)| pointer)
    }

    /// Visits the parts of `span` that no attached pointer occupies.
    fn between_pointers(&self, span: Span<HostAddr>, mut visit: impl FnMut(Span<HostAddr>)) {
        let mut from = span.start();
        for pointer in self.pointers_in(span).chain([span.end()]) {
            if from < pointer {
                visit(Span::between(from, pointer));
            }
            from = pointer.wrapping_offset(ByteLen::POINTER.get().cast_signed());
        }
    }
}
