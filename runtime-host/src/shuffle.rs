//! Holding queued offloads back, and running them in an order that a seed chooses.
//!
//! An offload starts only once somebody waits for it, so a program that forgets to wait finds its
//! work undone every time. At each wait, the seed says which offloads of other streams go first.
//! They run one at a time, so neither choice depends on how the system schedules threads.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use offsim_domain::SplitMix64;
use parking_lot::{Condvar, Mutex};

/// The longest that an offload is held, or holds up the next. A correct program may wait for a
/// callback, or for one kernel in another, and neither wait shows here.
const PATIENCE: Duration = Duration::from_millis(500);
/// Asking this often whether an offload is over counts as waiting for it.
const POLLS: u32 = 32;

/// The order of one device's queued offloads.
pub(crate) struct Shuffle {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    random: SplitMix64,
    /// Streams and offloads are numbered as they are made.
    last_number: u64,
    /// By stream, the offloads that nobody has waited for. No list is empty.
    held: BTreeMap<u64, VecDeque<u64>>,
    /// Those that may run, in their order. The first has its turn.
    released: VecDeque<u64>,
}

/// A stream's part in the shuffle.
pub(crate) struct Seat {
    shuffle: Arc<Shuffle>,
    stream: u64,
}

/// An offload's place in the shuffle.
pub(crate) struct Turn {
    seat: Seat,
    number: u64,
    deadline: Instant,
    polls: AtomicU32,
}

impl Shuffle {
    pub(crate) fn new(seed: u64) -> Arc<Self> {
        let (held, released) = Default::default();
        let state = State { random: SplitMix64::new(seed), last_number: 0, held, released };
        Arc::new(Self { state: Mutex::new(state), changed: Condvar::new() })
    }

    pub(crate) fn seat(self: &Arc<Self>) -> Seat {
        Seat { shuffle: Arc::clone(self), stream: self.state.lock().next_number() }
    }
}

impl State {
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn holds(&self, turn: &Turn) -> bool {
        self.held.get(&turn.seat.stream).is_some_and(|offloads| offloads[0] <= turn.number)
    }

    /// Releases the first offload of one of the streams that have any.
    fn release_one(&mut self) {
        let choice = self.random.next_u64() as usize % self.held.len();
        if let Some((&stream, offloads)) = self.held.iter_mut().nth(choice) {
            self.released.extend(offloads.pop_front());
            if offloads.is_empty() {
                self.held.remove(&stream);
            }
        }
    }
}

impl Seat {
    /// Holds the stream's next offload.
    pub(crate) fn hold(&self) -> Arc<Turn> {
        let mut state = self.shuffle.state.lock();
        let number = state.next_number();
        state.held.entry(self.stream).or_default().push_back(number);
        let seat = Self { shuffle: Arc::clone(&self.shuffle), stream: self.stream };
        Arc::new(Turn { seat, number, deadline: Instant::now() + PATIENCE, polls: 0.into() })
    }
}

impl Turn {
    /// Lets the offload run, since somebody waits for it.
    pub(crate) fn release(&self) {
        let Shuffle { state, changed } = &*self.seat.shuffle;
        let mut state = state.lock();
        while state.holds(self) {
            state.release_one();
            changed.notify_all();
        }
    }

    pub(crate) fn note_poll(&self) {
        if self.polls.fetch_add(1, Relaxed) == POLLS {
            self.release();
        }
    }

    /// Runs `offload` when its turn has come.
    pub(crate) fn take(&self, offload: impl FnOnce()) {
        let Shuffle { state, changed } = &*self.seat.shuffle;
        changed.wait_while_until(&mut state.lock(), |it| it.holds(self), self.deadline);
        self.release();
        let mut waiting = state.lock();
        while self.position(&waiting).is_some_and(|position| position > 0) {
            let first = waiting.released[0];
            let is_first = |it: &mut State| it.released.front() == Some(&first);
            if changed.wait_while_for(&mut waiting, is_first, PATIENCE).timed_out() {
                waiting.released.pop_front_if(|it| *it == first);
                changed.notify_all();
            }
        }
        drop(waiting);
        offload();
        let mut state = state.lock();
        self.position(&state).map(|position| state.released.remove(position));
        changed.notify_all();
    }

    fn position(&self, state: &State) -> Option<usize> {
        state.released.iter().position(|&number| number == self.number)
    }
}
