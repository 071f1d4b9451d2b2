//! Which free pages of the arena stay resident for reuse.

use std::ops::Range;

use rangemap::RangeSet;

/// The unit in which free pages are pooled and returned to the system.
pub(super) const CHUNK: u64 = 64 << 10;
/// Touching a fresh page costs several times as much as copying it, so up to this many bytes of
/// free pages stay resident.
pub(super) const POOL_LIMIT: u64 = 1 << 30;

/// The chunks that are wholly free and may still be resident.
#[derive(Debug, Default)]
pub(super) struct Pool {
    chunks: RangeSet<u64>,
    pub(super) bytes: u64,
}

impl Pool {
    /// Adds the chunks that a freed `block` touches, if they lie wholly in the free range `around`
    /// it.
    pub(super) fn add(&mut self, block: &Range<u64>, around: &Range<u64>) {
        let touched = chunks_touching(block);
        let start = touched.start.max(around.start.next_multiple_of(CHUNK));
        let end = touched.end.min(around.end / CHUNK * CHUNK);
        if start < end {
            self.chunks.insert(start..end);
            self.bytes += end - start;
        }
    }

    /// Takes out the chunks that `block` touches.
    pub(super) fn remove(&mut self, block: Range<u64>) {
        let touched = chunks_touching(&block);
        let pooled = self.chunks.overlapping(&touched);
        let bytes: u64 =
            pooled.map(|run| run.end.min(touched.end) - run.start.max(touched.start)).sum();
        if bytes > 0 {
            self.chunks.remove(touched);
            self.bytes -= bytes;
        }
    }

    /// Gives up the highest chunks, which are the least likely to be used next, down to `limit`.
    #[inline]
    pub(super) fn trim(&mut self, limit: u64, mut discard: impl FnMut(Range<u64>)) {
        while self.bytes > limit
            && let Some(run) = self.chunks.last()
        {
            let excess = run.start.max(run.end.saturating_sub(self.bytes - limit))..run.end;
            self.remove(excess.clone());
            discard(excess);
        }
    }
}

fn chunks_touching(block: &Range<u64>) -> Range<u64> {
    block.start / CHUNK * CHUNK..block.end.next_multiple_of(CHUNK)
}
