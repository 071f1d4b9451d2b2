//! A lock that `free`, a signal handler and a forked child can all meet without hanging.

use std::cell::Cell;
use std::sync::OnceLock;

use offsim_linux::process::Owner;
use offsim_linux::sync::Mutex;

thread_local!(static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) });

/// A value under a lock, of which each forked child gets its own.
///
/// A child lacks its parent's other threads, so a lock that one of them held stays locked there.
#[derive(Debug)]
pub(crate) struct Lock<T> {
    owner: Owner,
    value: Mutex<T>,
    /// Makes a child's value. It is given the parent's, unless that was locked during the fork.
    inherit: fn(Option<&mut T>) -> T,
    child: OnceLock<Box<Self>>,
}

impl<T> Lock<T> {
    pub(crate) fn new(value: T, inherit: fn(Option<&mut T>) -> T) -> Self {
        let (owner, value) = (Owner::this_process(), Mutex::new(value));
        Self { owner, value, inherit, child: OnceLock::new() }
    }

    /// Runs `body` under the lock, unless this thread holds any such lock already. The checker's own
    /// calls of `free` come back to it through the hooks, and so may a signal handler.
    pub(crate) fn with<R>(&self, body: impl FnOnce(&mut T) -> R) -> Option<R> {
        if HOLDS_LOCK.replace(true) {
            return None;
        }
        let value = &self.of_this_process().value;
        let result = body(&mut value.lock());
        HOLDS_LOCK.set(false);
        Some(result)
    }

    fn of_this_process(&self) -> &Self {
        if self.owner.is_this_process() {
            return self;
        }
        let inherited = || (self.inherit)(self.value.try_lock().as_deref_mut());
        self.child.get_or_init(|| Box::new(Self::new(inherited(), self.inherit))).of_this_process()
    }
}

impl<T: Default> Default for Lock<T> {
    /// A lock whose value starts afresh in a child.
    fn default() -> Self {
        Self::new(T::default(), |_| T::default())
    }
}
