//! Buffers that lie far apart, between pages that the device cannot touch.
//!
//! Each buffer gets a *region* of address space to itself, in which all pages but its own are guard
//! pages. Regions are used in turn, so one that was released stays closed for as long as can be.
//! That quarantine catches a late use of the buffer, and holds next to no memory.
//!
//! Regions are cut from two *zones*: a few very wide ones are used first, and then many narrow
//! ones.
//!
//! Fresh pages cost far more than copying does. So a large buffer *borrows* those of a block of the heap: on both sides
//! the two change places until the buffer is released.

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Range;

use offsim_domain::plan::Layout;
use offsim_linux::mapping::{PAGE, max_count};
use rangemap::RangeSet;

use crate::shared::GuardChange;

/// For each zone: the size of its units, their number, and the most that are in use at once. A
/// region is one or more neighbouring units.
const ZONES: [(u64, usize, usize); 2] = [(1 << 30, 512, 256), (2 << 20, 1 << 15, 1 << 14)];

/// A wide region keeps this many bytes of pages for its next buffer, which is likely to have the same size.
const MOST_KEPT: u64 = 4 * PAGE;
/// Fewer bytes of fresh pages cost less than moving a block's.
const LEAST_BORROWED: u64 = 128 << 10;
/// Each buffer that borrows costs both sides a few more of the mappings that Linux allows them.
const MOST_BORROWERS: usize = 1024;

/// Which parts of the arena the device may touch. All numbers are offsets in the arena.
#[derive(Debug)]
pub(super) struct Guards {
    zones: [Zone; 2],
    /// The region of each buffer, by the buffer's position.
    regions: BTreeMap<u64, Region>,
    /// The most buffers with a region. Each costs the device two of the mappings that Linux allows
    /// it.
    most: usize,
    /// The number of buffers that have borrowed their pages.
    borrowers: usize,
    /// The changes that the device has not been told of yet, in the order in which it must make them.
    to_return: Vec<GuardChange>,
    to_close: RangeSet<u64>,
    to_borrow: BTreeMap<u64, GuardChange>,
    to_open: RangeSet<u64>,
}

#[derive(Clone, Debug)]
struct Region {
    zone: usize,
    units: Range<usize>,
    pages: Range<u64>,
    /// The position of the block whose pages the buffer has borrowed.
    block: Option<u64>,
}

#[derive(Debug)]
struct Zone {
    start: u64,
    unit: u64,
    is_taken: Vec<bool>,
    /// How many more units may be taken.
    spare: usize,
    /// The unit at which the next search starts.
    next: usize,
}

impl Zone {
    fn take(&mut self, count: usize) -> Option<Range<usize>> {
        let (len, spare) = (self.is_taken.len(), self.spare.checked_sub(count)?);
        let is_free =
            |at: &usize| self.is_taken.get(*at..at + count).is_some_and(|it| !it.contains(&true));
        let first = (self.next..len).chain(0..self.next).find(is_free)?;
        self.is_taken[first..first + count].fill(true);
        (self.next, self.spare) = (first + count, spare);
        Some(first..first + count)
    }

    /// How far a buffer may be shifted within its region.
    fn max_shift(&self) -> u64 {
        self.unit / 16
    }

    /// Buffers that lie a power of two apart evict each other from the caches, which can double a
    /// kernel's time. So each is shifted by a scattered number of pages.
    fn lowest_start(&self, units: &Range<usize>) -> u64 {
        const SCATTER: u64 = 10_007 * PAGE;
        self.addresses(units).start
            + self.unit / 4
            + units.start as u64 * SCATTER % self.max_shift()
    }

    fn addresses(&self, units: &Range<usize>) -> Range<u64> {
        self.start + units.start as u64 * self.unit..self.start + units.end as u64 * self.unit
    }
}

