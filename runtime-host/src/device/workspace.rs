//! What an operation needs while it runs, kept for the next operation.

use offsim_domain::openmp::Resolved;
use offsim_linux::sync::{Condvar, Mutex};
use offsim_ports::CoiPort;

use crate::executor::Execution;

/// The most workspaces in one device's pool. It is half of COI's limit on pipelines.
const MAX_POOLED: usize = 256;
/// A burst of queued offloads leaves no more than this many spare executions behind.
const MAX_SPARE: usize = 16;

/// The storage for one operation's plans, and the pipeline for its call.
pub(crate) struct Workspace<P: CoiPort> {
    pub(crate) execution: Execution<P>,
    /// The first call makes the pipeline.
    pub(crate) pipeline: Option<P::Pipeline>,
    pub(crate) resolved: Resolved,
}

impl<P: CoiPort> Workspace<P> {
    fn new() -> Self {
        Self { execution: Execution::default(), pipeline: None, resolved: Resolved::default() }
    }
}

/// One device's workspaces.
///
/// They are pooled rather than tied to threads. So their number is that of the threads that
/// offload *at once*, and exit handlers can offload after thread-local storage is gone.
pub(crate) struct Workspaces<P: CoiPort> {
    /// A program with one thread needs only this one, and takes it with half the locking.
    first: Mutex<Workspace<P>>,
    pool: Mutex<Pool<P>>,
    returned: Condvar,
    /// The executions of queued offloads that are over. A stream has its own pipeline.
    #[allow(clippy::vec_box, reason = "executions are large, and move between threads")]
    spare: Mutex<Vec<Box<Execution<P>>>>,
}

struct Pool<P: CoiPort> {
    /// The last one is the most likely to have its thread on the device still awake.
    #[allow(clippy::vec_box, reason = "workspaces are large, and move in and out all the time")]
    idle: Vec<Box<Workspace<P>>>,
    total: usize,
}

impl<P: CoiPort> Pool<P> {
    fn is_exhausted(&self) -> bool {
        self.idle.is_empty() && self.total == MAX_POOLED
    }

    fn take(&mut self) -> Box<Workspace<P>> {
        self.idle.pop().unwrap_or_else(|| {
            self.total += 1;
            Box::new(Workspace::new())
        })
    }
}

impl<P: CoiPort> Workspaces<P> {
    pub(super) fn new() -> Self {
        Self {
            first: Mutex::new(Workspace::new()),
            pool: Mutex::new(Pool { idle: Vec::new(), total: 0 }),
            returned: Condvar::new(),
            spare: Mutex::default(),
        }
    }

    /// Lends a workspace to `body`, after waiting for one if all are in use.
    #[inline]
    pub(super) fn with<T>(&self, body: impl FnOnce(&mut Workspace<P>) -> T) -> T {
        let (mut first, mut other) = (self.first.try_lock(), None);
        let result = body(match &mut first {
            Some(workspace) => workspace,
            None => &mut **other.insert(self.take()),
        });
        if let Some(workspace) = other {
            self.put_back(workspace);
        }
        result
    }

    /// Takes a workspace away from the `body` that it was lent to, which gets an idle one in its place, unless all are in
    /// use. The result must be [put back](Self::put_back).
    pub(crate) fn keep(&self, lent: &mut Workspace<P>) -> Option<Box<Workspace<P>>> {
        let mut pool = self.pool.lock();
        let mut kept = (!pool.is_exhausted()).then(|| pool.take())?;
        std::mem::swap(&mut *kept, lent);
        Some(kept)
    }

    pub(crate) fn put_back(&self, workspace: Box<Workspace<P>>) {
        self.pool.lock().idle.push(workspace);
        self.returned.notify_all();
    }

    fn take(&self) -> Box<Workspace<P>> {
        self.returned.wait_while(self.pool.lock(), |pool| pool.is_exhausted()).take()
    }

    pub(super) fn take_execution(&self) -> Box<Execution<P>> {
        self.spare.lock().pop().unwrap_or_default()
    }

    pub(super) fn give_back(&self, execution: Box<Execution<P>>) {
        let mut spare = self.spare.lock();
        if spare.len() < MAX_SPARE {
            spare.push(execution);
        }
    }
}
