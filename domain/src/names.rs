//! The tables by which the two sides find each other's functions and statics.

use std::collections::BTreeMap;

/// Names, and the address that each has in one process. If a name or an address occurs twice, the
/// first entry wins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names {
    by_name: BTreeMap<Box<[u8]>, u64>,
    by_address: BTreeMap<u64, Box<[u8]>>,
    longest: usize,
}

impl Names {
    /// The address of `name`.
    #[inline]
    pub fn address(&self, name: &[u8]) -> Option<u64> {
        self.by_name.get(name).copied()
    }

    /// The name of the function at `address`. A null pointer has the empty name.
    pub fn name_of_pointer(&self, address: u64) -> Option<&[u8]> {
        if address == 0 { Some(&[]) } else { self.by_address.get(&address).map(|name| &**name) }
    }

    /// The reverse of [`name_of_pointer`](Self::name_of_pointer).
    pub fn pointer_named(&self, name: &[u8]) -> Option<u64> {
        if name.is_empty() { Some(0) } else { self.address(name) }
    }

    /// The length of the longest name.
    pub(crate) fn longest(&self) -> usize {
        self.longest
    }
}

impl<N: AsRef<[u8]>> FromIterator<(N, u64)> for Names {
    fn from_iter<I: IntoIterator<Item = (N, u64)>>(entries: I) -> Self {
        let mut table = Self::default();
        for (name, address) in entries {
            let name = name.as_ref();
            table.by_name.entry(name.into()).or_insert(address);
            table.by_address.entry(address).or_insert_with(|| name.into());
            table.longest = table.longest.max(name.len());
        }
        table
    }
}
