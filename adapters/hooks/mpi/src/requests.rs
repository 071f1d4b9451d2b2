//! The buffers that MPI owns after a call has returned, until a request or an epoch is over.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::check::shadow::{Intent, Mode};
use offsim_domain::order::Ranges;
use offsim_linux::stack::Call;
use offsim_linux::sync::Mutex;
use offsim_linux::wrap::Wrapper;
use offsim_ports::hooks::{Event, Loan, Message};

use crate::library::{self, Handle};
use crate::monitor::monitor;
use crate::reach::{may_be_on_device, reaching};
use crate::statuses::Statuses;

/// What one operation does with the program's memory.
#[derive(Debug, Default)]
pub(crate) struct Usage {
    pub(crate) read: Ranges,
    pub(crate) written: Ranges,
    /// Whether a shorter message may come, so that only its status says how much is written.
    pub(crate) may_be_short: bool,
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
/// The key of the next loan.
static KEYS: AtomicU64 = AtomicU64::new(0);

impl Usage {
    /// Takes in that the operation is about to start.
    pub(crate) fn announce(&self, call: &Call) {
        tell(&self.read, Intent::Read, call);
        tell(&self.written, if self.may_be_short { Intent::Reserve } else { Intent::Write }, call);
    }

    /// Takes in that the operation is over. `arrived` gives the length of a message, if that can be known.
    pub(crate) fn conclude(&self, arrived: impl FnOnce() -> Option<u64>, call: &Call) {
        let mut left = self.may_be_short.then(arrived).flatten().unwrap_or(u64::MAX);
        let filled = self.written.runs().iter().map(|run| {
            let len = left.min(run.end - run.start);
            left -= len;
            run.start..run.start + len
        });
        tell(&filled.filter(|run| !run.is_empty()).collect(), Intent::Write, call);
    }
}

fn tell(bytes: &Ranges, intent: Intent, call: &Call) {
    match bytes.runs().first() {
        Some(run) if may_be_on_device(run.start) => {
            monitor().use_device(&Message { bytes, intent, caller: call.caller() });
        }
        Some(_) => monitor().use_host(bytes, intent, call),
        None => {}
    }
}

/// Takes in that an operation has started, and goes on until `owner` is over.
pub(crate) fn lend(owner: Handle, usage: Arc<Usage>, call: &Call) {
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

/// Takes in that those operations of `owner` are over whose keys are below `horizon`. MPI may have given the
/// handle to another thread's since.
fn complete(owner: Handle, horizon: u64, arrived: impl Fn() -> Option<u64>) {
    let mut owners = OWNERS.lock();
    let Some(Owner { persistent, pending }) = owners.get_mut(&owner) else { return };
    let over: Vec<_> = pending.extract_if(.., |(key, _)| *key < horizon).collect();
    if persistent.is_none() && pending.is_empty() {
        owners.remove(&owner);
    }
    drop(owners);
    let call = Call::default();
    for (key, usage) in over {
        monitor().announce(&Event::Returned(key));
        // A kernel may have run since the start, and the checker must look at these bytes again.
        usage.conclude(&arrived, &call);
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

/// Runs `call`, after which `finished` gives each of the `requests` that is over: its position there, and
/// that among `statuses`.
///
/// # Safety
/// If the call succeeds, it has filled those statuses.
unsafe fn finish<I: IntoIterator<Item = (c_int, c_int)>>(
    requests: &[Handle],
    statuses: &Statuses,
    call: impl FnOnce() -> c_int,
    finished: impl FnOnce() -> I,
) -> c_int {
    let (horizon, status) = (KEYS.load(Relaxed), call());
    if status != 0 {
        // After a failure, the program cannot count on any of them.
        for &request in requests {
            complete(request, horizon, || None);
        }
        return status;
    }
    for (at, position) in finished() {
        let Some(&request) = usize::try_from(at).ok().and_then(|at| requests.get(at)) else {
            continue;
        };
        // SAFETY: the call has succeeded.
        let arrived =
            || Some(unsafe { statuses.arrived(library::find()?, position.unsigned_abs().into()) });
        complete(request, horizon, arrived);
    }
    status
}

/// Runs `call`, which ends the epoch of `window`.
fn end_epoch(window: Handle, call: impl FnOnce() -> c_int) -> c_int {
    let (horizon, status) = (KEYS.load(Relaxed), call());
    library::find().inspect(|mpi| complete(mpi.plain(window), horizon, || None));
    status
}

fn each(count: c_int) -> impl Iterator<Item = (c_int, c_int)> {
    (0..count).map(|at| (at, at))
}

pub(crate) fn wrappers() -> impl Iterator<Item = Wrapper> {
    let wrappers = reaching! { |call|
        [PMPI_Start] (request: u64) {
            // SAFETY: the program passes the address of a handle.
            start(unsafe { handles(request, 1) });
            call()
        }
        [PMPI_Startall] (count: c_int, list: u64) {
            // SAFETY: the program passes that many handles.
            start(unsafe { handles(list, count) });
            call()
        }
        [PMPI_Request_free PMPI_Win_free] (owner: u64) {
            // SAFETY: the program passes the address of a handle.
            for owner in unsafe { handles(owner, 1) } {
                complete(owner, u64::MAX, || None);
                OWNERS.lock().remove(&owner);
            }
            call()
        }
        // A call for one target counts for all of them.
        [PMPI_Win_complete PMPI_Win_unlock_all PMPI_Win_flush_all PMPI_Win_flush_local_all] (window: Handle) {
            end_epoch(window, call)
        }
        [PMPI_Win_fence PMPI_Win_unlock PMPI_Win_flush PMPI_Win_flush_local] (first: c_int, window: Handle) {
            end_epoch(window, call)
        }
    };
    wrappers.into_iter().chain(waits_and_tests())
}

fn waits_and_tests() -> impl Iterator<Item = Wrapper> {
    type Int = *const c_int;
    let wrappers = reaching! { |call|
        [PMPI_Wait] (request: u64, status: u64) [let it = Statuses::new(status, 1); let status = it.address();] {
            // SAFETY: the program passes the address of a handle, and MPI fills the status.
            unsafe { finish(&handles(request, 1), &it, call, || each(1)) }
        }
        [PMPI_Waitall] (count: c_int, list: u64, all: u64) [let it = Statuses::new(all, count); let all = it.address();] {
            // SAFETY: the program passes that many handles, and MPI fills a status for each.
            unsafe { finish(&handles(list, count), &it, call, || each(count)) }
        }
        [PMPI_Test] (request: u64, flag: Int, status: u64) [let it = Statuses::new(status, 1); let status = it.address();] {
            // SAFETY: the program passes the address of a handle. MPI sets the flag, and if so fills the status.
            unsafe { finish(&handles(request, 1), &it, call, || each((*flag != 0).into())) }
        }
        [PMPI_Request_get_status] (request: Handle, flag: Int, status: u64)
        [let it = Statuses::new(status, 1); let status = it.address();] {
            let request = library::find().map(|mpi| mpi.plain(request));
            // SAFETY: MPI sets the flag, and if so fills the status.
            unsafe { finish(request.as_slice(), &it, call, || each((*flag != 0).into())) }
        }
        [PMPI_Testall] (count: c_int, list: u64, flag: Int, all: u64)
        [let it = Statuses::new(all, count); let all = it.address();] {
            // SAFETY: the program passes that many handles. MPI sets the flag, and if so fills all statuses.
            unsafe { finish(&handles(list, count), &it, call, || each(if *flag == 0 { 0 } else { count })) }
        }
        [PMPI_Waitany] (count: c_int, list: u64, index: Int, status: u64)
        [let it = Statuses::new(status, 1); let status = it.address();] {
            // SAFETY: the program passes that many handles. MPI sets the index, and fills that request's status.
            unsafe { finish(&handles(list, count), &it, call, || [(*index, 0)]) }
        }
        [PMPI_Testany] (count: c_int, list: u64, index: Int, flag: Int, status: u64)
        [let it = Statuses::new(status, 1); let status = it.address();] {
            // SAFETY: the program passes that many handles. MPI sets the index, and fills that request's status.
            unsafe { finish(&handles(list, count), &it, call, || [(*index, 0)]) }
        }
        [PMPI_Waitsome PMPI_Testsome] (count: c_int, list: u64, found: Int, indices: Int, all: u64)
        [let it = Statuses::new(all, count); let all = it.address();] {
            // SAFETY: the program passes that many handles. MPI sets as many indices and statuses as it has found.
            unsafe {
                finish(&handles(list, count), &it, call, || (0..*found).map(|at| (*indices.offset(at as isize), at)))
            }
        }
    };
    wrappers.into_iter()
}
