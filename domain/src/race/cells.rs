//! The accesses that are remembered for each byte.

use std::collections::BTreeMap;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::moment::Moment;
use super::sites::{self, Precedence, SiteId, Sites};
use crate::check::shadow::Mode;

const PAGE: u64 = 4096;
/// No cell stands for more bytes than two to this power.
const MAX_SHIFT: u32 = 3;

/// The last write of some bytes, and one read since then. All zeros are no access.
#[derive(Clone, Copy, Debug, Default)]
struct Cell {
    write: u32,
    read: u32,
    write_site: SiteId,
    read_site: SiteId,
}

/// A page's cells are as large as its accesses allow, so that most accesses have exactly one.
#[derive(Clone, Copy, Debug)]
struct Page {
    shift: u32,
    /// The positions of its first cells for ordinary accesses, and for atomic ones if it has had any.
    plain: usize,
    atomic: Option<usize>,
    has_writes: bool,
}

/// One access.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    /// Its first address.
    pub start: u64,
    /// Its length.
    pub len: u64,
    /// The return address of its hook.
    pub caller: u64,
    /// What it does.
    pub mode: Mode,
}

/// An earlier access that conflicts with the present one, and does not come before it.
#[derive(Clone, Copy, Debug)]
pub struct Clash {
    /// A byte that both have used.
    pub address: u64,
    /// The earlier access's stamp.
    pub stamp: u32,
    /// The earlier access's mode.
    pub mode: Mode,
    /// The earlier instruction, and the present one.
    pub sites: [SiteId; 2],
    /// Whether the earlier instruction comes first in a loop that has both. Quick accesses add nothing to
    /// what is known of that.
    pub precedence: Precedence,
}

/// There is no room for more cells or instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the kernel uses more memory or instructions than a check of races has room for")]
pub struct Full;

/// What one run of a kernel has done to memory so far.
#[derive(Debug, Default)]
pub struct Cells {
    sites: Sites,
    pages: BTreeMap<u64, Page>,
    all: Vec<Cell>,
}

/// A page and a size of cells, as [`Site::page`](sites::Site::page) has them. The low bits of an address
/// that is not aligned to that size spoil the number.
#[inline]
fn page_key(start: u64, len: u64) -> u64 {
    (start & (!(PAGE - 1) | (len - 1))) | len << MAX_SHIFT
}

impl Cell {
    /// A read takes the place of one that it follows. Whatever is not ordered after that one is then not
    /// ordered after this one either.
    #[inline]
    fn note_read(&mut self, site: SiteId, stamp: u32, follows_reader: bool) {
        if follows_reader {
            (self.read, self.read_site) = (stamp, site);
        }
    }

    #[inline]
    fn written(site: SiteId, stamp: u32) -> Self {
        Self { write: stamp, write_site: site, ..Self::default() }
    }
}

impl Cells {
    /// The most memory that the cells take.
    pub const MAX_BYTES: usize = 6 << 30;

    /// Takes in an ordinary access if it is like its instruction's last, and clearly has no clash. The
    /// result says whether it was.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "each size and mode of access gets code of its own")]
    pub fn touch_quickly(&mut self, touch: Touch, now: &Moment) -> bool {
        let Some((id, position)) = self.find_quickly(touch) else { return false };
        let (Some(cell), mode) = (self.all.get_mut(position), touch.mode) else { return false };
        match (now.follows_at_a_glance(cell.write), now.follows_at_a_glance(cell.read), mode) {
            (Some(true), Some(follows_reader), Mode::Read) => {
                cell.note_read(id, now.stamp, follows_reader);
            }
            (Some(true), Some(true), Mode::Write) => *cell = Cell::written(id, now.stamp),
            _ => return false,
        }
        true
    }

    /// The site and the one cell of an access that has the same page and size as its instruction's last.
    #[inline]
    fn find_quickly(&self, Touch { start, len, caller, mode }: Touch) -> Option<(SiteId, usize)> {
        let key = sites::key(caller, mode);
        let id = Sites::home(key);
        let site = self.sites.get(id);
        let is_alike = site.key == key
            && len.is_power_of_two()
            && len <= 8
            && site.page == page_key(start, len);
        is_alike.then(|| {
            (id, site.first_cell as usize + ((start % PAGE) >> len.trailing_zeros()) as usize)
        })
    }

