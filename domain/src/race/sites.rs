//! Short numbers for a kernel's instructions.

use crate::check::shadow::Mode;

const CAPACITY: usize = 1 << u16::BITS;
/// The table is searched from a hash onwards, so it must never be nearly full.
const MAX_SITES: usize = CAPACITY / 2;

/// An instruction and its mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SiteId(u16);

impl SiteId {
    /// What a cell with no access has.
    pub(super) const NONE: Self = Self(0);
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Site {
    /// The return address of its hook, and its mode. It is zero if the entry is free.
    pub(super) key: u64,
    /// The page that it has used last and the size of that page's cells, as one number. It is zero if
    /// that page has no quick path.
    pub(super) page: u64,
    /// The position of that page's first cell.
    pub(super) first_cell: u32,
    /// How many other sites had run before this one first did.
    rank: u16,
    /// The stamp of its latest run, and the number of accesses before that, which wraps around.
    latest: (u32, u32),
}

/// Which of two instructions comes first in the body of their loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    /// No iteration is known to have run both. This says whether the first one had the first run.
    Guessed(bool),
    /// An iteration has run both. This says whether it ran the first one first.
    Seen(bool),
}

#[derive(Debug)]
pub(super) struct Sites {
    table: Box<[Site; CAPACITY]>,
    used: Vec<SiteId>,
    accesses: u32,
}

#[inline]
pub(super) fn key(caller: u64, mode: Mode) -> u64 {
    caller << 2 | mode as u64
}

impl Sites {
    /// The first entry that `key` may have.
    #[inline]
    pub(super) fn home(key: u64) -> SiteId {
        SiteId((key >> 2) as u16)
    }

    #[inline]
    pub(super) fn get(&self, id: SiteId) -> &Site {
        &self.table[usize::from(id.0)]
    }

    pub(super) fn get_mut(&mut self, id: SiteId) -> &mut Site {
        &mut self.table[usize::from(id.0)]
    }

    /// The site with `key`, unless it is new and there is no room.
    pub(super) fn find(&mut self, key: u64) -> Option<SiteId> {
        let mut id = Self::home(key);
        while ![0, key].contains(&self.get(id).key) {
            id.0 = id.0.wrapping_add(1);
        }
        if self.get(id).key == 0 {
            let rank = Some(self.used.len()).filter(|&count| count < MAX_SITES)? as u16;
            *self.get_mut(id) = Site { key, rank, ..Site::default() };
            self.used.push(id);
        }
        Some(id)
    }

    pub(super) fn caller(&self, id: SiteId) -> u64 {
        self.get(id).key >> 2
    }

    /// Takes in that a site has run under `stamp`.
    pub(super) fn note_run(&mut self, id: SiteId, stamp: u32) {
        self.accesses = self.accesses.wrapping_add(1);
        self.table[usize::from(id.0)].latest = (stamp, self.accesses);
    }

    /// The order of two sites, of which the second is about to run under `stamp`.
    pub(super) fn precedence(&self, sites: [SiteId; 2], stamp: u32) -> Precedence {
        let [first, second] = sites.map(|id| self.get(id));
        let lead = second.latest.1.wrapping_sub(first.latest.1).cast_signed();
        match first.latest.0 {
            _ if sites[0] == sites[1] => Precedence::Seen(false),
            latest if latest == stamp => Precedence::Seen(true),
            latest if latest == second.latest.0 => Precedence::Seen(lead > 0),
            _ => Precedence::Guessed(first.rank < second.rank),
        }
    }

    /// Makes each site look its page up again.
    pub(super) fn forget_pages(&mut self) {
        for id in &self.used {
            self.table[usize::from(id.0)].page = 0;
        }
    }

    pub(super) fn clear(&mut self) {
        for id in self.used.drain(..) {
            self.table[usize::from(id.0)] = Site::default();
        }
    }
}

impl Default for Sites {
    fn default() -> Self {
        let table = vec![Site::default(); CAPACITY].try_into().expect("it has that length");
        Self { table, used: Vec::new(), accesses: 0 }
    }
}
