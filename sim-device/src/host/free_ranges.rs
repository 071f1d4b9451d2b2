//! Best-fit allocation of whole cache lines.

use std::ops::Range;

use offsim_domain::OrderedMap;

/// Blocks are whole cache lines, so two buffers never share one.
pub(super) const LINE: u64 = 64;

/// A block of `len` bytes whose start is `phase` modulo `align`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub(super) len: u64,
    pub(super) align: u64,
    pub(super) phase: u64,
}

impl Request {
    /// The first suitable start that is not below `lowest`.
    #[inline]
    pub(super) fn place(self, lowest: u64) -> u64 {
        lowest + (self.phase.wrapping_sub(lowest) & (self.align - 1))
    }
}

/// The free parts of the arena. No two of them touch.
#[derive(Debug, Default)]
pub(super) struct FreeRanges {
    ends_by_start: OrderedMap<u64, u64>,
    by_len_and_start: OrderedMap<(u64, u64), ()>,
}

impl FreeRanges {
    pub(super) fn take(&mut self, request: Request) -> Option<u64> {
        // The smallest range that is long enough may be misaligned. The second try asks for
        // enough extra length that any alignment will do.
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
    pub(super) fn give_back(&mut self, block: Range<u64>) -> Range<u64> {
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

    pub(super) fn insert(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.ends_by_start.insert(range.start, range.end);
            self.by_len_and_start.insert((range.end - range.start, range.start), ());
        }
    }

    #[cfg(test)]
    pub(super) fn bytes(&self) -> u64 {
        self.ends_by_start.range(..).map(|(start, end)| end - start).sum()
    }

    fn remove(&mut self, range: &Range<u64>) {
        self.ends_by_start.remove(range.start);
        self.by_len_and_start.remove((range.end - range.start, range.start));
    }
}
