//! The tasks of `nowait` constructs and of `_async` routines, and the waits of constructs that are not.

use offsim_domain::order::{Awaited, Dependence};
use offsim_openmp_shared::tasking;
use offsim_ports::tasking::Sort;

use crate::depend::{self, Depend};
use crate::library::libgomp;

/// What a directive depends on.
#[derive(Clone, Copy)]
pub(crate) struct Clause {
    pub(crate) list: Depend,
    /// Whether the program may have written a clause that its compiler has dropped.
    pub(crate) may_be_lost: bool,
}

impl Clause {
    pub(crate) fn new(list: Depend) -> Self {
        Self { list, may_be_lost: false }
    }

    pub(crate) fn is_empty(self) -> bool {
        self.list.is_null() && !self.may_be_lost
    }

    /// # Safety
    /// The list is null, or is as the compiler makes it.
    unsafe fn items(self) -> Vec<Dependence> {
        // SAFETY: the condition is the same.
        if self.may_be_lost { vec![Dependence::ALL] } else { unsafe { depend::read(self.list) } }
    }

    /// Waits for the tasks that the directive depends on.
    ///
    /// # Safety
    /// The list is null, or is as the compiler makes it.
    pub(crate) unsafe fn wait(self) {
        // SAFETY: both functions take such a list.
        unsafe {
            tasking::wait(Awaited::Dependences(&self.items()), || libgomp().wait_for(self.list));
        };
    }

    /// Makes `work` a target task, which starts once the tasks that it depends on are over.
    ///
    /// # Safety
    /// The list is null, or is as the compiler makes it. `work` may run on another thread.
    pub(crate) unsafe fn spawn(self, work: impl FnOnce() + 'static) {
        // SAFETY: each of these takes such a list, and `work` borrows nothing.
        unsafe {
            let Some(monitor) = tasking::monitor() else { return libgomp().defer(self.list, work) };
            let items = self.items();
            if self.list.is_null() || tasking::can_await(monitor, &items) {
                return tasking::issue_target(
                    monitor,
                    &items,
                    || libgomp().wait_for(self.list),
                    work,
                );
            }
            let child = monitor.spawn(&items, Sort::Target);
            libgomp().defer(self.list, move || tasking::run_task(monitor, child, work));
        }
    }
}
