//! Slabs: chunks of the arena that are cut into small blocks of one size. Taking or freeing a block
//! costs the same however many are in use.

use offsim_domain::OrderedMap;
use rustc_hash::FxHashMap;

use super::free_ranges::LINE;
use super::pool::CHUNK;

const WORD: u64 = u64::BITS as u64;

#[derive(Debug, Default)]
pub(super) struct Slabs {
    /// Each slab, by the position of its chunk.
    all: FxHashMap<u64, Slab>,
    /// The block size and the position of each slab that has a free block. The lowest slab fills
    /// first, so that the others may empty.
    not_full: OrderedMap<(u64, u64), ()>,
}

#[derive(Debug)]
struct Slab {
    block_len: u32,
    /// The number of its blocks.
    capacity: u32,
    /// The number of its blocks that are in use.
    used: u32,
    /// A bit for each block that is in use.
    taken: [u64; (CHUNK / LINE / WORD) as usize],
}

/// What giving back a block has freed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Freed {
    /// The block does not belong to a slab.
    Nothing,
    /// Only the block, since its slab has others in use.
    Block,
    /// The whole chunk at this position, whose last block this was.
    Slab(u64),
}

impl Slabs {
    /// Makes the free chunk at `chunk` a slab of blocks that have `block_len` bytes.
    pub(super) fn add(&mut self, chunk: u64, block_len: u64) {
        let (capacity, taken) = ((CHUNK / block_len) as u32, Default::default());
        self.all.insert(chunk, Slab { block_len: block_len as u32, capacity, used: 0, taken });
        self.not_full.insert((block_len, chunk), ());
    }

    /// The position of a block, which lies at a multiple of `len` in its chunk.
    #[inline]
    pub(super) fn take(&mut self, len: u64) -> Option<u64> {
        let ((_, chunk), ()) = self.not_full.range((len, 0)..(len + 1, 0)).next()?;
        let slab = self.all.get_mut(&chunk)?;
        let (word, bits) = (0..).zip(&mut slab.taken).find(|(_, bits)| **bits != u64::MAX)?;
        let bit = u64::from(bits.trailing_ones());
        *bits |= 1 << bit;
        slab.used += 1;
        if slab.used == slab.capacity {
            self.not_full.remove((len, chunk));
        }
        Some(chunk + (word * WORD + bit) * len)
    }

    #[inline]
    pub(super) fn give_back(&mut self, block: u64) -> Freed {
        let chunk = block / CHUNK * CHUNK;
        let Some(slab) = self.all.get_mut(&chunk) else { return Freed::Nothing };
        let number = u64::from((block - chunk) as u32 / slab.block_len);
        let key = (slab.block_len.into(), chunk);
        slab.taken[(number / WORD) as usize] &= !(1 << (number % WORD));
        slab.used -= 1;
        if slab.used == 0 {
            self.all.remove(&chunk);
            self.not_full.remove(key);
            return Freed::Slab(chunk);
        }
        if slab.used + 1 == slab.capacity {
            self.not_full.insert(key, ());
        }
        Freed::Block
    }
}
