//! An ordered map for addresses, which stops allocating once it is warm.

use std::cell::Cell;
use std::fmt;
use std::ops::{Bound, RangeBounds};

use arrayvec::ArrayVec;

/// The most entries in a leaf. A search fetches all of a leaf's keys at once, and compares them
/// without branching.
const LEAF: usize = 32;
/// The leaf with the lowest keys. It is the only one that may be empty.
const FIRST: usize = 0;

/// A B+-tree that recycles its leaves, and remembers the last one that it used.
///
/// A planner looks an address up, enters it and then goes on to a neighbour, so most searches end in
/// that leaf. The standard `BTreeMap` starts each from the root, and frees and allocates a node
/// whenever a key comes and goes at a node's boundary.
pub struct OrderedMap<K, V> {
    leaves: Vec<Leaf<K, V>>,
    vacant: Vec<usize>,
    /// The next level of the tree: every leaf but the first, by its *floor*, which is the lowest
    /// key that the leaf may hold.
    directory: Option<Box<OrderedMap<K, usize>>>,
    last_used: Cell<usize>,
}

/// The entries from one floor up to the next.
struct Leaf<K, V> {
    /// This leaf's floor, and the leaf below it.
    below: Option<(K, usize)>,
    /// The floor of the leaf above, and that leaf.
    above: Option<(K, usize)>,
    keys: ArrayVec<K, LEAF>,
    values: ArrayVec<V, LEAF>,
}

impl<K: Copy + Ord, V: Copy> OrderedMap<K, V> {
    /// The value of `key`.
    #[inline]
    pub fn get(&self, key: K) -> Option<V> {
        let leaf = &self.leaves[self.leaf_for(key)];
        leaf.search(key).ok().map(|at| leaf.values[at])
    }

    /// The entry with the greatest key that is not above `key`.
    #[inline]
    pub fn at_or_below(&self, key: K) -> Option<(K, V)> {
        let mut leaf = &self.leaves[self.leaf_for(key)];
        let mut end = leaf.count(|&other| other <= key);
        if end == 0 {
            leaf = &self.leaves[leaf.below?.1];
            end = leaf.keys.len();
        }
        end.checked_sub(1).map(|at| (leaf.keys[at], leaf.values[at]))
    }

    /// The entries whose keys lie in `keys`, in order.
    #[inline]
    pub fn range(&self, keys: impl RangeBounds<K>) -> impl Iterator<Item = (K, V)> {
        let (mut leaf, mut at) = match keys.start_bound() {
            Bound::Unbounded => (&self.leaves[FIRST], 0),
            start @ (Bound::Included(&key) | Bound::Excluded(&key)) => {
                let leaf = &self.leaves[self.leaf_for(key)];
                (leaf, leaf.count(|other| !(start, Bound::Unbounded).contains(other)))
            }
        };
        std::iter::from_fn(move || {
            if at == leaf.keys.len() {
                (leaf, at) = (&self.leaves[leaf.above?.1], 0);
            }
            let entry = (leaf.keys[at], leaf.values[at]);
            at += 1;
            keys.contains(&entry.0).then_some(entry)
        })
    }

