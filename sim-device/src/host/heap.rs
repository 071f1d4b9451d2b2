//! Which parts of the arena are in use. All of it is bookkeeping in the host's private memory.

use std::ops::Range;

use offsim_domain::ByteLen;
use offsim_domain::plan::Layout;
use offsim_ports::CoiError;

use super::free_ranges::{FreeRanges, LINE, Request};
use super::pool::{CHUNK, POOL_LIMIT, Pool};
use super::slabs::{Freed, Slabs};

/// Freed blocks of up to this many cache lines are kept as they are, for the next offload.
const CACHED_LINES: usize = 65;
/// The most blocks of one size that are kept in that way.
const CACHED_BLOCKS: usize = 16;

/// An allocator that holds exactly `capacity` bytes of buffers. A small buffer gets one of the
/// blocks that were freed last, or else a block of a slab. A larger one gets the free range that
/// fits best.
#[derive(Debug)]
pub(super) struct Heap {
    capacity: u64,
    used: u64,
    /// The positions of the blocks that are kept, indexed by their number of cache lines less one.
    cached: Vec<Vec<u64>>,
    slabs: Slabs,
    free: FreeRanges,
    pool: Pool,
    /// Whether a block has come or gone since [`was_used`](Self::was_used) was last asked.
    was_used: bool,
}

impl Heap {
    /// The size of an arena for `capacity` bytes of buffers. It is only address space, and
    /// leaves space for padding and fragmentation.
    pub(super) fn arena_len(capacity: ByteLen) -> u64 {
        (2 * capacity.get() + (64 << 20)).next_multiple_of(CHUNK)
    }

    pub(super) fn new(capacity: ByteLen) -> Self {
        let mut free = FreeRanges::default();
        free.insert(0..Self::arena_len(capacity));
        let cached = vec![Vec::new(); CACHED_LINES];
        let (slabs, pool) = Default::default();
        Self { capacity: capacity.get(), used: 0, cached, slabs, free, pool, was_used: false }
    }

    /// The position in the arena of a new buffer's first byte.
    #[inline]
    pub(super) fn allocate(&mut self, layout: Layout) -> Result<u64, CoiError> {
        self.charge(layout, |heap| Some(heap.take_block(layout)? + layout.phase() % LINE))
    }

    /// Counts a buffer against the capacity, if `place` finds it a position.
    #[inline]
    pub(super) fn charge(
        &mut self,
        layout: Layout,
        place: impl FnOnce(&mut Self) -> Option<u64>,
    ) -> Result<u64, CoiError> {
        let (len, free) = (layout.size().get(), self.capacity - self.used);
        let start = (len <= free).then(|| place(self)).flatten();
        let start = start.ok_or_else(|| CoiError::OutOfMemory {
            requested: layout.size(),
            free: ByteLen::new(free),
            total: ByteLen::new(self.capacity),
        })?;
        self.used += len;
        Ok(start)
    }

    /// Undoes [`charge`](Self::charge).
    #[inline]
    pub(super) fn refund(&mut self, len: ByteLen) {
        self.used = self.used.saturating_sub(len.get());
    }

    /// The position of a new block of whole cache lines. It is not counted against the capacity.
    #[inline]
    pub(super) fn take_block(&mut self, layout: Layout) -> Option<u64> {
        let block = block_of(layout.phase(), layout.size().get());
        let request =
            Request { len: block.end - block.start, align: layout.align(), phase: block.start };
        self.was_used = true;
        let Some(blocks) = self.cache_for(request.len) else { return self.take_range(request) };
        match blocks.iter().rposition(|&start| request.place(start) == start) {
            Some(position) => Some(blocks.swap_remove(position)),
            None => self.take_from_slab(request).or_else(|| self.take_range(request)),
        }
    }

    fn take_from_slab(&mut self, Request { len, align, phase }: Request) -> Option<u64> {
        if phase != 0 || !len.is_multiple_of(align) {
            return None;
        }
        self.slabs.take(len).or_else(|| {
            let chunk = self.take_range(Request { len: CHUNK, align: CHUNK, phase: 0 })?;
            self.slabs.add(chunk, len);
            self.slabs.take(len)
        })
    }

    fn take_range(&mut self, request: Request) -> Option<u64> {
        let start = self.free.take(request)?;
        self.pool.remove(start..start + request.len);
        Some(start)
    }

    /// Frees a buffer, and gives `discard` the pages that should go back to the system.
    #[inline]
    pub(super) fn release(&mut self, start: u64, len: ByteLen, discard: impl FnMut(Range<u64>)) {
        self.refund(len);
        self.give_back(start, len, discard);
    }

    /// Undoes [`take_block`](Self::take_block).
    #[inline]
    pub(super) fn give_back(&mut self, start: u64, len: ByteLen, discard: impl FnMut(Range<u64>)) {
        let block = block_of(start, len.get());
        self.was_used = true;
        match self.cache_for(block.end - block.start) {
            Some(blocks) if blocks.len() < CACHED_BLOCKS => blocks.push(block.start),
            _ => {
                self.free_block(block);
                self.pool.trim(POOL_LIMIT, discard);
            }
        }
    }

