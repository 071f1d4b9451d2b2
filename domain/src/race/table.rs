//! The storage of cells. Each field has an array of its own, so that loops over a run are vectorised.

use std::ops::Range;

use super::moment::Moment;
use super::sites::SiteId;

/// The number of cells in a block. Each page has whole blocks.
pub(super) const BLOCK: usize = 512;

/// The last write of some bytes, and one read since then. All zeros are no access.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cell {
    pub(super) write: u32,
    pub(super) read: u32,
    pub(super) write_site: SiteId,
    pub(super) read_site: SiteId,
}

#[derive(Debug)]
pub(super) struct Block {
    writes: [u32; BLOCK],
    reads: [u32; BLOCK],
    write_sites: [SiteId; BLOCK],
    read_sites: [SiteId; BLOCK],
}

/// Cells by their positions.
#[derive(Debug, Default)]
pub(super) struct Table(Vec<Block>);

impl Cell {
    #[inline]
    pub(super) fn written(site: SiteId, stamp: u32) -> Self {
        Self { write: stamp, write_site: site, ..Self::default() }
    }
}

impl Block {
    const EMPTY: Self = Self {
        writes: [0; BLOCK],
        reads: [0; BLOCK],
        write_sites: [SiteId::NONE; BLOCK],
        read_sites: [SiteId::NONE; BLOCK],
    };

    #[inline]
    pub(super) fn get(&self, at: usize) -> Cell {
        Cell {
            write: self.writes[at],
            read: self.reads[at],
            write_site: self.write_sites[at],
            read_site: self.read_sites[at],
        }
    }

    #[inline]
    pub(super) fn set(&mut self, at: usize, cell: Cell) {
        (self.writes[at], self.write_sites[at]) = (cell.write, cell.write_site);
        (self.reads[at], self.read_sites[at]) = (cell.read, cell.read_site);
    }

    fn fill(&mut self, run: Range<usize>, cell: Cell) {
        self.writes[run.clone()].fill(cell.write);
        self.reads[run.clone()].fill(cell.read);
        self.write_sites[run.clone()].fill(cell.write_site);
        self.read_sites[run].fill(cell.read_site);
    }

    /// A read takes the place of one that it follows. Whatever is not ordered after that one is then not
    /// ordered after this one either.
    #[inline]
    pub(super) fn note_read(&mut self, at: usize, site: SiteId, stamp: u32) {
        (self.reads[at], self.read_sites[at]) = (stamp, site);
    }

    /// Does as [`note_read`](Self::note_read) for each cell of `run` whose read comes before `now`.
    pub(super) fn note_reads(&mut self, run: Range<usize>, site: SiteId, now: &Moment) {
        let (writes, reads) = (&self.writes[run.clone()], &self.reads[run.clone()]);
        // Most runs have one reader and one writer throughout, or none.
        if let Some((write, read)) = only(writes).zip(only(reads)) {
            if now.replaces_read(write, read) {
                self.reads[run.clone()].fill(now.stamp);
                self.read_sites[run].fill(site);
            }
        } else if run.len() > 16 {
            let middle = run.start.midpoint(run.end);
            self.note_reads(run.start..middle, site, now);
            self.note_reads(middle..run.end, site, now);
        } else {
            for at in run {
                if now.replaces_read(self.writes[at], self.reads[at]) {
                    self.note_read(at, site, now.stamp);
                }
            }
        }
    }

    /// How many cells at the start of `run` have a write, and with `reads_too` a read, that is clearly over.
    pub(super) fn count_over(&self, run: Range<usize>, reads_too: bool, now: &Moment) -> usize {
        let count = |stamps: &[u32]| now.count_clearly_over(&stamps[run.clone()]);
        let of_writes = count(&self.writes);
        if reads_too { of_writes.min(count(&self.reads)) } else { of_writes }
    }
}

/// The value that all of `stamps` have, if there is one.
fn only(stamps: &[u32]) -> Option<u32> {
    let &first = stamps.first()?;
    (stamps.iter().fold(0, |others, stamp| others | (stamp ^ first)) == 0).then_some(first)
}

impl Table {
    /// The block that has the cell at `position`, and the cell's place in it.
    #[inline]
    pub(super) fn find(&mut self, position: usize) -> Option<(&mut Block, usize)> {
        Some((self.0.get_mut(position / BLOCK)?, position % BLOCK))
    }

    pub(super) fn block(&self, position: usize) -> &Block {
        &self.0[position / BLOCK]
    }

    pub(super) fn get(&self, position: usize) -> Cell {
        self.block(position).get(position % BLOCK)
    }

    pub(super) fn set(&mut self, position: usize, cell: Cell) {
        self.0[position / BLOCK].set(position % BLOCK, cell);
    }

    pub(super) fn fill(&mut self, positions: Range<usize>, cell: Cell) {
        self.runs(positions).for_each(|(block, run)| block.fill(run, cell));
    }

    /// Each block that has some of `positions`, and their places in it.
    pub(super) fn runs(
        &mut self,
        Range { start, end }: Range<usize>,
    ) -> impl Iterator<Item = (&mut Block, Range<usize>)> {
        let blocks = self.0[start / BLOCK..end.div_ceil(BLOCK)].iter_mut();
        blocks.zip((start / BLOCK * BLOCK..).step_by(BLOCK)).map(move |(block, first)| {
            (block, start.saturating_sub(first)..(end - first).min(BLOCK))
        })
    }

    /// Adds `count` empty cells, unless the table would then have more than `most` bytes. The result is the
    /// position of the first.
    pub(super) fn grow(&mut self, count: usize, most: usize) -> Option<usize> {
        let (old, new) = (self.0.len(), count.div_ceil(BLOCK));
        ((old + new) * size_of::<Block>() <= most).then_some(())?;
        self.0.try_reserve(new).ok()?;
        self.0.resize_with(old + new, || Block::EMPTY);
        Some(old * BLOCK)
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}
