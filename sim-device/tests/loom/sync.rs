//! loom's model of what `src/shared/sync.rs` gives the ring.
//!
//! Shared memory starts as zeros and has no constructor, but loom must make its objects itself. So
//! a cell here holds only a position in a pool, and gets one at its first use.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::time::Duration;

pub(crate) use loom::sync::atomic::fence;
use loom::sync::{Condvar, Mutex};
use offsim_ports::MAX_MESSAGE;

const POOL_SIZE: usize = 32;

/// All that one cell may need.
#[derive(Default)]
struct Model {
    value: loom::sync::atomic::AtomicU64,
    accesses: loom::cell::UnsafeCell<()>,
    futex: (Mutex<()>, Condvar),
}

// loom's threads take turns on the thread of their test, so they share these.
thread_local! {
    static POOL: RefCell<Vec<Rc<Model>>> = RefCell::default();
    static USED: Cell<usize> = const { Cell::new(0) };
}

/// Explores the executions of `body`.
pub(crate) fn model(preemptions: usize, body: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        POOL.set((0..POOL_SIZE).map(|_| Rc::default()).collect());
        USED.set(0);
        body();
        POOL.take();
    });
}

/// A position in the pool, plus one.
struct Handle(Cell<usize>);

impl Handle {
    fn model(&self) -> Rc<Model> {
        if self.0.get() == 0 {
            USED.set(USED.get() + 1);
            self.0.set(USED.get());
        }
        POOL.with_borrow(|pool| Rc::clone(&pool[self.0.get() - 1]))
    }
}

/// Each width is modelled by 64 bits.
pub(crate) struct Atomic<T>(Handle, std::marker::PhantomData<T>);
pub(crate) type AtomicU16 = Atomic<u16>;
pub(crate) type AtomicU32 = Atomic<u32>;
pub(crate) type AtomicU64 = Atomic<u64>;

fn narrow<T: TryFrom<u64>>(value: u64) -> T {
    value.try_into().ok().unwrap()
}

impl<T: Into<u64> + TryFrom<u64>> Atomic<T> {
    pub(crate) fn load(&self, order: Ordering) -> T {
        narrow(self.0.model().value.load(order))
    }

    pub(crate) fn store(&self, value: T, order: Ordering) {
        self.0.model().value.store(value.into(), order);
    }

    pub(crate) fn fetch_or(&self, bits: T, order: Ordering) -> T {
        narrow(self.0.model().value.fetch_or(bits.into(), order))
    }

    pub(crate) fn fetch_update(
        &self,
        set: Ordering,
        fetch: Ordering,
        change: impl Fn(T) -> Option<T>,
    ) -> Result<u64, u64> {
        self.0.model().value.fetch_update(set, fetch, |old| change(narrow(old)).map(T::into))
    }
}

/// loom fails an execution in which two uses, one of them a write, are not ordered.
pub(crate) struct Message(Handle, UnsafeCell<[u8; MAX_MESSAGE]>);

impl Message {
    pub(crate) fn for_reading(&self) -> *const [u8; MAX_MESSAGE] {
        self.0.model().accesses.with(|_| self.1.get())
    }

    pub(crate) fn for_writing(&self) -> *mut [u8; MAX_MESSAGE] {
        self.0.model().accesses.with_mut(|_| self.1.get())
    }
}

/// The limit is ignored, so a lost wake-up is a deadlock, which loom reports.
pub(crate) fn sleep_on(word: &AtomicU32, seen: u32, _limit: Option<Duration>) {
    let (lock, sleepers) = &word.0.model().futex;
    let guard = lock.lock().unwrap();
    if word.load(Relaxed) == seen {
        drop(sleepers.wait(guard));
    }
}

pub(crate) fn wake_all(word: &AtomicU32) {
    let (lock, sleepers) = &word.0.model().futex;
    let _guard = lock.lock().unwrap();
    sleepers.notify_all();
}

/// A doorbell that was never rung holds another core than this, so both spinning and sleeping at
/// once are explored.
pub(crate) fn current_core() -> u32 {
    1
}

pub(crate) fn spin(condition: impl Fn() -> bool) -> bool {
    condition()
}

pub(crate) fn has_one_core() -> bool {
    true
}

pub(crate) fn yield_core(condition: impl Fn() -> bool) -> Duration {
    spin(condition);
    Duration::ZERO
}
