//! A set of byte positions, with one bit for each position.

use std::ops::Range;

use zerocopy::IntoBytes;

pub(super) const WORD: usize = 64;

/// A set of positions. It takes no memory while it is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bits(Vec<u64>);

impl Bits {
    /// The set of all positions below `len`.
    pub fn full(len: usize) -> Self {
        let mut all = Self::default();
        all.set(0..len, true);
        all
    }

    /// Whether the set has no positions.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bits of the 64 positions from `64 * index`.
    #[inline]
    pub(super) fn word(&self, index: usize) -> u64 {
        self.0.get(index).copied().unwrap_or(0)
    }

    /// Adds or removes `range`.
    pub fn set(&mut self, range: Range<usize>, is_in: bool) {
        if is_in {
            self.0.resize(self.0.len().max(range.end.div_ceil(WORD)), 0);
        }
        let (len, fill) = (self.0.len(), if is_in { u64::MAX } else { 0 });
        let whole = range.start.div_ceil(WORD).min(len)..(range.end / WORD).min(len);
        self.0.get_mut(whole).unwrap_or_default().fill(fill);
        for (index, share) in shares(range.clone()).take(1).chain(shares(range).next_back()) {
            if let Some(word) = self.0.get_mut(index) {
                *word = *word & !share | fill & share;
            }
        }
        self.trim();
    }

    fn trim(&mut self) {
        self.0.truncate(self.0.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1));
        if self.0.is_empty() {
            self.0 = Vec::new();
        }
    }

    /// The first position of `range` that is in the set.
    pub fn first_in(&self, range: Range<usize>) -> Option<usize> {
        self.first_but(&Self::default(), range)
    }

    /// The first position of `range` that is in this set and not in `others`.
    pub(super) fn first_but(&self, others: &Self, range: Range<usize>) -> Option<usize> {
        shares(range).find_map(|(index, share)| {
            let found = self.word(index) & !others.word(index) & share;
            (found != 0).then(|| index * WORD + found.trailing_zeros() as usize)
        })
    }

    /// Whether all of `range` is in the set.
    pub fn has_all(&self, range: Range<usize>) -> bool {
        shares(range).all(|(index, share)| self.word(index) & share == share)
    }

    /// The unbroken runs of the set within `range`, in order.
    pub fn runs(&self, mut range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let start = self.first_in(range.clone())?;
            range.start = self.run_around(start, range.end - start).end;
            Some(start..range.start)
        })
    }

    /// The unbroken run of the set that has `at`, followed for at most `reach` positions each way.
    pub fn run_around(&self, at: usize, reach: usize) -> Range<usize> {
        let has = |it: &usize| self.word(it / WORD) >> (it % WORD) & 1 != 0;
        let before = (0..at).rev().take(reach).take_while(has).count();
        at - before..at + (at..).take(reach).take_while(has).count()
    }

    /// The positions from the first to the last that only one of the two sets has, in whole words.
    pub fn hull_of_differences(&self, others: &Self) -> Option<Range<usize>> {
        let mut words = 0..self.0.len().max(others.0.len());
        let differs = |index: &usize| self.word(*index) != others.word(*index);
        let first = words.find(differs)?;
        let last = words.rfind(differs).unwrap_or(first);
        Some(first * WORD..(last + 1) * WORD)
    }

    /// The positions of this set that `others` lacks.
    #[must_use]
    pub fn without(&self, others: &Self) -> Self {
        (0..self.0.len()).map(|index| self.word(index) & !others.word(index)).collect()
    }

    /// The positions that are in both sets.
    #[must_use]
    pub fn intersection(&self, others: &Self) -> Self {
        self.0.iter().zip(&others.0).map(|(ours, theirs)| ours & theirs).collect()
    }

    /// The positions that are in either set.
    #[must_use]
    pub fn union(&self, others: &Self) -> Self {
        let words = 0..self.0.len().max(others.0.len());
        words.map(|index| self.word(index) | others.word(index)).collect()
    }

    /// The set with `distance` added to each position. Those that fall outside `0..len` are lost.
    #[must_use]
    pub fn moved(&self, distance: i64, len: usize) -> Self {
        if distance == 0 || self.is_empty() {
            let mut same = self.clone();
            same.set(len..len.max(WORD * self.0.len()), false);
            return same;
        }
        let (words, bits) = (distance.div_euclid(64) as isize, distance.rem_euclid(64));
        let word = |index: usize, back| {
            index.checked_add_signed(-words - back).map_or(0, |it| self.word(it))
        };
        let pair = |index| u128::from(word(index, 0)) << WORD | u128::from(word(index, 1));
        shares(0..len).map(|(index, share)| (pair(index) << bits >> WORD) as u64 & share).collect()
    }

    /// The set as `count` masks of eight positions. The first starts `lead` before position 0.
    pub fn masks(&self, lead: u32, count: usize) -> Vec<u8> {
        let mut masks = self.moved(lead.into(), 8 * count).0.as_bytes().to_vec();
        masks.resize(count, 0);
        masks
    }

    /// The reverse of [`masks`](Self::masks), for the positions below `len`.
    pub fn from_masks(masks: &[u8], lead: u32, len: usize) -> Self {
        let mut words = vec![0; masks.len().div_ceil(8)];
        words.as_mut_bytes()[..masks.len()].copy_from_slice(masks);
        Self(words).moved(-i64::from(lead), len)
    }
}

impl FromIterator<u64> for Bits {
    fn from_iter<I: IntoIterator<Item = u64>>(words: I) -> Self {
        let mut bits = Self(words.into_iter().collect());
        bits.trim();
        bits
    }
}

/// The index of each word that has some of `range`, and the bits that `range` has in that word.
fn shares(range: Range<usize>) -> impl DoubleEndedIterator<Item = (usize, u64)> {
    (range.start / WORD..range.end.div_ceil(WORD)).map(move |index| {
        let below = |at: usize| ((1u128 << at.saturating_sub(index * WORD).min(WORD)) - 1) as u64;
        (index, below(range.end) & !below(range.start))
    })
}
