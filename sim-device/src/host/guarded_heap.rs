//! The allocator of a checked device, which keeps unused bytes around each buffer.

use std::collections::BTreeMap;
use std::ops::Range;

use offsim_domain::ByteLen;
use offsim_domain::plan::Layout;
use offsim_ports::CoiError;

use super::guards::Guards;
use super::pages::{Pages, discard};
use crate::shared::GuardChange;

/// Gives each buffer a region with guard pages. When no region is left, a buffer comes from the heap, with red zones on
/// both sides. Either way it counts against the heap's capacity.
#[derive(Debug)]
pub(super) struct GuardedHeap {
    guards: Guards,
    /// The heap's block of each buffer for which there was no region, by the buffer's position.
    padded: BTreeMap<u64, Range<u64>>,
}

impl GuardedHeap {
    /// An allocator whose regions follow the first `heap_len` bytes of the arena.
    pub(super) fn new(heap_len: u64) -> Self {
        Self { guards: Guards::new(heap_len), padded: BTreeMap::new() }
    }

    /// The position of a new buffer's first byte.
    #[cold]
    pub(super) fn allocate(
        &mut self,
        Pages { heap, view }: Pages<'_>,
        layout: Layout,
    ) -> Result<u64, CoiError> {
        heap.charge(layout, |heap| {
            if let Some(start) = self.guards.take(layout) {
                // SAFETY: the regions follow the heap, and this one has just been taken.
                self.guards.lend(start, |pages| unsafe { Pages { heap, view }.borrow(pages) });
                return Some(start);
            }
            let lead = layout.align() + layout.phase();
            let len = lead + layout.size().get() + Layout::new(ByteLen::ZERO).align();
            let block = heap.take_block(Layout::aligned(ByteLen::new(len), layout.align()))?;
            self.padded.insert(block + lead, block..block + len);
            Some(block + lead)
        })
    }

    /// Undoes [`allocate`](Self::allocate).
    ///
    /// # Safety
    /// The buffer at `start` has just been retired.
    #[cold]
    pub(super) unsafe fn release(&mut self, mut pages: Pages<'_>, start: u64, len: ByteLen) {
        // SAFETY: the block, the loan and the region were all the retired buffer's alone, and `self` is locked.
        unsafe {
            if let Some(block) = self.padded.remove(&start) {
                pages.free(block);
            } else {
                self.guards.end_loan(start, |own, block| pages.swap_back(own, block));
                if let Some(unused) = self.guards.give_back(start) {
                    discard(pages.view, unused);
                }
            }
        }
        pages.heap.refund(len);
    }

    /// The buffer at `start` with its red zones, and whether guard pages lie beyond those.
    pub(super) fn surroundings(&self, start: u64) -> Option<(Range<u64>, bool)> {
        let padded = || Some((self.padded.get(&start)?.clone(), false));
        self.guards.pages(start).map(|pages| (pages, true)).or_else(padded)
    }

    /// What the device must do before its next call.
    pub(super) fn take_changes(&mut self) -> Vec<GuardChange> {
        self.guards.take_changes()
    }
}
