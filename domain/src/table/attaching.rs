//! The records of attached pointers: those whose device copy points at their target's device copy.

use super::planning::{Place, Planning};
use crate::plan::{Attachment, PointerStore, Word};
use crate::{Address, HostAddr, Span};

impl Planning<'_> {
    /// Makes the device copy of `pointer`, which lies in `holder`, point at the counterpart of
    /// `value` in `target`. With no target it becomes `value` itself.
    pub(crate) fn attach(
        &mut self,
        holder: Place,
        pointer: Span<HostAddr>,
        value: HostAddr,
        target: Option<Place>,
    ) {
        if let Some(id) = self.association_of(holder) {
            let earlier = self.table.attachments.get(pointer.start());
            let target = target.and_then(|place| self.association_of(place));
            if earlier.is_some_and(|it| (it.value, it.target) == (value, target)) {
                return;
            }
            let references = earlier.map_or(0, |earlier| earlier.references);
            self.record(pointer.start(), Attachment { value, target, references, count: 0 });
            self.table.associations[id].holds_pointers = true;
            // The record makes other plans skip the store, so they must wait for this one's.
            self.claim_of(holder).exclusive = true;
        }
        self.store_pointer(holder, pointer, value, target);
    }

    /// Stores a pointer as [`attach`](Self::attach) does, whatever the records say.
    pub(crate) fn store_pointer(
        &mut self,
        holder: Place,
        pointer: Span<HostAddr>,
        value: HostAddr,
        target: Option<Place>,
    ) {
        let at = holder.offsets(pointer);
        let value = target.map_or(Word::Literal(value.get()), |target| target.translate(value));
        self.plan.pointers.push(PointerStore { slot: holder.slot, at, value });
    }

    /// Whether the pointer at this address is attached, with this `value` and `target`.
    pub(crate) fn is_attached(&self, at: HostAddr, value: HostAddr, target: Option<Place>) -> bool {
        let target = target.and_then(|place| self.association_of(place));
        self.table.attachments.get(at).is_some_and(|it| (it.value, it.target) == (value, target))
    }

    /// Adds one to the attachment counter of a pointer that is attached.
    pub(crate) fn count_attachment(&mut self, at: HostAddr) {
        if let Some(earlier) = self.table.attachments.get(at) {
            self.record(at, Attachment { count: earlier.count.saturating_add(1), ..earlier });
        }
    }

    /// Takes `count` from the attachment counter of `pointer`, which lies in `holder`. If that
    /// leaves none, the pointer becomes ordinary data, and its device copy gets `value`.
    pub(crate) fn detach(
        &mut self,
        holder: Place,
        pointer: Span<HostAddr>,
        value: HostAddr,
        count: u32,
    ) {
        let at = pointer.start();
        match self.table.attachments.get(at) {
            None => {}
            Some(earlier) if earlier.count > count => {
                self.record(at, Attachment { count: earlier.count - count, ..earlier });
            }
            Some(earlier) => {
                self.table.attachments.remove(at);
                self.plan.journal.attachments.push((at, Some(earlier)));
                self.claim_of(holder).exclusive = true;
                self.store_pointer(holder, pointer, value, None);
            }
        }
    }

    /// Changes the number of references that were taken on `holder`, the association that contains
    /// an attached pointer, only to attach it. That number does not go below zero.
    pub(crate) fn count_for_pointer(&mut self, holder: Place, pointer: HostAddr, change: i32) {
        let Some(earlier) = self.table.attachments.get(pointer) else { return };
        let references = earlier.references.saturating_add_signed(change);
        if references != earlier.references {
            self.record(pointer, Attachment { references, ..earlier });
            let count = &mut self.counts(holder).dynamic;
            *count = count.saturating_add(references).saturating_sub(earlier.references);
        }
    }

    /// Whether attaching the pointer at this address took references on the association that
    /// contains it.
    #[inline]
    pub(crate) fn pointer_is_counted(&self, pointer: HostAddr) -> bool {
        self.table.attachments.get(pointer).is_some_and(|attachment| attachment.references > 0)
    }

    fn record(&mut self, pointer: HostAddr, attachment: Attachment) {
        let earlier = self.table.attachments.insert(pointer, attachment);
        self.plan.journal.attachments.push((pointer, earlier));
    }
}
