//! A set of numbers, kept as its runs.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A set of stamps or of addresses. Its runs are in order, and no two of them touch.
///
/// Clocks and footprints are combined as wholes far more often than they are edited, and a sorted
/// list does that in one pass.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Range<u64>>")]
pub struct Ranges(Vec<Range<u64>>);

impl Ranges {
    /// The runs, in order.
    pub fn runs(&self) -> &[Range<u64>] {
        &self.0
    }

    /// Whether the set has no number.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The smallest range that has the whole set.
    pub fn hull(&self) -> Range<u64> {
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }

    /// Whether the set has `number`.
    pub fn contains(&self, number: u64) -> bool {
        self.within(number..number.saturating_add(1)).next().is_some()
    }

    /// The parts of the set that lie in `range`.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let near = self.0[self.0.partition_point(|run| run.end <= range.start)..].iter();
        let parts = near.map(move |run| run.start.max(range.start)..run.end.min(range.end));
        parts.take_while(|part| !part.is_empty())
    }

    /// The lowest number that both sets have.
    pub fn first_common(&self, other: &Self) -> Option<u64> {
        let (few, many) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        few.within(many.hull()).find_map(|run| Some(many.within(run).next()?.start))
    }

    /// Whether the set has all of `other`.
    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|run| self.within(run.clone()).next().as_ref() == Some(run))
    }

    /// Adds `range`. It is quickest at the end of the set.
    pub fn insert(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let first = self.0.partition_point(|run| run.end < range.start);
        let touched = first..first + self.0[first..].partition_point(|run| run.start <= range.end);
        let widen =
            |all: Range<u64>, run: &Range<u64>| all.start.min(run.start)..all.end.max(run.end);
        let merged = self.0[touched.clone()].iter().fold(range, widen);
        self.0.splice(touched, [merged]);
    }

    /// Adds all of `other`.
    pub fn add(&mut self, other: &Self) {
        *self = self.0.iter().chain(&other.0).cloned().collect();
    }

    /// Removes all of `other`.
    pub fn remove(&mut self, other: &Self) {
        if self.first_common(other).is_none() {
            return;
        }
        let mut kept = Vec::new();
        for Range { mut start, end } in self.0.drain(..) {
            for gap in other.within(start..end).chain(std::iter::once(end..end)) {
                kept.extend((start < gap.start).then_some(start..gap.start));
                start = gap.end;
            }
        }
        self.0 = kept;
    }

    /// Fills the lowest gaps until at most `most` runs are left, and says whether there were any.
    pub(super) fn widen_to(&mut self, most: usize) -> bool {
        let excess = self.0.len().saturating_sub(most);
        if excess > 0 {
            self.insert(self.0[0].start..self.0[excess].end);
        }
        excess > 0
    }
}

impl From<Vec<Range<u64>>> for Ranges {
    fn from(mut runs: Vec<Range<u64>>) -> Self {
        runs.retain(|run| !run.is_empty());
        // This sort merges lists that are in order already.
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, run| {
            let touches = next.start <= run.end;
            run.end = if touches { run.end.max(next.end) } else { run.end };
            touches
        });
        Self(runs)
    }
}

impl From<Range<u64>> for Ranges {
    fn from(range: Range<u64>) -> Self {
        std::iter::once(range).collect()
    }
}

impl From<Ranges> for Vec<Range<u64>> {
    fn from(ranges: Ranges) -> Self {
        ranges.0
    }
}

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(runs: I) -> Self {
        Vec::from_iter(runs).into()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn numbers(ranges: &[Range<u64>]) -> BTreeSet<u64> {
        ranges.iter().cloned().flatten().collect()
    }

    fn of(numbers: &BTreeSet<u64>) -> Ranges {
        numbers.iter().map(|&it| it..it + 1).collect()
    }

    fn runs() -> impl Strategy<Value = Vec<Range<u64>>> {
        prop::collection::vec((0..40u64, 0..6u64).prop_map(|(start, len)| start..start + len), 0..8)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn it_agrees_with_a_set_of_numbers(one in runs(), other in runs()) {
            let (a, b) = (numbers(&one), numbers(&other));
            let (ours, theirs) = (Ranges::from(one), Ranges::from(other.clone()));
            prop_assert_eq!(numbers(ours.runs()), a.clone());
            prop_assert!(ours.runs().windows(2).all(|pair| pair[0].end < pair[1].start));
            prop_assert_eq!(ours.first_common(&theirs), (&a & &b).pop_first());
            prop_assert_eq!(ours.includes(&theirs), a.is_superset(&b));
            let [mut inserted, mut added, mut removed] = [(); 3].map(|()| ours.clone());
            for run in other {
                inserted.insert(run);
            }
            added.add(&theirs);
            removed.remove(&theirs);
            prop_assert_eq!([inserted, added, removed], [&a | &b, &a | &b, &a - &b].map(|it| of(&it)));
        }

        #[test]
        fn widening_only_adds_numbers(runs in runs(), most in 1..4usize) {
            let before = Ranges::from(runs);
            let mut after = before.clone();
            prop_assert_eq!(after.widen_to(most), before.runs().len() > most);
            prop_assert!(after.includes(&before) && after.runs().len() <= most);
            prop_assert_eq!(after.hull(), before.hull());
        }
    }
}
