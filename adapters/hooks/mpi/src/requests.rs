//! The buffers that MPI owns after a call has returned, until a request or an epoch is over.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::check::shadow::Mode;
use offsim_domain::order::Ranges;
use offsim_linux::stack::Call;
use offsim_linux::sync::Mutex;
use offsim_linux::wrap::Wrapper;
use offsim_linux::wrappers;
use offsim_ports::hooks::{Event, Loan};

use crate::library::{self, Handle};
use crate::monitor::monitor;
use crate::reach::may_be_on_device;

/// What one operation does with the program's memory.
#[derive(Debug, Default)]
pub(crate) struct Usage {
    pub(crate) read: Ranges,
    pub(crate) written: Ranges,
}

/// The operations under one handle. MPI gives one request to all those that it has finished at once.
#[derive(Default)]
struct Owner {
    /// What a persistent request does each time that it starts.
    persistent: Option<Arc<Usage>>,
    /// Each has the key of its loan.
    pending: Vec<(u64, Arc<Usage>)>,
}

/// Requests and windows, whose handles differ.
static OWNERS: Mutex<BTreeMap<Handle, Owner>> = Mutex::new(BTreeMap::new());

impl Usage {
    /// Takes in that the operation is about to start.
    pub(crate) fn announce(&self, call: &Call) {
        tell(&self.read, Mode::Read, call);
        tell(&self.written, Mode::Write, call);
    }
}

fn tell(bytes: &Ranges, mode: Mode, call: &Call) {
    for run in bytes.runs() {
        if may_be_on_device(run.start) {
            monitor().use_device(run, mode, call);
        } else {
            monitor().use_host(run, mode, call);
        }
    }
}

/// Takes in that an operation has started, and goes on until `owner` is over.
pub(crate) fn lend(owner: Handle, usage: Arc<Usage>, call: &Call) {
    static KEYS: AtomicU64 = AtomicU64::new(0);
    let key = KEYS.fetch_add(1, Relaxed);
    for (bytes, mode) in [(&usage.read, Mode::Read), (&usage.written, Mode::Write)] {
        if !bytes.is_empty() {
            monitor().lend(&Loan { key, bytes, mode, caller: call.caller() });
        }
    }
    OWNERS.lock().entry(owner).or_default().pending.push((key, usage));
}

/// Takes in what a persistent `request` will do.
pub(crate) fn prepare(request: Handle, usage: Usage) {
    OWNERS.lock().entry(request).or_default().persistent = Some(Arc::new(usage));
}

fn start(requests: Vec<Handle>) {
    let call = Call::default();
    for request in requests {
        let usage = OWNERS.lock().get(&request).and_then(|it| it.persistent.clone());
        if let Some(usage) = usage {
            usage.announce(&call);
            lend(request, usage, &call);
        }
    }
}

/// Takes in that the operations of `owner` are over. With `is_freed`, so is the handle.
fn complete(owner: Handle, is_freed: bool) {
    let mut owners = OWNERS.lock();
    let Some(Owner { persistent, pending }) = owners.remove(&owner) else { return };
    if persistent.is_some() && !is_freed {
        owners.insert(owner, Owner { persistent, pending: Vec::new() });
    }
    drop(owners);
    let call = Call::default();
    for (key, usage) in pending {
        monitor().announce(&Event::Returned(key));
        // A kernel may have run since the start, and the checker must look at these bytes again.
        tell(&usage.written, Mode::Write, &call);
    }
}

/// The handles in a list, before MPI changes them.
///
/// # Safety
/// The list is null, or has `count` handles.
unsafe fn handles(list: u64, count: c_int) -> Vec<Handle> {
    let Some(mpi) = library::find().filter(|_| list != 0) else { return Vec::new() };
    // SAFETY: each position is within the list.
    (0..u64::try_from(count).unwrap_or(0)).map(|at| unsafe { mpi.handle_in(list, at) }).collect()
}