    /// For how many of the next elements in its page, up to `most`, an access like `touch` could not clash.
    /// That holds for as long as `now` does.
    pub fn clear_after(&self, touch: Touch, most: u64, now: &Moment) -> u64 {
        let Some((_, position)) = self.find_quickly(touch) else { return 0 };
        let count = most.min((PAGE - 1 - touch.start % PAGE) / touch.len) as usize;
        let cells = &self.all[position + 1..][..count];
        let is_over = |stamp| now.follows_at_a_glance(stamp) == Some(true);
        let clash = match touch.mode {
            Mode::Read if !self.pages[&(touch.start / PAGE)].has_writes => None,
            Mode::Read => cells.iter().position(|it| !is_over(it.write)),
            _ => cells.iter().position(|it| !(is_over(it.write) && is_over(it.read))),
        };
        clash.unwrap_or(count) as u64
    }

    /// Remembers accesses that [`clear_after`](Self::clear_after) has allowed, given as one.
    pub fn remember_run(&mut self, Touch { start, len, caller, mode }: Touch, now: &Moment) {
        let site = self.sites.find(sites::key(caller, mode));
        let Some((site, page)) = site.zip(self.pages.get(&(start / PAGE))) else { return };
        let first = page.plain + ((start % PAGE) >> page.shift) as usize;
        let cells = &mut self.all[first..][..(len >> page.shift) as usize];
        if mode == Mode::Write {
            return cells.fill(Cell::written(site, now.stamp));
        }
        // The read may have come before a write of this moment, which stands for both.
        for cell in cells {
            if now.follows_earlier(cell.read) && cell.write != now.stamp {
                (cell.read, cell.read_site) = (now.stamp, site);
            }
        }
    }

    /// Compares any access with the earlier ones, and remembers it if `is_kept`. The result has its first
    /// clash with each of a few instructions.
    pub fn touch(
        &mut self,
        touch: Touch,
        now: &Moment,
        is_kept: bool,
    ) -> Result<ArrayVec<Clash, 4>, Full> {
        let site = self.sites.find(sites::key(touch.caller, touch.mode)).ok_or(Full)?;
        let mut clashes = ArrayVec::<Clash, 4>::new();
        for part in parts(touch.start..touch.start.saturating_add(touch.len)) {
            if !is_kept && !self.pages.contains_key(&(part.start / PAGE)) {
                continue;
            }
            let page = self.page_for(&part, touch.mode)?;
            for address in part.clone().step_by(1 << page.shift) {
                let offset = ((address % PAGE) >> page.shift) as usize;
                for (stamp, earlier, mode) in self.accesses(page, offset) {
                    let is_new = || clashes.iter().all(|known| known.sites[0] != earlier);
                    if mode.conflicts_with(touch.mode) && !now.follows(stamp) && is_new() {
                        let sites = [earlier, site];
                        let precedence = self.sites.precedence(sites, now.stamp);
                        _ = clashes.try_push(Clash { address, stamp, mode, sites, precedence });
                    }
                }
                if is_kept {
                    self.remember(page, offset, (site, touch.mode), now);
                }
            }
            let known = self.sites.get_mut(site);
            let key = page_key(part.start / PAGE * PAGE, 1 << page.shift);
            (known.page, known.first_cell) =
                (if page.atomic.is_none() { key } else { 0 }, page.plain as u32);
        }
        self.sites.note_run(site, now.stamp);
        Ok(clashes)
    }

    /// The stamp, the site and the mode of each access that a page has at `offset`.
    fn accesses(
        &self,
        page: Page,
        offset: usize,
    ) -> impl Iterator<Item = (u32, SiteId, Mode)> + use<> {
        let (plain, atomic) =
            (self.all[page.plain + offset], page.atomic.map(|it| self.all[it + offset]));
        let of = |cell: Cell, [write, read]: [Mode; 2]| {
            [(cell.write, cell.write_site, write), (cell.read, cell.read_site, read)]
        };
        let atomic = atomic.map(|cell| of(cell, [Mode::AtomicWrite, Mode::AtomicRead]));
        of(plain, [Mode::Write, Mode::Read]).into_iter().chain(atomic.into_iter().flatten())
    }