    fn free_block(&mut self, block: Range<u64>) {
        let range = match self.slabs.give_back(block.start) {
            Freed::Block => return,
            Freed::Slab(chunk) => chunk..chunk + CHUNK,
            Freed::Nothing => block,
        };
        let merged = self.free.give_back(range.clone());
        self.pool.add(&range, &merged);
    }

    /// Whether a block has come or gone since the last call.
    pub(super) fn was_used(&mut self) -> bool {
        std::mem::take(&mut self.was_used)
    }

    /// Gives `discard` up to `most` bytes of the free pages, and says whether any are left.
    pub(super) fn shrink(&mut self, most: u64, discard: impl FnMut(Range<u64>)) -> bool {
        for len in (1..=CACHED_LINES as u64).map(|lines| lines * LINE) {
            while let Some(start) = self.cache_for(len).and_then(Vec::pop) {
                self.free_block(start..start + len);
            }
        }
        self.pool.trim(self.pool.bytes.saturating_sub(most), discard);
        self.pool.bytes > 0
    }

    #[inline]
    fn cache_for(&mut self, block_len: u64) -> Option<&mut Vec<u64>> {
        self.cached.get_mut((block_len / LINE) as usize - 1)
    }
}

/// The cache lines that hold the `len` bytes at `start`. Even an empty buffer gets one.
#[inline]
fn block_of(start: u64, len: u64) -> Range<u64> {
    start / LINE * LINE..(start + len.max(1)).next_multiple_of(LINE)
}

#[cfg(test)]
mod tests {
    use offsim_domain::{Address, HostAddr, Span};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn plain(len: u64) -> Layout {
        Layout::new(ByteLen::new(len))
    }

    #[test]
    fn the_capacity_is_exact() {
        let mut heap = Heap::new(ByteLen::new(1000));
        let first = heap.allocate(plain(999)).unwrap();
        heap.allocate(plain(1)).unwrap();
        let [requested, free, total] = [1, 0, 1000].map(ByteLen::new);
        assert_eq!(heap.allocate(plain(1)), Err(CoiError::OutOfMemory { requested, free, total }));
        heap.release(first, ByteLen::new(999), drop);
        assert_eq!(heap.allocate(plain(999)), Ok(first));
    }

    #[test]
    fn only_pages_above_the_pool_limit_are_discarded() {
        let mut heap = Heap::new(ByteLen::new(4 * POOL_LIMIT));
        let mut discarded = Vec::new();
        for len in [POOL_LIMIT, POOL_LIMIT / 2, 3 * POOL_LIMIT] {
            let start = heap.allocate(plain(len)).unwrap();
            heap.release(start, ByteLen::new(len), |pages| {
                discarded.push((pages.start, pages.end));
            });
        }
        assert_eq!(discarded, [(POOL_LIMIT, 3 * POOL_LIMIT)]);
    }

    #[test]
    fn many_small_blocks_are_packed_and_all_their_pages_go_back() {
        let mut heap = Heap::new(ByteLen::new(1 << 30));
        let starts: Vec<_> = (0..5000).map(|_| heap.allocate(plain(192)).unwrap()).collect();
        assert!(starts.is_sorted_by(|before, after| before + 192 <= *after));
        assert_eq!(starts[4999] / CHUNK, 4999 / (CHUNK / 192));
        for start in starts {
            heap.release(start, ByteLen::new(192), |_| panic!("the pool is not full"));
        }
        let mut discarded = 0;
        while heap.shrink(CHUNK, |pages| discarded += pages.end - pages.start) {}
        assert_eq!(discarded, 15 * CHUNK);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn live_buffers_are_aligned_disjoint_and_never_discarded(
            steps in prop::collection::vec(
                (0..1u64 << 14, 0..9u32, 0..30u32, any::<prop::sample::Index>(), any::<bool>()),
                1..200,
            ),
        ) {
            let mut heap = Heap::new(ByteLen::new(1 << 40));
            let mut live: Vec<Range<u64>> = Vec::new();
            let overlaps = |live: &[Range<u64>], new: &Range<u64>| {
                live.iter().any(|old| old.start < new.end && new.start < old.end)
            };
            for (address, shift, size, victim, frees) in steps {
                if frees && !live.is_empty() {
                    let gone = live.swap_remove(victim.index(live.len()));
                    let len = ByteLen::new(gone.end - gone.start);
                    heap.release(gone.start, len, |pages| assert!(!overlaps(&live, &pages)));
                    if shift % 3 == 0 {
                        heap.shrink(u64::MAX, |pages| assert!(!overlaps(&live, &pages)));
                    }
                } else {
                    let len = ByteLen::new((1 << size) + (address & 3));
                    let host = Span::new(HostAddr::new(address << shift), len).unwrap();
                    let layout = Layout::mirroring(host);
                    let start = heap.allocate(layout).unwrap();
                    prop_assert_eq!(start % layout.align(), layout.phase());
                    prop_assert!(!overlaps(&live, &(start..start + len.get())));
                    live.push(start..start + len.get());
                }
            }
            for gone in live {
                heap.release(gone.start, ByteLen::new(gone.end - gone.start), drop);
            }
            prop_assert!(heap.pool.bytes <= POOL_LIMIT);
            prop_assert!(!heap.shrink(u64::MAX, drop));
            prop_assert_eq!(heap.free.bytes(), Heap::arena_len(ByteLen::new(1 << 40)));
            prop_assert_eq!(heap.used, 0);
        }
    }
}
