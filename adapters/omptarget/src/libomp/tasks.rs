//! libomp's tasks.

use std::ptr::null;
use std::sync::OnceLock;

use offsim_domain::order::{self, DependenceKind};
use offsim_linux::wrap::AbortOnPanic;
use offsim_runtime_host::get_or_race;

use super::symbols::{Routine, TASK_SIZE, Task, function};
use crate::abi::{Ident, c_array};

const NOWHERE: &Ident = &Ident::NOWHERE;

/// `kmp_depend_info_t`: one item of a `depend` clause.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Dependence {
    address: usize,
    len: usize,
    flags: u8,
}

impl Dependence {
    /// What the item means, unless libomp would ignore it.
    pub(super) fn meaning(&self) -> Option<order::Dependence> {
        const IN: u8 = 1;
        const SET: u8 = 8;
        const ALL: u8 = 0x80;
        let kind = match self.flags {
            flags if flags & ALL != 0 || self.address == usize::MAX => {
                return Some(order::Dependence::ALL);
            }
            IN => DependenceKind::In,
            SET => DependenceKind::Set,
            _ => DependenceKind::Out,
        };
        (self.address != 0).then_some(order::Dependence { address: self.address as u64, kind })
    }

    /// The dependences of an `omp_depend_t`.
    ///
    /// # Safety
    /// A `depobj` directive has initialised `object`, and it stays so for `'a`.
    pub(crate) unsafe fn of_object<'a>(object: *const Self) -> &'a [Self] {
        // SAFETY: such an object points at its list, and the record before that has the length.
        unsafe { c_array(object, (*object.sub(1)).address) }
    }
}

type Dependences = *const Dependence;

/// The functions that make tasks, and wait for them.
pub(crate) struct Tasks {
    thread_number: extern "C" fn(&Ident) -> i32,
    new: unsafe extern "C" fn(&Ident, i32, i32, usize, usize, Routine, i64) -> *mut Task,
    submit: unsafe extern "C" fn(&Ident, i32, *mut Task, i32, Dependences, i32, Dependences),
    wait: unsafe extern "C" fn(&Ident, i32, i32, Dependences, i32, Dependences),
}

impl Tasks {
    /// The functions, unless the program has no libomp.
    pub(crate) fn get() -> Option<&'static Self> {
        static TASKS: OnceLock<Option<Tasks>> = OnceLock::new();
        // SAFETY: each field's type is the signature that libomp declares for that function.
        let find = || unsafe {
            Some(Self {
                thread_number: function(c"__kmpc_global_thread_num")?,
                new: function(c"__kmpc_omp_target_task_alloc")?,
                submit: function(c"__kmpc_omp_task_with_deps")?,
                wait: function(c"__kmpc_omp_wait_deps")?,
            })
        };
        get_or_race(&TASKS, find).as_ref()
    }

    /// Waits for the tasks that a directive depends on.
    ///
    /// # Safety
    /// The list is the compiler's, and has `count` entries.
    pub(crate) unsafe fn wait_for(&self, count: i32, list: Dependences) {
        // SAFETY: the first list has `count` entries, and the second is empty.
        unsafe { (self.wait)(NOWHERE, (self.thread_number)(NOWHERE), count, list, 0, null()) };
    }

    /// Makes `work` a target task, which starts once the tasks that it depends on are over.
    ///
    /// # Safety
    /// `work` may run on another thread, and all that it borrows must last until the task is over.
    pub(crate) unsafe fn spawn(&self, after: &[Dependence], work: impl FnOnce()) {
        extern "C-unwind" fn entry<F: FnOnce()>(_: i32, task: *mut Task) -> i32 {
            // SAFETY: `spawn` put the box there, and libomp runs a task once.
            let work = unsafe { task.byte_add(TASK_SIZE).cast::<Box<F>>().read() };
            let _guard = AbortOnPanic;
            work();
            0
        }
        fn entry_for<F: FnOnce()>(_: &F) -> Routine {
            entry::<F>
        }
        let (entry, work) = (entry_for(&work), Box::new(work));
        let (size, count) = (TASK_SIZE + size_of_val(&work), (after.len() as u32).cast_signed());
        // libomp edits the list as it reads it.
        let (mut after, thread) = (after.to_vec(), (self.thread_number)(NOWHERE));
        // SAFETY: this is the sequence that a compiler emits for `target nowait`. The bytes after
        // libomp's part of a task belong to the task's maker, and `size` leaves room for the box.
        unsafe {
            let task = (self.new)(NOWHERE, thread, 0, size, 0, entry, -1);
            std::ptr::write(task.byte_add(TASK_SIZE).cast(), work);
            (self.submit)(NOWHERE, thread, task, count, after.as_mut_ptr(), 0, null());
        }
    }
}