/// Runs `call`, after which `finished` gives the positions of the `requests` that are over.
fn finish<I: IntoIterator<Item = c_int>>(
    requests: &[Handle],
    call: impl FnOnce() -> c_int,
    finished: impl FnOnce() -> I,
) -> c_int {
    let status = call();
    // After a failure, the program cannot count on any of them.
    let over = if status == 0 {
        finished().into_iter().filter_map(|at| requests.get(usize::try_from(at).ok()?)).collect()
    } else {
        Vec::from_iter(requests)
    };
    for &request in over {
        complete(request, false);
    }
    status
}

pub(crate) fn wrappers() -> impl Iterator<Item = Wrapper> {
    type Int = *const c_int;
    let wrappers = wrappers! { |call, original|
        [PMPI_Start] (request: u64) -> c_int {
            // SAFETY: the program passes the address of a handle.
            start(unsafe { handles(request, 1) });
            call()
        }
        [PMPI_Startall] (count: c_int, list: u64) -> c_int {
            // SAFETY: the program passes that many handles.
            start(unsafe { handles(list, count) });
            call()
        }
        [PMPI_Request_free PMPI_Win_free] (owner: u64) -> c_int {
            // SAFETY: the program passes the address of a handle.
            for owner in unsafe { handles(owner, 1) } {
                complete(owner, true);
            }
            call()
        }
        [PMPI_Wait] (request: u64, status: u64) -> c_int {
            // SAFETY: the program passes the address of a handle.
            finish(&unsafe { handles(request, 1) }, call, || [0])
        }
        [PMPI_Waitall] (count: c_int, list: u64, statuses: u64) -> c_int {
            // SAFETY: the program passes that many handles.
            finish(&unsafe { handles(list, count) }, call, || 0..count)
        }
        [PMPI_Test] (request: u64, flag: Int, status: u64) -> c_int {
            // SAFETY: the program passes the address of a handle, and MPI has set the flag.
            unsafe { finish(&handles(request, 1), call, || (*flag != 0).then_some(0)) }
        }
        [PMPI_Request_get_status] (request: Handle, flag: Int, status: u64) -> c_int {
            let request = library::find().map(|mpi| mpi.plain(request));
            // SAFETY: MPI has set the flag.
            finish(request.as_slice(), call, || (unsafe { *flag } != 0).then_some(0))
        }
        [PMPI_Testall] (count: c_int, list: u64, flag: Int, statuses: u64) -> c_int {
            // SAFETY: the program passes that many handles, and MPI has set the flag.
            unsafe { finish(&handles(list, count), call, || 0..if *flag == 0 { 0 } else { count }) }
        }
        [PMPI_Waitany PMPI_Testany] (count: c_int, list: u64, index: Int, fourth: u64, fifth: u64) -> c_int {
            // SAFETY: the program passes that many handles, and MPI has set the index.
            unsafe { finish(&handles(list, count), call, || [*index]) }
        }
        [PMPI_Waitsome PMPI_Testsome] (count: c_int, list: u64, found: Int, indices: Int, statuses: u64) -> c_int {
            // SAFETY: the program passes that many handles, and MPI has set as many indices as it has found.
            unsafe { finish(&handles(list, count), call, || (0..*found).map(|at| *indices.offset(at as isize))) }
        }
        // A call for one target counts for all of them.
        [
            PMPI_Win_complete PMPI_Win_unlock_all PMPI_Win_flush_all PMPI_Win_flush_local_all
        ] (window: Handle) -> c_int {
            finish(library::find().map(|mpi| mpi.plain(window)).as_slice(), call, || [0])
        }
        [PMPI_Win_fence PMPI_Win_unlock PMPI_Win_flush PMPI_Win_flush_local] (first: c_int, window: Handle) -> c_int {
            finish(library::find().map(|mpi| mpi.plain(window)).as_slice(), call, || [0])
        }
    };
    wrappers.into_iter()
}
