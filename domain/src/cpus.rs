//! Sharing a device's hardware threads among its streams.

/// Some of a device's hardware threads, which are numbered from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuMask([u64; Self::CAPACITY as usize / 64]);

impl CpuMask {
    /// The number of threads that a mask can name, as in COI.
    const CAPACITY: u32 = 1024;

    /// The threads in the mask, in order.
    pub fn threads(self) -> impl Iterator<Item = u32> {
        (0..Self::CAPACITY)
            .filter(move |&thread| self.0[thread as usize / 64] >> (thread % 64) & 1 == 1)
    }
}

/// A mask cannot hold threads from 1,024 on, so those are left out.
impl FromIterator<u32> for CpuMask {
    fn from_iter<I: IntoIterator<Item = u32>>(threads: I) -> Self {
        let mut mask = Self::default();
        for thread in threads.into_iter().filter(|&thread| thread < Self::CAPACITY) {
            mask.0[thread as usize / 64] |= 1 << (thread % 64);
        }
        mask
    }
}

/// How many streams use each of a device's threads.
#[derive(Debug)]
pub struct CpuPool {
    users: Vec<u32>,
}

impl CpuPool {
    /// A device with this many threads, all free.
    pub fn new(threads: u32) -> Self {
        Self { users: vec![0; threads.min(CpuMask::CAPACITY) as usize] }
    }

    /// The number of threads.
    pub fn size(&self) -> u32 {
        self.users.len() as u32
    }

    /// Takes the `count` least used threads, so that streams share a thread only when no free one
    /// is left. Returns `None` if `count` is zero or exceeds the number of threads.
    pub fn take(&mut self, count: u32) -> Option<CpuMask> {
        if !(1..=self.size()).contains(&count) {
            return None;
        }
        let mut threads: Vec<u32> = (0..self.size()).collect();
        threads.sort_by_key(|&thread| self.users[thread as usize]);
        let mask: CpuMask = threads.into_iter().take(count as usize).collect();
        mask.threads().for_each(|thread| self.users[thread as usize] += 1);
        Some(mask)
    }

    /// Gives back the threads of a mask that [`take`](Self::take) returned.
    pub fn give_back(&mut self, mask: CpuMask) {
        mask.threads().for_each(|thread| self.users[thread as usize] -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_share_threads_only_when_there_are_no_free_ones() {
        let mut pool = CpuPool::new(70);
        let masks = [66, 3, 2].map(|count| pool.take(count).unwrap());
        assert!(masks[0].threads().eq(0..66) && masks[1].threads().eq(66..69));
        assert!(masks[2].threads().eq([0, 69]));
        pool.give_back(masks[1]);
        assert!(pool.take(4).unwrap().threads().eq([1, 66, 67, 68]));
        assert_eq!((pool.take(0), pool.take(71)), (None, None));
    }

    #[test]
    fn a_mask_holds_only_what_it_can_name() {
        assert!(CpuMask::from_iter([1024, 1023, 5, 5]).threads().eq([5, 1023]));
    }
}
