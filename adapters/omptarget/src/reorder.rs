//! Holding `nowait` work back, and running it in an order that a seed chooses.
//!
//! libomp decides when a task is ready, and sees the program's waits, which we do not. So the work
//! that is ready gathers here until nothing more has come for a while, and then goes one at a time.
//! Its rank depends on what it is, since the order in which libomp's threads arrive is chance.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use offsim_domain::SplitMix64;
use offsim_sim_device::Config;
use parking_lot::{Condvar, Mutex};

/// How long nothing must have come or ended before the next piece starts.
const QUIET: Duration = Duration::from_millis(25);
/// The longest that one piece holds up the next, since a kernel may wait for another.
const PATIENCE: Duration = Duration::from_millis(500);

static ROOM: LazyLock<Mutex<Room>> = LazyLock::new(|| {
    Mutex::new(Room { waiting: Vec::new(), running: None, next_start: Instant::now(), arrivals: 0 })
});
static CHANGED: Condvar = Condvar::new();

/// A rank, and a number that tells equal ones apart.
type Piece = (u64, u64);

struct Room {
    waiting: Vec<Piece>,
    /// The piece that started last, unless it is over.
    running: Option<Piece>,
    next_start: Instant,
    arrivals: u64,
}

/// The seed, if work is to be reordered.
pub(crate) fn seed() -> Option<u64> {
    // The runtime has refused a bad setting by now.
    static SEED: LazyLock<Option<u64>> = LazyLock::new(|| Config::from_env().ok()?.faults().seed);
    *SEED
}

/// A trait for work that we see when the program asks for it, and so in the program's order.
pub(crate) fn next_number() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    COUNT.fetch_add(1, Relaxed)
}

/// Runs `work` when its turn has come. Its `traits` must be the same in every run of the program.
pub(crate) fn in_turn<T>(traits: impl IntoIterator<Item = u64>, work: impl FnOnce() -> T) -> T {
    let Some(seed) = seed() else { return work() };
    let rank = traits.into_iter().fold(SplitMix64::new(seed), SplitMix64::with).next_u64();
    let piece = await_turn(rank);
    let result = work();
    let mut room = ROOM.lock();
    if room.running.take_if(|running| *running == piece).is_some() {
        room.next_start = Instant::now() + QUIET;
        CHANGED.notify_all();
    }
    result
}

fn await_turn(rank: u64) -> Piece {
    let mut room = ROOM.lock();
    room.arrivals += 1;
    let piece = (rank, room.arrivals);
    room.waiting.push(piece);
    room.next_start = room.next_start.max(Instant::now() + QUIET);
    loop {
        let next_start = room.next_start;
        if room.waiting.iter().min() != Some(&piece) {
            CHANGED.wait(&mut room);
        } else if Instant::now() < next_start {
            CHANGED.wait_until(&mut room, next_start);
        } else {
            room.waiting.retain(|&other| other != piece);
            (room.running, room.next_start) = (Some(piece), Instant::now() + PATIENCE);
            CHANGED.notify_all();
            return piece;
        }
    }
}
