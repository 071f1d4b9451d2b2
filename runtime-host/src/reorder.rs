//! Holding the work of streams back, and running it in an order that a seed chooses.
//!
//! A program that forgets to wait then finds its work undone, and two jobs that lack an order are
//! swapped by some seeds. Each job gets a rank from the seed and from its number, so the
//! order does not depend on how the system schedules threads. Jobs run one at a time, lowest rank
//! first, and those of one stream keep their order.
//!
//! A job is held until the program waits for it. Time plays a part only where the program may be
//! waiting in a way that does not show here.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use offsim_domain::SplitMix64;
use offsim_linux::sync::{Condvar, Mutex};

/// The longest that a job is held, and that it holds up the next. A correct program may wait for one
/// kernel inside another.
const MAX_DELAY: Duration = Duration::from_secs(10);
/// The longest that a job is held if the program may be waiting for its callback.
const SHORT_DELAY: Duration = Duration::from_millis(500);
/// Asking this often whether a job is over counts as waiting for it.
const MAX_POLLS: u32 = 32;

/// Decides when each asynchronous job of a platform may run.
#[derive(Debug)]
pub(crate) struct Scheduler {
    seed: u64,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug)]
struct State {
    /// Streams and jobs are numbered as they are made.
    last_number: u64,
    /// The jobs that are held back, oldest first.
    held: Vec<Held>,
    /// The numbers of the jobs that may run, in their order. The first one has its turn.
    released: VecDeque<u64>,
    /// When the first released job got its turn.
    turn_began: Instant,
}

#[derive(Debug)]
struct Held {
    number: u64,
    rank: u64,
    stream: StreamKey,
    /// When the job is released even though nobody waits for it.
    deadline: Instant,
}

/// Tells one stream's jobs from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StreamKey(u64);

/// One job's place in the schedule.
#[derive(Debug)]
pub(crate) struct Ticket {
    scheduler: Arc<Scheduler>,
    number: u64,
    polls: AtomicU32,
}

impl Scheduler {
    pub(crate) fn new(seed: u64) -> Arc<Self> {
        let (held, released, now) = (Vec::new(), VecDeque::new(), Instant::now());
        let state = State { last_number: 0, held, released, turn_began: now };
        Arc::new(Self { seed, state: Mutex::new(state), changed: Condvar::new() })
    }

    pub(crate) fn add_stream(&self) -> StreamKey {
        StreamKey(self.state.lock().next_number())
    }

    pub(crate) fn seed(&self) -> u64 {
        self.seed
    }

    /// Holds back the next job of a stream. Jobs are queued in the program's order, so a job's
    /// number says what it is.
    pub(crate) fn hold_on_stream(self: &Arc<Self>, stream: StreamKey) -> Ticket {
        let mut state = self.state.lock();
        let number = state.next_number();
        let rank = SplitMix64::new(self.seed).with(number).next_u64();
        state.held.push(Held { number, rank, stream, deadline: Instant::now() + MAX_DELAY });
        Ticket { scheduler: Arc::clone(self), number, polls: AtomicU32::new(0) }
    }
}

impl State {
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn held(&mut self, number: u64) -> Option<&mut Held> {
        let position = self.held.binary_search_by_key(&number, |job| job.number).ok()?;
        self.held.get_mut(position)
    }

    /// Releases the job of the lowest rank among those that follow no other on their stream.
    fn release_next(&mut self) {
        let mut streams = HashSet::new();
        let is_first = |job: &Held| streams.insert(job.stream.0);
        let firsts = self.held.iter().map(is_first).zip(0..).filter(|&(is_first, _)| is_first);
        let Some((_, position)) = firsts.min_by_key(|&(_, at)| self.held[at].rank) else { return };
        if self.released.is_empty() {
            self.turn_began = Instant::now();
        }
        self.released.push_back(self.held.remove(position).number);
    }

    /// Lets the next released job run, whether or not the first one is over.
    fn end_turn(&mut self) {
        self.released.pop_front();
        self.turn_began = Instant::now();
    }
}

impl Ticket {
    /// Lets the job run, after those that the seed puts first, since the program waits for it.
    pub(crate) fn release(&self) {
        let mut state = self.scheduler.state.lock();
        while state.held(self.number).is_some() {
            state.release_next();
        }
        self.scheduler.changed.notify_all();
    }

    /// Notes that the program may wait for the job in a way that does not show here.
    pub(crate) fn expect_unseen_wait(&self) {
        let mut state = self.scheduler.state.lock();
        let Some(stream) = state.held(self.number).map(|job| job.stream) else { return };
        let soon = Instant::now() + SHORT_DELAY;
        for job in
            state.held.iter_mut().filter(|job| job.stream == stream && job.number <= self.number)
        {
            job.deadline = job.deadline.min(soon);
        }
        self.scheduler.changed.notify_all();
    }

    /// Notes that the program has asked whether the job is over.
    pub(crate) fn note_poll(&self) {
        if self.polls.fetch_add(1, Relaxed) == MAX_POLLS {
            self.release();
        }
    }

    /// Runs the job's `work` when its turn has come.
    pub(crate) fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        self.await_turn();
        let result = work();
        let mut state = self.scheduler.state.lock();
        if state.released.front() == Some(&self.number) {
            state.end_turn();
            self.scheduler.changed.notify_all();
        }
        result
    }

    fn await_turn(&self) {
        let Scheduler { state, changed, .. } = &*self.scheduler;
        let mut state = state.lock();
        loop {
            let deadline = state.held(self.number).map(|job| job.deadline);
            if deadline.is_none()
                && !state.released.iter().skip(1).any(|&number| number == self.number)
            {
                return;
            }
            let (due, advance): (_, fn(&mut State)) = match deadline {
                Some(deadline) => (deadline, State::release_next),
                None => (state.turn_began + MAX_DELAY, State::end_turn),
            };
            if Instant::now() < due {
                state = changed.wait_for(state, due.saturating_duration_since(Instant::now()));
            } else {
                advance(&mut state);
                changed.notify_all();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The order in which two jobs on each of two streams are released. The streams are 1 and 2,
    /// so the first stream's jobs are 3 and 5, and the second's are 4 and 6.
    fn order(seed: u64) -> Vec<u64> {
        let scheduler = Scheduler::new(seed);
        let streams = [scheduler.add_stream(), scheduler.add_stream()];
        let tickets = [0, 1, 0, 1].map(|stream| scheduler.hold_on_stream(streams[stream]));
        assert!(scheduler.state.lock().released.is_empty());
        tickets.iter().for_each(Ticket::release);
        scheduler.state.lock().released.clone().into()
    }

    #[test]
    fn seeds_reach_every_order_that_keeps_each_stream_s_own() {
        let orders: BTreeSet<_> = (0..200).map(order).collect();
        let allowed =
            [[3, 4, 5, 6], [3, 4, 6, 5], [3, 5, 4, 6], [4, 3, 5, 6], [4, 3, 6, 5], [4, 6, 3, 5]];
        assert_eq!(orders, allowed.map(Vec::from).into());
    }
}
