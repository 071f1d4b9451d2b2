//! What the allocators do to the pages of the host's view of the arena.

use std::ops::Range;

use offsim_domain::ByteLen;
use offsim_domain::plan::Layout;
use offsim_linux::mapping::{Mapping, PAGE};

use super::heap::Heap;

/// Gives free `pages` back to the system. If the system refuses, they only stay resident.
///
/// # Safety
/// The pages hold no live buffer, and the caller has locked the allocator that could hand them out.
pub(super) unsafe fn discard(view: &Mapping, pages: Range<u64>) {
    // SAFETY: no reference points into such pages.
    let _ = unsafe { view.free_pages(pages) };
}

/// An arena's heap, which is locked, and the view that has its pages.
pub(super) struct Pages<'a> {
    pub(super) heap: &'a mut Heap,
    pub(super) view: &'a Mapping,
}

impl Pages<'_> {
    /// Swaps the `pages` of a new buffer for those of a block of the heap, and gives the block's position.
    ///
    /// # Safety
    /// The buffer lies outside the heap, and nobody has been given it yet.
    pub(super) unsafe fn borrow(&mut self, pages: Range<u64>) -> Option<u64> {
        let len = pages.end - pages.start;
        let block = self.heap.take_block(Layout::aligned(ByteLen::new(len), PAGE))?;
        // SAFETY: the block and the buffer have just been allocated, apart from each other, and nobody has been given either.
        unsafe { self.view.swap(pages, block).inspect_err(|_| self.free(block..block + len)) }
            .ok()
            .map(|()| block)
    }

    /// Undoes [`borrow`](Self::borrow), and says whether it could.
    ///
    /// # Safety
    /// The buffer that has borrowed `pages` from `block` is retired.
    pub(super) unsafe fn swap_back(&mut self, pages: Range<u64>, block: u64) -> bool {
        let len = pages.end - pages.start;
        // SAFETY: nobody may use a retired buffer, and the block was allocated only to be swapped with it.
        unsafe { self.view.swap(pages, block).map(|()| self.free(block..block + len)) }.is_ok()
    }

    /// Gives a `block` back to the heap.
    ///
    /// # Safety
    /// The heap has handed it out, and nobody uses it any more.
    pub(super) unsafe fn free(&mut self, block: Range<u64>) {
        let len = ByteLen::new(block.end - block.start);
        // SAFETY: the heap is locked, and names only pages that are free.
        self.heap.give_back(block.start, len, |pages| unsafe { discard(self.view, pages) });
    }
}
