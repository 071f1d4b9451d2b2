//! Letting a `nowait` directive outlive the call that starts it.
//!
//! The compiler wraps such a call in a task, so blocking is correct, and is the quickest way for copies and for short
//! kernels. A longer kernel may be waiting for the host. It gets a thread of its own, and leaves a handle in its task.
//! libomp then runs other tasks, and [queries](query) the handle until the region is over.

use std::cell::Cell;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use offsim_linux::sync::Mutex;

use crate::diagnostics::setting;
use crate::fatal;
use crate::libomp::TaskHandles;
use crate::libomp::target_tasks::{self, Pending};
use crate::problem::Problem;

/// How long a task waits for its kernel. It is more than a turn on a core that another process shares.
const PATIENCE: Duration = Duration::from_millis(10);
/// A kernel that leaves cores free is worth running beside other work if it takes this long.
const WORTH_OVERLAP: Duration = Duration::from_micros(300);

/// A task's handle. To libomp it is a pointer, which is null while nothing is pending.
pub(crate) type Handle = Option<Box<JoinHandle<()>>>;

/// Whether the program waits for a directive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waiting {
    /// The directive has no `nowait` clause.
    Wait,
    /// The directive has the clause.
    Nowait,
    /// The directive has the clause, and its region is one distributed loop.
    NowaitLoop,
}

/// Calls `start`, which starts a kernel and waits for it as long as it is told to. A loop that is spread over all cores
/// gains nothing from the background. Any other kernel may, so it gets little time if the last two were long.
#[inline]
pub(crate) fn with_patience<T>(is_loop: bool, start: impl FnOnce(Duration) -> T) -> T {
    static LONG_IN_A_ROW: AtomicU8 = AtomicU8::new(0);
    if is_loop {
        return start(PATIENCE);
    }
    let (long_ones, began) = (LONG_IN_A_ROW.load(Relaxed), Instant::now());
    let result = start(if long_ones < 2 { PATIENCE } else { WORTH_OVERLAP });
    LONG_IN_A_ROW.store(
        if began.elapsed() < WORTH_OVERLAP { 0 } else { long_ones.saturating_add(1) },
        Relaxed,
    );
    result
}

/// Makes `rest` the last part of this thread's task, without holding the thread up if libomp allows that.
pub(crate) fn finish_later(rest: impl FnOnce() + Send + 'static) {
    let pending = Pending::new();
    target_tasks::leave_behind(|| {
        run_beside_task(|| {
            rest();
            drop(pending);
        });
    });
}

fn run_beside_task(work: impl FnOnce() + Send + 'static) {
    let Some(handle) = TaskHandles::get().and_then(TaskHandles::of_current_task) else {
        return work();
    };
    // A thread that cannot start drops its closure, so the work is kept outside that.
    let work = Arc::new(Mutex::new(Some(work)));
    let run = move || _ = work.lock().take().map(|work| work());
    match Builder::new().name("offsim-nowait".into()).spawn(run.clone()) {
        // SAFETY: the task is running on this thread, and its handle is null, so nothing is lost.
        Ok(thread) => unsafe { handle.cast::<Handle>().write(Some(Box::new(thread))) },
        Err(_) => run(),
    }
}

/// Clears `handle` if its work is over. A thread that has asked in vain too often waits for that.
pub(crate) fn query(handle: Option<&mut Handle>) {
    thread_local! {
        static MISSES: Cell<u32> = const { Cell::new(0) };
    }
    static BACKOFF: LazyLock<Backoff> = LazyLock::new(Backoff::from_env);

    let Some(handle @ Some(_)) = handle else {
        let problem = Problem::new("__tgt_target_nowait_query was given no handle");
        fatal::abort(&problem.help("only the task of a pending `nowait` construct has one"))
    };
    let misses = MISSES.get();
    let over = handle.take_if(|thread| misses > BACKOFF.threshold || thread.is_finished());
    MISSES.set(BACKOFF.next(misses, over.map(|thread| thread.join()).is_some()));
}

/// Decides when a thread stops polling a handle and waits for it. A poll in vain is a *miss*.
struct Backoff {
    /// The most misses that are remembered.
    max: u32,
    /// With more misses than this, the thread waits.
    threshold: u32,
    /// The share of its misses that it keeps after a success.
    factor: f64,
}

impl Backoff {
    fn from_env() -> Self {
        let count = |name| setting(name, "a whole number", |text| text.parse().ok());
        let share = |text: &str| text.parse().ok().filter(|it| (0.0..=1.0).contains(it));
        let factor = setting("OMPTARGET_QUERY_COUNT_BACKOFF_FACTOR", "a number from 0 to 1", share);
        Self {
            max: count("OMPTARGET_QUERY_COUNT_MAX").unwrap_or(10),
            threshold: count("OMPTARGET_QUERY_COUNT_THRESHOLD").unwrap_or(5),
            factor: factor.unwrap_or(0.5),
        }
    }

    #[expect(clippy::cast_sign_loss, reason = "the factor is not negative")]
    fn next(&self, misses: u32, was_over: bool) -> u32 {
        if was_over {
            (f64::from(misses) * self.factor) as u32
        } else {
            misses.saturating_add(1).min(self.max)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misses_grow_to_the_limit_and_shrink_by_the_factor() {
        let backoff = Backoff { max: 3, threshold: 1, factor: 0.5 };
        let outcomes = [false, false, false, false, true, true].into_iter();
        let counts = outcomes.scan(0, |misses, was_over| {
            *misses = backoff.next(*misses, was_over);
            Some(*misses)
        });
        assert_eq!(counts.collect::<Vec<_>>(), [1, 2, 3, 3, 1, 0]);
    }
}
