//! All that the ring and the doorbell ask of the machine. `tests/loom` has a model in its place.

use std::cell::UnsafeCell;
use std::hint::spin_loop;
use std::sync::LazyLock;
pub(super) use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, fence};
use std::time::{Duration, Instant};

use offsim_linux::thread::Cores;
pub(super) use offsim_linux::thread::{sleep_on, wake_all};
use offsim_ports::MAX_MESSAGE;

/// The longest spin. If it were shorter than it takes to wake a sleeping peer, the two sides would
/// never both be awake.
const SPIN_LIMIT: Duration = Duration::from_micros(100);

/// The bytes of a message, which one side owns at a time.
#[repr(transparent)]
pub(super) struct Message(UnsafeCell<[u8; MAX_MESSAGE]>);

impl Message {
    #[inline]
    pub(super) fn for_reading(&self) -> *const [u8; MAX_MESSAGE] {
        self.0.get()
    }

    #[inline]
    pub(super) fn for_writing(&self) -> *mut [u8; MAX_MESSAGE] {
        self.0.get()
    }
}

/// The core that runs this thread, plus one, or 0 if it is unknown.
#[inline]
pub(super) fn current_core() -> u32 {
    offsim_linux::thread::current_core().map_or(0, |core| core + 1)
}

/// Whether this process is confined to one core, going by the first thread that asks.
pub(super) fn has_one_core() -> bool {
    static HAS_ONE: LazyLock<bool> = LazyLock::new(|| Cores::allowed().count() == 1);
    *HAS_ONE
}

/// Polls `condition` for a short while, and says whether it came true.
#[inline]
pub(super) fn spin(condition: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        // The clock costs more than a poll, and a quick answer never needs it.
        for _ in 0..64 {
            if condition() {
                return true;
            }
            spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > SPIN_LIMIT {
            return false;
        }
    }
}

/// Lets others have this core a few times, until `condition` holds. It returns the time that this
/// took, or zero if the condition came true quickly.
pub(super) fn yield_core(condition: impl Fn() -> bool) -> Duration {
    let start = Instant::now();
    let is_met = (0..4).any(|_| {
        std::thread::yield_now();
        condition()
    });
    Some(start.elapsed()).filter(|&took| !is_met || took > SPIN_LIMIT).unwrap_or_default()
}
