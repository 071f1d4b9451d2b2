//! Choosing which of a kernel's threads runs next. Each runs until it ends, waits, or gives way.

use std::collections::VecDeque;

use offsim_ports::hooks::Atomic;
use rustc_hash::FxHashMap;

use super::turns::Seat;

/// A thread gives way after this many atomic operations in a row that look like a wait.
const MAX_POLLS: u32 = 64;

/// The thread that runs once the present one has stopped. There is none if they all wait.
#[derive(Clone, Copy)]
pub(super) struct Successor(pub(super) Option<Seat>);

/// The members of a team or of a league that run side by side.
#[derive(Debug, Default)]
struct Group {
    count: u32,
    at_barrier: u32,
    ended: u32,
}

#[derive(Debug, Default)]
pub(super) struct Schedule {
    /// The seats of the threads that can run, the next one first.
    ready: VecDeque<Seat>,
    /// Each group that has begun and has not ended, by its identity.
    groups: FxHashMap<usize, Group>,
    /// The holder of each lock, and how many times it has taken that.
    held: FxHashMap<u64, (Seat, u32)>,
    /// The address that the latest atomic operations have updated, unless they have only loaded.
    polled: Option<u64>,
    polls: u32,
    /// Whether a loop has `ordered` regions, whose threads the library would make wait if they took turns.
    pub(super) has_ordered_loop: bool,
}

impl Schedule {
    /// Takes in that the member with this `index` among `count` begins, and says whether it is the first.
    pub(super) fn begin_member(&mut self, identity: usize, index: u32, count: u32) -> bool {
        let is_first = !self.groups.contains_key(&identity);
        if is_first {
            self.groups.insert(identity, Group { count, ..Group::default() });
            self.put_first(identity, (0..count).filter(|&other| other != index));
        }
        is_first
    }

    /// Takes in that a member of the group with this `identity` has ended.
    pub(super) fn end_member(&mut self, identity: usize) -> Option<Successor> {
        let group = self.groups.get_mut(&identity)?;
        group.ended += 1;
        if group.ended == group.count {
            self.groups.remove(&identity);
            self.ready.push_front(Seat::after(identity));
        }
        Some(Successor(self.ready.pop_front()))
    }

    /// Takes in that a member of the group with this `identity` has come to a barrier.
    pub(super) fn reach_barrier(&mut self, identity: usize) -> Option<Successor> {
        let group = self.groups.get_mut(&identity)?;
        group.at_barrier = (group.at_barrier + 1) % group.count;
        if let Group { at_barrier: 0, count, .. } = *group {
            self.put_first(identity, 0..count);
        }
        Some(Successor(self.ready.pop_front()))
    }

    fn put_first(&mut self, identity: usize, members: impl DoubleEndedIterator<Item = u32>) {
        members.rev().for_each(|index| self.ready.push_front(Seat::new(identity, index)));
    }

    /// Puts `seat` last among those that can run, and gives the first, if there is another.
    pub(super) fn give_way(&mut self, seat: Seat) -> Option<Seat> {
        let next = self.ready.pop_front()?;
        self.ready.push_back(seat);
        Some(next)
    }

    /// Takes in an atomic operation, and says whether its thread seems to be waiting for another.
    pub(super) fn is_polling(&mut self, atomic: Atomic) -> bool {
        let polled = atomic.stores.then_some(atomic.address);
        let count = if atomic.loads && polled == self.polled { self.polls + 1 } else { 0 };
        (self.polled, self.polls) = (polled, count % MAX_POLLS);
        count == MAX_POLLS
    }

    /// Takes in that an iteration starts. A counter that every iteration adds to is no wait.
    #[inline]
    pub(super) fn note_progress(&mut self) {
        self.polls = 0;
    }

    pub(super) fn is_held_by_another(&self, key: u64, seat: Seat) -> bool {
        self.held.get(&key).is_some_and(|&(holder, _)| holder != seat)
    }

    pub(super) fn take_lock(&mut self, key: u64, seat: Seat) {
        self.held.entry(key).or_insert((seat, 0)).1 += 1;
    }

    pub(super) fn free_lock(&mut self, key: u64) {
        if let Some((seat, depth @ 2..)) = self.held.remove(&key) {
            self.held.insert(key, (seat, depth - 1));
        }
    }
}
