//! Telling a monitor about GCC's explicit tasks, and about the waits for them.

use std::ffi::{c_int, c_long, c_void};

use offsim_domain::check::Construct;
use offsim_domain::order::Awaited;
use offsim_linux::wrap::Wrapper;
use offsim_linux::wrappers;
use offsim_openmp_shared::tasking;
use offsim_ports::tasking::{Child, Monitor, Note, Sort};

use crate::abi::Kernel;
use crate::depend::{self, Depend};

const HAS_DEPEND: u32 = 1 << 3;
const IS_DEFERRED: u32 = 1 << 10;
const NO_GROUP: u32 = 1 << 11;
const HAS_REDUCTION: u32 = 1 << 12;
const DETACHED: u32 = 1 << 13;

/// Copies a task's data from the second place to the first.
type Copier = unsafe extern "C" fn(*mut c_void, *mut c_void);

/// What the library is given in place of a task's data.
#[repr(C)]
struct Source {
    /// The library puts a detached task's event here, as the first word of the data.
    event: u64,
    header: Option<Header>,
    data: *mut c_void,
    copier: Option<Copier>,
    len: usize,
    is_detached: bool,
}

/// What comes before a task's own data in the library's copy.
struct Header {
    monitor: &'static dyn Monitor,
    child: Child,
    body: Kernel,
    /// The distance to the task's own data.
    offset: usize,
}

pub(crate) fn all() -> impl Iterator<Item = Wrapper> {
    let wrappers = wrappers! { |call, original|
        [GOMP_task] (
            body: Kernel, data: *mut c_void, copier: Option<Copier>, len: c_long, align: c_long,
            is_deferred: bool, flags: u32, list: Depend, priority: c_int, event: u64
        ) -> () {
            let Some(monitor) = tasking::monitor() else { return call() };
            // SAFETY: the flag says that there is a list, which is the compiler's.
            let dependences = if flags & HAS_DEPEND == 0 { Vec::new() } else { unsafe { depend::read(list) } };
            let is_detached = flags & DETACHED != 0;
            let sort = match is_deferred {
                _ if is_detached => Sort::Detached,
                true => Sort::Plain,
                false => Sort::Undeferred,
            };
            let (child, len) = (monitor.spawn(&dependences, sort), len.unsigned_abs() as usize);
            let align = align_of::<Header>().max(align.unsigned_abs() as usize);
            let offset = size_of::<Header>().next_multiple_of(align);
            let header = Some(Header { monitor, child, body, offset });
            let mut source = Source { event: 0, header, data, copier, len, is_detached };
            let [len, align] = [offset + len, align].map(|it| it.cast_signed() as c_long);
            let (data, is_deferred) = ((&raw mut source).cast(), is_deferred && !tasking::takes_turns());
            // SAFETY: `copy` fills a block of that size and alignment, and `run` runs the program's body on
            // its part of the block. The library calls `copy` before it returns, or not at all.
            unsafe { original(run, data, Some(copy), len, align, is_deferred, flags, list, priority, event) };
            // A cancelled task is never copied.
            source.header.into_iter().for_each(|it| tasking::run_task(monitor, it.child, || {}));
        }
        // The tasks run at once. In a kernel they are a part of the current one, whose iterations are marked.
        [GOMP_taskloop GOMP_taskloop_ull] (
            body: Kernel, data: u64, copier: u64, len: u64, align: u64, flags: u32, count: u64, priority: u64,
            first: u64, end: u64, step: u64
        ) -> () {
            if flags & HAS_REDUCTION != 0 {
                tasking::note(Note::Unsupported(Construct::TaskReduction));
            }
            let Some(monitor) = tasking::monitor() else { return call() };
            let has_group = flags & NO_GROUP == 0;
            has_group.then(|| monitor.open_group());
            let outer = LOOP_BODY.replace(Some(body));
            let body = if monitor.takes_turns() { body } else { run_chunk };
            // SAFETY: only the `if` clause differs from the program's own call, and the body runs the program's.
            unsafe { original(body, data, copier, len, align, flags & !IS_DEFERRED, count, priority, first, end, step) };
            LOOP_BODY.set(outer);
            has_group.then(|| tasking::wait(Awaited::Group, || {}));
        }
        [GOMP_taskwait] () -> () {
            tasking::wait(Awaited::Children, call);
        }
        [GOMP_taskwait_depend] (list: Depend) -> () {
            // SAFETY: the list is the compiler's.
            tasking::wait(Awaited::Dependences(&unsafe { depend::read(list) }), call);
        }
        // This is an empty task, through which later ones depend on earlier ones.
        [GOMP_taskwait_depend_nowait] (list: Depend) -> () {
            call();
            if let Some(monitor) = tasking::monitor() {
                // SAFETY: the list is the compiler's.
                let child = monitor.spawn(&unsafe { depend::read(list) }, Sort::Plain);
                tasking::run_task(monitor, child, || {});
            }
        }
        [GOMP_taskgroup_start] () -> () {
            tasking::monitor().inspect(|monitor| monitor.open_group());
            call();
        }
        [GOMP_taskgroup_end] () -> () {
            tasking::wait(Awaited::Group, call);
        }
        [
            GOMP_taskgroup_reduction_register GOMP_task_reduction_remap GOMP_scope_start
            GOMP_workshare_task_reduction_unregister
        ] (a: u64, b: u64, c: u64) -> () {
            tasking::note(Note::Unsupported(Construct::TaskReduction));
            call();
        }
    };
    wrappers.into_iter()
}

thread_local! {
    /// The body of the innermost `taskloop` that this thread is running.
    static LOOP_BODY: std::cell::Cell<Option<Kernel>> = const { std::cell::Cell::new(None) };
}

/// # Safety
/// `data` is that of one task of this thread's innermost `taskloop`.
unsafe extern "C" fn run_chunk(data: *mut c_void) {
    if let Some((monitor, body)) = tasking::monitor().zip(LOOP_BODY.get()) {
        // SAFETY: this is the call that the library would have made.
        tasking::run_task(monitor, monitor.spawn(&[], Sort::Plain), || unsafe { body(data) });
    }
}

/// # Safety
/// `source` is a [`Source`], and `block` has room for its header and its data.
unsafe extern "C" fn copy(block: *mut c_void, source: *mut c_void) {
    // SAFETY: the source outlives the library's call. Its data and its copier are the program's own, and
    // a detached task's data starts with a word for its event.
    unsafe {
        let source = &mut *source.cast::<Source>();
        let Some(mut header) = source.header.take() else { return };
        let data = block.byte_add(header.offset);
        if source.is_detached && !source.data.is_null() {
            source.data.cast::<u64>().write(source.event);
        }
        match source.copier {
            Some(copier) => copier(data, source.data),
            None if source.len > 0 => data.copy_from_nonoverlapping(source.data, source.len),
            None => {}
        }
        header.child.data = data.addr() as u64..(data.addr() + source.len) as u64;
        block.cast::<Header>().write(header);
    }
}

/// # Safety
/// [`copy`] has filled `block`, and this is the only call for it.
unsafe extern "C" fn run(block: *mut c_void) {
    // SAFETY: the block starts with a header, which says where the data for the program's body is.
    unsafe {
        let Header { monitor, child, body, offset } = block.cast::<Header>().read();
        tasking::run_task(monitor, child, || body(block.byte_add(offset)));
    }
}
