//! `depend` clauses, which order the children of one task.
//!
//! No graph is kept. OpenMP's library starts a task only after its predecessors have ended, so a
//! task finds all their clocks if it looks, as it starts, where they have left them.

use std::collections::HashMap;

use super::clock::Point;

/// The most addresses that are told apart between two waits. Further ones count as one.
const MAX_ADDRESSES: usize = 1 << 16;

/// One item of a `depend` clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dependence {
    /// The address of the item, which is never read.
    pub address: u64,
    /// The clause's type.
    pub kind: DependenceKind,
}

/// The type of a `depend` clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DependenceKind {
    /// `in`.
    In,
    /// `inoutset`, whose tasks follow all others but not each other.
    Set,
    /// `out` and `inout`. It also stands for `mutexinoutset`, whose tasks have some order.
    Out,
    /// `omp_all_memory`, which follows every task that has a `depend` clause.
    All,
}

impl Dependence {
    /// `depend(inout: omp_all_memory)`.
    pub const ALL: Self = Self { address: 0, kind: DependenceKind::All };

    /// Whether sibling tasks with these two items keep their order.
    pub fn orders(self, other: Self) -> bool {
        [self.kind, other.kind].contains(&DependenceKind::All)
            || (self.address == other.address && self.kind.follows(other.kind))
    }
}

impl DependenceKind {
    /// The kinds that belong to an address, each at the position of its discriminant.
    const OF_ADDRESS: [Self; 3] = [Self::In, Self::Set, Self::Out];

    fn follows(self, earlier: Self) -> bool {
        self != earlier || self == Self::Out
    }
}

/// Where one task's children leave their clocks.
#[derive(Debug, Default)]
pub(super) struct Table {
    /// The key is `None` for the addresses past the limit.
    addresses: HashMap<Option<u64>, [Point; 3]>,
    /// For the children that have any dependence.
    any: Point,
    /// For those that depend on all memory.
    all: Point,
}

/// Where a task looks as it starts, and where it leaves its clock as it ends.
#[derive(Debug, Default)]
pub(super) struct Links {
    pub(super) after: Vec<Point>,
    pub(super) before: Vec<Point>,
}

impl Table {
    pub(super) fn link(&mut self, dependences: &[Dependence]) -> Links {
        let mut links = Links { after: vec![self.all.clone()], before: vec![self.any.clone()] };
        for &Dependence { address, kind } in dependences {
            if kind == DependenceKind::All {
                links.after.push(self.any.clone());
                links.before.push(self.all.clone());
                continue;
            }
            let has_room = !self.is_full() || self.addresses.contains_key(&Some(address));
            let points = self.addresses.entry(has_room.then_some(address)).or_default();
            let earlier = DependenceKind::OF_ADDRESS.into_iter().filter(|&it| kind.follows(it));
            links.after.extend(earlier.map(|it| points[it as usize].clone()));
            links.before.push(points[kind as usize].clone());
        }
        links
    }

    pub(super) fn is_full(&self) -> bool {
        self.addresses.len() >= MAX_ADDRESSES
    }
}