impl Guards {
    /// The address space that the zones take.
    pub(super) const LEN: u64 =
        (ZONES[0].0 * (ZONES[0].1 as u64 + 1)) + ZONES[1].0 * ZONES[1].1 as u64;

    /// Guards that follow the first `heap_len` bytes of the arena.
    pub(super) fn new(heap_len: u64) -> Self {
        let mut start = heap_len.next_multiple_of(ZONES[0].0);
        let zones = ZONES.map(|(unit, count, spare)| {
            let zone = Zone { start, unit, is_taken: vec![false; count], spare, next: 0 };
            start += unit * count as u64;
            zone
        });
        Self {
            zones,
            regions: BTreeMap::new(),
            most: max_count().map_or(usize::MAX, |limit| limit / 4),
            borrowers: 0,
            to_return: Vec::new(),
            to_borrow: BTreeMap::new(),
            to_close: std::iter::once(heap_len..heap_len + Self::LEN).collect(),
            to_open: RangeSet::new(),
        }
    }

    /// Places a buffer so that it ends as close to a closed page as its alignment lets it.
    pub(super) fn take(&mut self, layout: Layout) -> Option<u64> {
        let (len, align) = (layout.size().get(), layout.needed_align());
        let is_allowed = self.regions.len() < self.most;
        let (zone, units) = self.zones.iter_mut().enumerate().find_map(|(index, zone)| {
            // At least a quarter of a unit lies before the buffer, and a quarter after it.
            let needed = len + 2 * align + zone.unit / 2 + zone.max_shift();
            let count = needed.div_ceil(zone.unit) as usize;
            Some((index, is_allowed.then(|| zone.take(count))??))
        })?;
        let lowest = self.zones[zone].lowest_start(&units);
        let end = (lowest + len + align).next_multiple_of(PAGE);
        let start = end - len - (end - len - layout.phase() % align) % align;
        let pages = start / PAGE * PAGE..(start + len).next_multiple_of(PAGE);
        self.to_open.insert(pages.clone());
        self.regions.insert(start, Region { zone, units, pages, block: None });
        Some(start)
    }

    /// The pages of the buffer at `start`, if it has guards.
    pub(super) fn pages(&self, start: u64) -> Option<Range<u64>> {
        self.regions.get(&start).map(|region| region.pages.clone())
    }

    /// Lets the new buffer at `start` borrow its pages, if that is worth while. `borrow` swaps them on the host for those
    /// of a block, and gives the block's position.
    pub(super) fn lend(&mut self, start: u64, borrow: impl FnOnce(Range<u64>) -> Option<u64>) {
        let Some(Region { pages, block, .. }) = self.regions.get_mut(&start) else { return };
        if pages.end - pages.start >= LEAST_BORROWED && self.borrowers < MOST_BORROWERS {
            *block = borrow(pages.clone());
            self.borrowers += usize::from(block.is_some());
            self.to_borrow
                .extend(block.map(|block| (start, GuardChange::new(pages.clone(), block))));
        }
    }

    /// Undoes [`Self::lend`]. `swap_back` does that on the host, and says whether it could. If not, the pages stay where
    /// they are on both sides.
    pub(super) fn end_loan(&mut self, start: u64, swap_back: impl FnOnce(Range<u64>, u64) -> bool) {
        let Some(Region { pages, block, .. }) = self.regions.get_mut(&start) else { return };
        if let Some(block) = block.take().filter(|&block| swap_back(pages.clone(), block)) {
            self.borrowers -= 1;
            if self.to_borrow.remove(&start).is_none() {
                self.to_return.push(GuardChange::new(pages.clone(), block));
            }
        }
    }

