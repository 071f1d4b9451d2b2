//! What an operation needs while it runs, kept for the next one.

use offsim_domain::openmp::Resolved;
use offsim_ports::CoiPort;
use parking_lot::{Condvar, Mutex};

use crate::executor::{Execution, Runner};

/// The most lanes in one device's pool. It is half of COI's limit on pipelines.
const MAX_LANES: usize = 256;

/// A pipeline, and the storage of plans and messages.
pub(crate) struct Lane<P: CoiPort> {
    pub(crate) runner: Runner<P>,
    pub(crate) resolved: Resolved,
}

impl<P: CoiPort> Lane<P> {
    fn new() -> Self {
        let runner = Runner { execution: Execution::default(), pipeline: None };
        Self { runner, resolved: Resolved::default() }
    }
}

/// One device's lanes. They are pooled rather than tied to threads, so their number is that of
/// the threads that offload *at once*, and exit handlers need no thread-local storage.
pub(crate) struct Lanes<P: CoiPort> {
    /// A program with one thread uses no other, and takes it with half the locking. Nobody waits
    /// for it, so it is not among the [`MAX_LANES`].
    first: Mutex<Lane<P>>,
    pool: Mutex<Pool<P>>,
    returned: Condvar,
}

struct Pool<P: CoiPort> {
    /// The last is the one most likely to have its thread on the device still awake.
    #[allow(clippy::vec_box, reason = "lanes are large, and move in and out all the time")]
    idle: Vec<Box<Lane<P>>>,
    total: usize,
}

impl<P: CoiPort> Lanes<P> {
    pub(crate) fn new() -> Self {
        let pool = Mutex::new(Pool { idle: Vec::new(), total: 0 });
        Self { first: Mutex::new(Lane::new()), pool, returned: Condvar::new() }
    }

    /// Lends out a lane, after waiting for one if all are in use.
    #[inline]
    pub(crate) fn with<T>(&self, body: impl FnOnce(&mut Lane<P>) -> T) -> T {
        let (mut first, mut other) = (self.first.try_lock(), None);
        let result = body(match &mut first {
            Some(lane) => lane,
            None => &mut **other.insert(self.take()),
        });
        if let Some(lane) = other {
            self.pool.lock().idle.push(lane);
            self.returned.notify_one();
        }
        result
    }

    fn take(&self) -> Box<Lane<P>> {
        let mut pool = self.pool.lock();
        self.returned.wait_while(&mut pool, |pool| pool.idle.is_empty() && pool.total == MAX_LANES);
        pool.idle.pop().unwrap_or_else(|| {
            pool.total += 1;
            Box::new(Lane::new())
        })
    }
}

/// The storage of queued offloads that are over, kept for later ones.
#[allow(clippy::vec_box, reason = "they are large, and move between threads")]
pub(crate) struct Spares<P: CoiPort>(Mutex<Vec<Box<Execution<P>>>>);

impl<P: CoiPort> Spares<P> {
    /// A burst of offloads leaves no more than this many behind.
    const MOST: usize = 16;

    pub(crate) fn take(&self) -> Box<Execution<P>> {
        self.0.lock().pop().unwrap_or_default()
    }

    pub(crate) fn give_back(&self, execution: Box<Execution<P>>) {
        let mut spares = self.0.lock();
        if spares.len() < Self::MOST {
            spares.push(execution);
        }
    }
}

impl<P: CoiPort> Default for Spares<P> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
