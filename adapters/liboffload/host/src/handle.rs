//! A device that is acquired, and the offload that it is acquired for.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, OnceLock};

use offsim_backend::Port;
use offsim_domain::HostAddr;
use offsim_domain::intel::{Body, Rules};
use offsim_liboffload_shared::descriptors::{Descriptors, Flags};
use offsim_linux::library::Symbol;
use offsim_linux::sync::Mutex;
use offsim_runtime_host::Error;
use offsim_runtime_host::intel::{Clauses, Host, Lease, Started, StreamId, describe_variables};
use offsim_runtime_sink::stdio;

use crate::problem::Problem;
use crate::request::{Request, Waits};
use crate::runtime::Runtime;
use crate::statement::Statement;

pub(crate) type TaskCallback = unsafe extern "C" fn(*const c_void);
pub(crate) static TASK_CALLBACK: Mutex<Option<TaskCallback>> = Mutex::new(None);

/// `OFFLOAD`: a device that is acquired for one offload.
pub(crate) struct Handle {
    host: &'static Host<Port>,
    lease: Lease,
    statement: Statement,
    rules: Rules,
    /// The statement names no device, so a wait for all streams is for those of all devices.
    is_for_any_device: bool,
}

#[inline]
pub(crate) fn acquire(
    statement: Statement,
    rules: Rules,
    number: c_int,
    stream: i64,
) -> Option<Box<Handle>> {
    let acquire = || {
        let host = Runtime::host()?;
        // An unknown stream is refused by the offload, which names it.
        let device =
            (stream != 0).then(|| host.streams().device_of(StreamId(stream)).ok()).flatten();
        let lease =
            host.acquire(device.map_or_else(|| host.select(number), Ok)?, statement.is_optional)?;
        Ok(Box::new(Handle { host, lease, statement, rules, is_for_any_device: number == -1 }))
    };
    acquire().inspect_err(|problem: &Problem| statement.fail(problem, None)).ok()
}

impl Handle {
    /// Waits for what the request names, and then offloads. Returns whether that succeeded.
    ///
    /// # Safety
    /// Each pointer in the request's descriptors must be null or what its kind and flags say, and
    /// the memory that they name must stay valid until the offload is over. The entry must be sound
    /// to run on it.
    #[inline]
    pub(crate) unsafe fn run(self, request: &Request<'_>) -> bool {
        let (mut statement, device) = (self.statement, self.lease.device());
        statement.has_traceback = request.has_traceback;
        statement.succeed(device, None);
        let started = match self.wait(request) {
            // SAFETY: our caller has promised that the descriptors are true, that their memory
            // stays valid, and that the entry suits them.
            Ok(Ok(())) => unsafe { self.offload(request) },
            // The offload that failed has reported that itself.
            Ok(Err(earlier)) => {
                statement.set_result(Problem::from(earlier).code());
                return false;
            }
            Err(problem) => Err(problem),
        };
        match started {
            Ok(started) => {
                statement.succeed(device, Some(started.traffic));
                report_completion(statement, request.task, &started);
                true
            }
            Err(problem) => {
                statement.fail(&problem, problem.variable().and_then(|at| request.name(at)));
                false
            }
        }
    }

    /// The outer error is this statement's own. The inner one is that of an offload that it waits for.
    #[inline]
    fn wait(&self, request: &Request<'_>) -> Result<Result<(), Error>, Problem> {
        let (host, device) = (self.host, self.lease.device());
        match (request.waits, request.stream) {
            (Waits::Stream, Some(stream)) => {
                host.streams().device_of(stream)?;
                Ok(host.streams().wait(stream))
            }
            (Waits::Stream, None) => {
                Ok(host.streams().wait_for_all((!self.is_for_any_device).then_some(device)))
            }
            (Waits::Signals(tags), _) => tags.iter().try_fold(Ok(()), |outcome, &tag| {
                let waited = host.signal(device, HostAddr::of(tag))?.wait();
                Ok(outcome.and(waited.map(drop)))
            }),
            (Waits::Malformed, _) => {
                Err(Problem::Argument("the list of signals is null, or its length is negative"))
            }
        }
    }

    /// # Safety
    /// The request's descriptors must be true, their memory must stay valid until the offload is
    /// over, and the entry must be sound to run on it.
    #[inline]
    unsafe fn offload(self, request: &Request<'_>) -> Result<Started, Problem> {
        let malformed = "the list of variables is null, or its length is negative";
        let vars = request.vars.ok_or(Problem::Argument(malformed))?;
        let mut offload = Clauses::new(match request.entry {
            entry if request.is_empty => Body::Transfer(entry),
            entry => Body::Kernel(entry.ok_or(Problem::Argument("the entry's name is null"))?),
        });
        offload.rules = self.rules;
        offload.frame = request.frame;
        offload.may_share_frame =
            vars.first().is_some_and(|var| var.flags.contains(Flags::IS_STACK_BUF))
                && is_in_parallel();
        offload.is_detached = request.task.is_some();
        offload.signal = request.signal;
        offload.stream = request.stream.filter(|_| !matches!(request.waits, Waits::Stream));
        stdio::flush_pending();
        let name = |at| match request.name(at) {
            Some(name) => Some(String::from_utf8_lossy(name).into()),
            None => Some(format!("variable {at}")),
        };
        // SAFETY: our caller has promised that each pointer is what its kind and flags say.
        let vars = unsafe { Descriptors::new(vars) };
        let describe = || Arc::new(describe_variables(self.statement.location(), &vars, name));
        let operation = self.host.is_observed().then(describe);
        // SAFETY: our caller keeps the memory that the descriptors name valid until the offload is
        // over, and has promised that the entry is sound to run on it.
        Ok(unsafe { self.host.offload(operation.as_ref(), self.lease, &offload, &vars) }?)
    }
}

/// When a queued offload ends, reports any failure, and tells OpenMP that `task` is complete.
#[inline]
fn report_completion(statement: Statement, task: Option<HostAddr>, started: &Started) {
    let Some(signal) = &started.signal else { return };
    signal.on_completion(move |outcome| {
        match outcome.clone().map_err(Problem::from) {
            // The program is exiting, and has left the offload behind.
            Err(problem) if problem.is_stopped_by_host() => return,
            Err(problem) => statement.fail(&problem, None),
            Ok(_) => {}
        }
        let callback = *TASK_CALLBACK.lock();
        if let Some((task, callback)) = task.zip(callback) {
            // SAFETY: the OpenMP runtime registered the callback to be called with the pointer that
            // it passed for this task, once the task's offload is over.
            unsafe { callback(task.as_ptr()) };
        }
    });
}

/// Whether this thread is in an OpenMP team, which shares its first thread's locals.
fn is_in_parallel() -> bool {
    static ROUTINE: OnceLock<extern "C" fn() -> c_int> = OnceLock::new();
    // A program without the routine has no teams yet, but it may load an OpenMP runtime later.
    // SAFETY: OpenMP gives the routine this type, and its runtimes are never unloaded.
    let find = || Symbol::global(c"omp_in_parallel").map(|it| unsafe { it.function() });
    let routine = ROUTINE.get().or_else(|| find().map(|found| ROUTINE.get_or_init(|| found)));
    routine.is_some_and(|routine| routine() != 0)
}
