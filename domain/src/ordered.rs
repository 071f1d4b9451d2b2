//! An ordered map that stops allocating once it is warm.

use std::fmt;
use std::ops::RangeBounds;

use cranelift_bforest::{Map, MapForest};

/// A B+-tree that recycles its nodes.
///
/// The standard `BTreeMap` frees and allocates a node whenever a key comes and goes at a node's
/// boundary, which would put the heap on the path of every small offload.
pub struct OrderedMap<K: Copy, V: Copy> {
    nodes: MapForest<K, V>,
    map: Map<K, V>,
}

impl<K: Copy + Ord, V: Copy> OrderedMap<K, V> {
    /// The value of `key`.
    pub fn get(&self, key: K) -> Option<V> {
        self.map.get(key, &self.nodes, &())
    }

    /// The entry with the greatest key that is not above `key`.
    pub fn at_or_below(&self, key: K) -> Option<(K, V)> {
        self.map.get_or_less(key, &self.nodes, &())
    }

    /// The entries whose keys lie in `keys`, in order.
    pub fn range(&self, keys: impl RangeBounds<K>) -> impl Iterator<Item = (K, V)> {
        self.map.range(keys, &self.nodes, &())
    }

    /// Sets the value of `key`, and returns its earlier one.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.map.insert(key, value, &mut self.nodes, &())
    }

    /// Removes `key`, and returns its value.
    pub fn remove(&mut self, key: K) -> Option<V> {
        self.map.remove(key, &mut self.nodes, &())
    }
}

impl<K: Copy, V: Copy> Default for OrderedMap<K, V> {
    fn default() -> Self {
        Self { nodes: MapForest::new(), map: Map::new() }
    }
}

impl<K: Copy + fmt::Debug, V: Copy + fmt::Debug> fmt::Debug for OrderedMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.map.iter(&self.nodes)).finish()
    }
}