    /// Releases the buffer at `start`, if it has guards. It gives the pages that should go back to the system, if any.
    pub(super) fn give_back(&mut self, start: u64) -> Option<Range<u64>> {
        let Region { zone, units, pages, .. } = self.regions.remove(&start)?;
        let is_kept = zone == 0 && pages.end - pages.start <= MOST_KEPT;
        let zone = &mut self.zones[zone];
        zone.is_taken[units.clone()].fill(false);
        zone.spare += units.len();
        self.to_open.remove(pages);
        self.to_close.insert(zone.addresses(&units));
        (!is_kept).then(|| zone.addresses(&units))
    }

    /// What the device must do before its next call.
    pub(super) fn take_changes(&mut self) -> Vec<GuardChange> {
        let each = |set: &mut RangeSet<u64>, action| {
            take(set).into_iter().map(move |pages| GuardChange::new(pages, action))
        };
        let mut changes = take(&mut self.to_return);
        changes.extend(each(&mut self.to_close, GuardChange::CLOSE));
        changes.extend(take(&mut self.to_borrow).into_values());
        changes.extend(each(&mut self.to_open, GuardChange::OPEN));
        changes
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use offsim_domain::{Address, ByteLen, HostAddr, Span};

    use super::*;

    #[test]
    fn a_buffer_keeps_its_alignment_and_ends_within_that_of_a_guard() {
        let mut guards = Guards::new(1 << 20);
        for (address, len) in [(4, 4), (64, 4096), (24, 5000), (1 << 21, 1 << 21), (8, 3 << 30)] {
            let layout =
                Layout::mirroring(Span::new(HostAddr::new(address), ByteLen::new(len)).unwrap());
            let start = guards.take(layout).unwrap();
            assert_eq!(start % layout.align(), layout.phase());
            let Region { units, pages, .. } = guards.regions[&start].clone();
            let region = guards.zones[0].addresses(&units);
            assert!(pages.end - (start + len) < layout.align());
            assert!(pages.start - region.start >= 1 << 28 && region.end - pages.end >= 1 << 28);
        }
    }

    #[test]
    fn a_block_is_returned_before_it_is_borrowed_again_and_an_untold_loan_is_forgotten() {
        let mut guards = Guards::new(0);
        let borrow = |guards: &mut Guards| {
            let start = guards.take(Layout::new(ByteLen::new(LEAST_BORROWED))).unwrap();
            guards.lend(start, |_| Some(0));
            start
        };
        let actions = |guards: &mut Guards| {
            guards.take_changes().iter().map(|it| it.action).collect::<Vec<_>>()
        };
        let release = |guards: &mut Guards, start| {
            guards.end_loan(start, |_, _| true);
            guards.give_back(start);
        };
        let first = borrow(&mut guards);
        assert_eq!(actions(&mut guards), [GuardChange::CLOSE, 0, GuardChange::OPEN]);
        release(&mut guards, first);
        let untold = borrow(&mut guards);
        release(&mut guards, untold);
        borrow(&mut guards);
        assert_eq!(actions(&mut guards), [0, GuardChange::CLOSE, 0, GuardChange::OPEN]);
    }

    #[test]
    fn equal_buffers_differ_in_the_address_bits_that_caches_look_at() {
        let (mut guards, layout) = (Guards::new(0), Layout::new(ByteLen::new(8 << 20)));
        let low_bits: BTreeSet<_> =
            (0..256).map(|_| guards.take(layout).unwrap() % (1 << 20)).collect();
        assert_eq!(low_bits.len(), 256);
    }

    #[test]
    fn regions_run_out_and_are_reused_as_late_as_can_be() {
        let (mut guards, layout) = (Guards::new(0), Layout::new(ByteLen::new(8)));
        let cycle = |_| guards.take(layout).inspect(|&start| _ = guards.give_back(start));
        let starts: Vec<_> = (0..513).map(cycle).collect();
        assert_eq!(starts.iter().rposition(|start| *start == starts[0]), Some(512));
        assert!(starts[..512].is_sorted());
        let most = guards.most.min(256 + (1 << 14));
        assert_eq!(std::iter::from_fn(|| guards.take(layout)).count(), most);
    }
}
