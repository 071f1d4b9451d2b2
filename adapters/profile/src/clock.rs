//! Timing the work of the calling thread.

use std::cell::Cell;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use offsim_linux::process::Owner;
use offsim_ports::observer::Edge;

/// The moment from which all times count: on the steady clock, and in nanoseconds since 1970.
static ORIGIN: LazyLock<(Instant, u64)> = LazyLock::new(|| {
    (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64)
});

thread_local! {
    // Neither has a destructor, so exit handlers can use them too.
    static BEGAN: [Cell<u64>; 3] = const { [const { Cell::new(0) }; 3] };
    static THREAD: Cell<Option<(Owner, u32)>> = const { Cell::new(None) };
}

/// The sorts of work that a thread can be inside at the same time, the outermost first.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    Directive,
    Load,
    Step,
}

/// The nanoseconds since the origin.
pub(crate) fn now() -> u64 {
    ORIGIN.0.elapsed().as_nanos() as u64
}

/// The origin in nanoseconds since 1970, by which the timelines of several processes are aligned.
pub(crate) fn origin() -> u64 {
    ORIGIN.1
}

/// Notes that this thread is at one edge of some work. At the end, returns the time that it took.
pub(crate) fn time(level: Level, edge: Edge) -> Option<Range<u64>> {
    let now = now();
    BEGAN.with(|began| match edge {
        Edge::Begin => {
            began[level as usize].set(now);
            None
        }
        Edge::End => Some(began[level as usize].get()..now),
    })
}

/// The system's id of the calling thread. It is asked for only once, since that is a system call.
pub(crate) fn thread_id() -> u32 {
    let known = THREAD.get().filter(|(owner, _)| owner.is_this_process());
    let known =
        known.unwrap_or_else(|| (Owner::this_process(), offsim_linux::process::thread_id()));
    THREAD.set(Some(known));
    known.1
}