    fn remember(&mut self, page: Page, offset: usize, (site, mode): (SiteId, Mode), now: &Moment) {
        let first = page.atomic.filter(|_| mode.is_atomic()).unwrap_or(page.plain);
        let cell = &mut self.all[first + offset];
        match mode {
            Mode::Read | Mode::AtomicRead => {
                cell.note_read(site, now.stamp, now.follows(cell.read));
            }
            // Atomic writes need no order among themselves, so they are kept as reads are.
            Mode::AtomicWrite if now.follows(cell.write) => {
                (cell.write, cell.write_site) = (now.stamp, site);
            }
            Mode::AtomicWrite => {}
            Mode::Write => {
                *cell = Cell::written(site, now.stamp);
                page.atomic.inspect(|first| self.all[first + offset] = Cell::default());
            }
        }
    }

    /// The page of `part`, with cells that are small enough for it.
    fn page_for(&mut self, part: &Range<u64>, mode: Mode) -> Result<Page, Full> {
        let (number, shift) =
            (part.start / PAGE, (part.start | part.end).trailing_zeros().min(MAX_SHIFT));
        let old = self.pages.get_mut(&number).map(|page| {
            page.has_writes |= mode.is_write();
            *page
        });
        let mut page = match old {
            Some(page) if page.shift <= shift && (page.atomic.is_some() || !mode.is_atomic()) => {
                return Ok(page);
            }
            Some(page) if page.shift <= shift => page,
            Some(page @ Page { shift: coarse, plain, atomic, .. }) => {
                let mut split = |first| self.add_cells(shift, Some((first, coarse)));
                Page { shift, plain: split(plain)?, atomic: atomic.map(split).transpose()?, ..page }
            }
            None => {
                let plain = self.add_cells(shift, None)?;
                Page { shift, plain, atomic: None, has_writes: mode.is_write() }
            }
        };
        if mode.is_atomic() && page.atomic.is_none() {
            page.atomic = Some(self.add_cells(page.shift, None)?);
        }
        if old.is_some() {
            self.sites.forget_pages();
        }
        self.pages.insert(number, page);
        Ok(page)
    }

    /// Makes the cells of one page, and gives the first one's position. They start as the `coarser` ones
    /// with this first position and this shift, if there are any.
    fn add_cells(&mut self, shift: u32, coarser: Option<(usize, u32)>) -> Result<usize, Full> {
        let (first, count) = (self.all.len(), PAGE as usize >> shift);
        if (first + count) * size_of::<Cell>() > Self::MAX_BYTES
            || self.all.try_reserve(count).is_err()
        {
            return Err(Full);
        }
        self.all.resize(first + count, Cell::default());
        if let Some((old, coarse)) = coarser {
            (0..count)
                .for_each(|at| self.all[first + at] = self.all[old + (at >> (coarse - shift))]);
        }
        Ok(first)
    }

    /// Forgets all accesses to `bytes`, which are about to be another object's.
    pub fn forget(&mut self, bytes: &Range<u64>) {
        let pages = self.pages.range(bytes.start / PAGE..bytes.end.max(bytes.start).div_ceil(PAGE));
        for (number, page) in pages.filter(|_| !bytes.is_empty()) {
            let within =
                |address: u64| address.clamp(number * PAGE, (number + 1) * PAGE) - number * PAGE;
            let (start, end) =
                (within(bytes.start) >> page.shift, within(bytes.end).div_ceil(1 << page.shift));
            for first in [Some(page.plain), page.atomic].into_iter().flatten() {
                self.all[first + start as usize..first + end as usize].fill(Cell::default());
            }
        }
    }

    /// The return address of an instruction's hook.
    pub fn caller(&self, site: SiteId) -> u64 {
        self.sites.caller(site)
    }

    /// Forgets everything, and keeps the storage for the next kernel.
    pub fn clear(&mut self) {
        self.sites.clear();
        self.pages.clear();
        self.all.clear();
    }
}

/// The part of `bytes` in each page.
fn parts(Range { start, end }: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    (start / PAGE..end.div_ceil(PAGE))
        .map(move |page| start.max(page * PAGE)..end.min((page + 1).saturating_mul(PAGE)))
}
