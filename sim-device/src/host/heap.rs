//! Which parts of the arena are in use. All of it is bookkeeping in the host's private memory.

use std::ops::Range;

use offsim_domain::plan::Layout;
use offsim_domain::{ByteLen, OrderedMap};
use offsim_ports::CoiError;

use super::pool::{CHUNK, Pool};

/// Blocks are whole cache lines, so two buffers never share one.
const LINE: u64 = 64;
/// Freed blocks of up to this many lines are kept as they are, for the next offload.
const CACHED_LINES: usize = 65;
/// The most blocks of one size that are kept so.
const CACHED_BLOCKS: usize = 16;

/// A best-fit allocator that holds exactly `capacity` bytes of buffers.
#[derive(Debug)]
pub(super) struct Heap {
    capacity: u64,
    used: u64,
    /// By the number of lines, less one.
    cached: Vec<Vec<u64>>,
    free: FreeRanges,
    pool: Pool,
}

impl Heap {
    /// The size of an arena for `capacity` bytes of buffers. It is only address space, and
    /// leaves room for padding and fragmentation.
    pub(super) fn arena_len(capacity: ByteLen) -> u64 {
        (2 * capacity.get() + (64 << 20)).next_multiple_of(CHUNK)
    }

    pub(super) fn new(capacity: ByteLen) -> Self {
        let mut free = FreeRanges::default();
        free.insert(0..Self::arena_len(capacity));
        let cached = vec![Vec::new(); CACHED_LINES];
        Self { capacity: capacity.get(), used: 0, cached, free, pool: Pool::default() }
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

    /// The position of a block of whole lines, which is not counted.
    #[inline]
    pub(super) fn take_block(&mut self, layout: Layout) -> Option<u64> {
        let block = block_of(layout.phase(), layout.size().get());
        let request =
            Request { len: block.end - block.start, align: layout.align(), phase: block.start };
        if let Some(blocks) = self.cache_for(request.len)
            && let Some(position) = blocks.iter().rposition(|&start| request.place(start) == start)
        {
            return Some(blocks.swap_remove(position));
        }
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
        match self.cache_for(block.end - block.start) {
            Some(blocks) if blocks.len() < CACHED_BLOCKS => blocks.push(block.start),
            _ => {
                let merged = self.free.give_back(block.clone());
                self.pool.add(&block, &merged);
                self.pool.trim(discard);
            }
        }
    }

    #[inline]
    fn cache_for(&mut self, block_len: u64) -> Option<&mut Vec<u64>> {
        self.cached.get_mut((block_len / LINE) as usize - 1)
    }
}

/// The lines that hold the `len` bytes at `start`: at least one.
#[inline]
fn block_of(start: u64, len: u64) -> Range<u64> {
    start / LINE * LINE..(start + len.max(1)).next_multiple_of(LINE)
}

/// A block of `len` bytes whose start is `phase` modulo `align`.
#[derive(Clone, Copy, Debug)]
struct Request {
    len: u64,
    align: u64,
    phase: u64,
}

impl Request {
    /// The first suitable start that is not below `lowest`.
    #[inline]
    fn place(self, lowest: u64) -> u64 {
        lowest + (self.phase.wrapping_sub(lowest) & (self.align - 1))
    }
}

/// The free parts of the arena. No two of them touch.
#[derive(Debug, Default)]
struct FreeRanges {
    ends_by_start: OrderedMap<u64, u64>,
    by_len_and_start: OrderedMap<(u64, u64), ()>,
}

impl FreeRanges {
    fn take(&mut self, request: Request) -> Option<u64> {
        // The smallest range that is long enough may be misaligned. With slack, any will do.
        let (range, start) = [0, request.align - LINE].into_iter().find_map(|slack| {
            let ((len, start), ()) =
                self.by_len_and_start.range((request.len + slack, 0)..).next()?;
            let placed = request.place(start);
            (placed + request.len <= start + len).then_some((start..start + len, placed))
        })?;
        self.remove(&range);
        self.insert(range.start..start);
        self.insert(start + request.len..range.end);
        Some(start)
    }

    /// Returns the free range that `block` has become a part of.
    fn give_back(&mut self, block: Range<u64>) -> Range<u64> {
        let mut merged = block.clone();
        if let Some((start, end)) = self.ends_by_start.at_or_below(block.start)
            && end == block.start
        {
            self.remove(&(start..end));
            merged.start = start;
        }
        if let Some(end) = self.ends_by_start.get(block.end) {
            self.remove(&(block.end..end));
            merged.end = end;
        }
        self.insert(merged.clone());
        merged
    }

    fn insert(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.ends_by_start.insert(range.start, range.end);
            self.by_len_and_start.insert((range.end - range.start, range.start), ());
        }
    }

    fn remove(&mut self, range: &Range<u64>) {
        self.ends_by_start.remove(range.start);
        self.by_len_and_start.remove((range.end - range.start, range.start));
    }
}

#[cfg(test)]
mod tests {
    use offsim_domain::{Address, HostAddr, Span};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::host::pool::POOL_LIMIT;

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
            let cached = heap.cached.iter().zip(1..);
            let cached = cached.map(|(blocks, lines)| blocks.len() as u64 * lines * LINE);
            let free = heap.free.ends_by_start.range(..).map(|(start, end)| end - start);
            let whole = Heap::arena_len(ByteLen::new(1 << 40));
            prop_assert_eq!(cached.chain(free).sum::<u64>(), whole);
            prop_assert_eq!(heap.used, 0);
            prop_assert!(heap.pool.bytes <= POOL_LIMIT);
        }
    }
}