    /// Sets the value of `key`, and returns its earlier one.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let mut index = self.leaf_for(key);
        if self.leaves[index].keys.is_full() {
            self.split(index);
            index = self.leaf_for(key);
        }
        let leaf = &mut self.leaves[index];
        match leaf.search(key) {
            Ok(at) => Some(std::mem::replace(&mut leaf.values[at], value)),
            Err(at) => {
                leaf.keys.insert(at, key);
                leaf.values.insert(at, value);
                None
            }
        }
    }

    /// Removes `key`, and returns its value.
    #[inline]
    pub fn remove(&mut self, key: K) -> Option<V> {
        let index = self.leaf_for(key);
        let leaf = &mut self.leaves[index];
        let at = leaf.search(key).ok()?;
        leaf.keys.remove(at);
        let value = leaf.values.remove(at);
        if leaf.keys.len() <= LEAF / 4 {
            let (below, above) = (leaf.below, leaf.above);
            above.inspect(|&(_, above)| self.join(index, above));
            below.inspect(|&(_, below)| self.join(below, index));
        }
        Some(value)
    }

    #[inline]
    fn leaf_for(&self, key: K) -> usize {
        let Leaf { below, above, .. } = &self.leaves[self.last_used.get()];
        if below.is_some_and(|(floor, _)| key < floor) || above.is_some_and(|(end, _)| key >= end) {
            self.last_used.set(self.look_in_directory(key));
        }
        self.last_used.get()
    }

    #[inline(never)]
    fn look_in_directory(&self, key: K) -> usize {
        self.directory.as_ref().and_then(|it| it.at_or_below(key)).map_or(FIRST, |(_, leaf)| leaf)
    }

    /// Moves the upper half of a leaf to a new one.
    #[cold]
    fn split(&mut self, lower: usize) {
        let upper = self.vacant.pop().unwrap_or_else(|| {
            self.leaves.push(Leaf::default());
            self.leaves.len() - 1
        });
        let leaf = &mut self.leaves[lower];
        let floor = leaf.keys[LEAF / 2];
        self.leaves[upper] = Leaf {
            below: Some((floor, lower)),
            above: leaf.above.replace((floor, upper)),
            keys: leaf.keys.drain(LEAF / 2..).collect(),
            values: leaf.values.drain(LEAF / 2..).collect(),
        };
        self.link_back_to(upper);
        self.directory.get_or_insert_default().insert(floor, upper);
    }

    /// Merges two neighbouring leaves, if the result has spare capacity or one of them is empty.
    #[inline(never)]
    fn join(&mut self, lower: usize, upper: usize) {
        let lens = [lower, upper].map(|index| self.leaves[index].keys.len());
        if !lens.contains(&0) && lens[0] + lens[1] > LEAF * 3 / 4 {
            return;
        }
        let Leaf { below, above, keys, values } = std::mem::take(&mut self.leaves[upper]);
        let leaf = &mut self.leaves[lower];
        leaf.above = above;
        leaf.keys.extend(keys);
        leaf.values.extend(values);
        self.link_back_to(lower);
        self.vacant.push(upper);
        self.last_used.set(lower);
        if let Some((directory, (floor, _))) = self.directory.as_mut().zip(below) {
            directory.remove(floor);
        }
    }

    fn link_back_to(&mut self, index: usize) {
        if let Some((floor, above)) = self.leaves[index].above {
            self.leaves[above].below = Some((floor, index));
        }
    }
}

impl<K: Copy + Ord, V> Leaf<K, V> {
    #[inline]
    fn count(&self, is_before: impl Fn(&K) -> bool) -> usize {
        self.keys.iter().filter(|key| is_before(key)).count()
    }

    /// Where `key` is, or else where it belongs.
    #[inline]
    fn search(&self, key: K) -> Result<usize, usize> {
        let at = self.count(|&other| other < key);
        if self.keys.get(at) == Some(&key) { Ok(at) } else { Err(at) }
    }
}

impl<K, V> Default for Leaf<K, V> {
    fn default() -> Self {
        Self { below: None, above: None, keys: ArrayVec::new(), values: ArrayVec::new() }
    }
}

impl<K, V> Default for OrderedMap<K, V> {
    fn default() -> Self {
        let leaves = vec![Leaf::default()];
        Self { leaves, vacant: Vec::new(), directory: None, last_used: Cell::new(FIRST) }
    }
}

impl<K: Copy + Ord + fmt::Debug, V: Copy + fmt::Debug> fmt::Debug for OrderedMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.range(..)).finish()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: ProptestConfig::default().cases / 16,
            ..<_>::default()
        })]

        /// Each sweep adds or removes keys at a fixed step, which makes three levels come and go.
        #[test]
        fn it_agrees_with_the_standard_map(
            sweeps in prop::collection::vec(
                (0..4096u32, prop_oneof![Just(1), Just(4095), 1..4096u32], 0..3000u32, any::<bool>()),
                1..12,
            ),
        ) {
            let (mut ours, mut model) = (OrderedMap::default(), BTreeMap::new());
            let copied = |(&key, &value): (&u32, &u32)| (key, value);
            for (start, step, count, adds) in sweeps {
                for (key, value) in (0..count).map(|at| ((start + at * step) % 4096, at)) {
                    if adds {
                        prop_assert_eq!(ours.insert(key, value), model.insert(key, value));
                    } else {
                        prop_assert_eq!(ours.remove(key), model.remove(&key));
                    }
                    let probe = if value % 2 == 0 { key } else { key * 7 % 4096 };
                    prop_assert_eq!(ours.get(probe), model.get(&probe).copied());
                    let below = model.range(..=probe).next_back().map(copied);
                    prop_assert_eq!(ours.at_or_below(probe), below);
                    let near = probe..probe + 3;
                    prop_assert!(ours.range(near.clone()).eq(model.range(near).map(copied)));
                }
                prop_assert!(ours.range(..).eq(model.iter().map(copied)));
                prop_assert!(ours.leaves.len() - ours.vacant.len() <= 1 + model.len() / 4);
            }
        }
    }
}
