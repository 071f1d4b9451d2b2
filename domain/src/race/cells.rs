//! The accesses that are remembered for each byte.

use std::ops::Range;

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;

use super::moment::Moment;
use super::sites::{self, Precedence, SiteId, Sites};
use super::table::{BLOCK, Cell, Table};
use crate::check::shadow::Mode;

const PAGE: u64 = 4096;
/// No cell stands for more bytes than two to this power.
const MAX_SHIFT: u32 = 3;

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
    pages: FxHashMap<u64, Page>,
    all: Table,
}

/// A page and a size of cells, as [`Site::page`](sites::Site::page) has them. The low bits of an address
/// that is not aligned to that size spoil the number.
#[inline]
fn page_key(start: u64, len: u64) -> u64 {
    (start & (!(PAGE - 1) | (len - 1))) | len << MAX_SHIFT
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
        let Some((block, at)) = self.all.find(position) else { return false };
        let Cell { write, read, .. } = block.get(at);
        match (now.follows_at_a_glance(write), now.follows_at_a_glance(read), touch.mode) {
            (Some(true), Some(true), Mode::Read) => block.note_read(at, id, now.stamp),
            (Some(true), Some(false), Mode::Read) => {}
            (Some(true), Some(true), Mode::Write) => block.set(at, Cell::written(id, now.stamp)),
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

    /// For how many of the next elements, up to `most`, an access like `touch` could not clash.
    /// That holds for as long as `now` does.
    pub fn clear_after(&self, touch: Touch, most: u64, now: &Moment) -> u64 {
        let Some((_, position)) = self.find_quickly(touch) else { return 0 };
        let first = position % BLOCK + 1;
        let run = first..BLOCK.min(first.saturating_add(most as usize));
        if touch.mode == Mode::Read && !self.pages[&(touch.start / PAGE)].has_writes {
            return run.len() as u64;
        }
        self.all.block(position).count_over(run, touch.mode != Mode::Read, now) as u64
    }

    /// Remembers accesses that [`clear_after`](Self::clear_after) has allowed, given as one.
    pub fn remember_run(&mut self, Touch { start, len, caller, mode }: Touch, now: &Moment) {
        let site = self.sites.find(sites::key(caller, mode));
        let Some((site, page)) = site.zip(self.pages.get(&(start / PAGE))) else { return };
        let first = page.plain + ((start % PAGE) >> page.shift) as usize;
        let positions = first..first + (len >> page.shift) as usize;
        if mode == Mode::Write {
            return self.all.fill(positions, Cell::written(site, now.stamp));
        }
        // The page's cells may have been split since the run opened.
        for (block, run) in self.all.runs(positions) {
            block.note_reads(run, site, now);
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
            (self.all.get(page.plain + offset), page.atomic.map(|it| self.all.get(it + offset)));
        let of = |cell: Cell, [write, read]: [Mode; 2]| {
            [(cell.write, cell.write_site, write), (cell.read, cell.read_site, read)]
        };
        let atomic = atomic.map(|cell| of(cell, [Mode::AtomicWrite, Mode::AtomicRead]));
        of(plain, [Mode::Write, Mode::Read]).into_iter().chain(atomic.into_iter().flatten())
    }

    fn remember(&mut self, page: Page, offset: usize, (site, mode): (SiteId, Mode), now: &Moment) {
        let first = page.atomic.filter(|_| mode.is_atomic()).unwrap_or(page.plain);
        let old = self.all.get(first + offset);
        let new = match mode {
            Mode::Read | Mode::AtomicRead if now.follows(old.read) => {
                Cell { read: now.stamp, read_site: site, ..old }
            }
            // Atomic writes need no order among themselves, so they are kept as reads are.
            Mode::AtomicWrite if now.follows(old.write) => {
                Cell { write: now.stamp, write_site: site, ..old }
            }
            Mode::Read | Mode::AtomicRead | Mode::AtomicWrite => return,
            Mode::Write => {
                page.atomic.inspect(|first| self.all.set(first + offset, Cell::default()));
                Cell::written(site, now.stamp)
            }
        };
        self.all.set(first + offset, new);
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
        let count = PAGE as usize >> shift;
        let first = self.all.grow(count, Self::MAX_BYTES).ok_or(Full)?;
        if let Some((old, coarse)) = coarser {
            for at in 0..count {
                self.all.set(first + at, self.all.get(old + (at >> (coarse - shift))));
            }
        }
        Ok(first)
    }

    /// Forgets all accesses to `bytes`, which are about to be another object's.
    pub fn forget(&mut self, bytes: &Range<u64>) {
        let numbers = bytes.start / PAGE..bytes.end.div_ceil(PAGE);
        let forget = |(number, page): (&u64, &Page)| {
            let within =
                |address: u64| address.clamp(number * PAGE, (number + 1) * PAGE) - number * PAGE;
            let (start, end) =
                (within(bytes.start) >> page.shift, within(bytes.end).div_ceil(1 << page.shift));
            for first in [Some(page.plain), page.atomic].into_iter().flatten() {
                self.all.fill(first + start as usize..first + end as usize, Cell::default());
            }
        };
        match numbers.end.saturating_sub(numbers.start) as usize {
            _ if bytes.is_empty() => {}
            count if count < self.pages.len() => {
                numbers.filter_map(|it| self.pages.get_key_value(&it)).for_each(forget);
            }
            _ => self.pages.iter().filter(|(it, _)| numbers.contains(it)).for_each(forget),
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
