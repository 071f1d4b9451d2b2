//! A device that is acquired, and the offload that it is acquired for.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use offsim_domain::HostAddr;
use offsim_domain::intel::{Body, Rules};
use offsim_liboffload_shared::backend::Backend;
use offsim_liboffload_shared::descriptors::{Descriptors, Flags, VarDesc};
use offsim_liboffload_shared::libc_support::{array, function, text};
use offsim_runtime_host::Error;
use offsim_runtime_host::intel::describe_variables;
use offsim_runtime_host::intel::{Clauses, Host, Lease, Started, StreamId};
use offsim_runtime_sink::stdio;
use parking_lot::Mutex;

use crate::problem::Problem;
use crate::runtime::Runtime;
use crate::statement::Statement;

/// In place of the number of signals, it asks to wait for the stream.
const WAIT_FOR_STREAM: c_int = -1;
const FORTRAN_TRACEBACK: u32 = 1;
const OMP_ASYNC: u32 = 2;

pub(crate) type TaskCallback = unsafe extern "C" fn(*const c_void);
pub(crate) static TASK_CALLBACK: Mutex<Option<TaskCallback>> = Mutex::new(None);

/// `OFFLOAD`: a device that is acquired for one offload.
pub(crate) struct Handle {
    host: &'static Host<Backend>,
    lease: Lease,
    statement: Statement,
    rules: Rules,
    /// The statement names no device, so a wait for all streams is for those of all devices.
    is_for_any_device: bool,
}

/// The parameters that all forms of the offload call come down to.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) entry: *const c_char,
    pub(crate) is_empty: bool,
    pub(crate) vars: (*const VarDesc, c_int),
    pub(crate) names: *const [*const c_char; 2],
    pub(crate) waits: (*const *const c_void, c_int),
    pub(crate) signal: *const *const c_void,
    pub(crate) frame: (*const c_void, c_int),
    pub(crate) flags: u32,
    pub(crate) stream: *const i64,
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
    /// # Safety
    /// Each pointer in `request` is null or is what the ABI says, and the descriptors are true.
    #[inline]
    pub(crate) unsafe fn run(self, request: &Request) -> bool {
        let (mut statement, device) = (self.statement, self.lease.device());
        statement.has_traceback = request.flags & FORTRAN_TRACEBACK != 0;
        statement.succeed(device, None);
        // SAFETY: the conditions are the caller's.
        unsafe {
            let started = match self.wait(request) {
                Ok(Ok(())) => self.offload(request),
                // The offload that failed has said so itself.
                Ok(Err(earlier)) => {
                    statement.set_result(Problem::from(earlier).code());
                    return false;
                }
                Err(problem) => Err(problem),
            };
            match started {
                Ok(started) => {
                    statement.succeed(device, Some(started.traffic));
                    follow(statement, request, &started);
                    true
                }
                Err(problem) => {
                    statement.fail(&problem, problem.variable().and_then(|at| request.name(at)));
                    false
                }
            }
        }
    }

    /// The outer failure is this statement's, and the inner one that of an offload that it waits for.
    #[inline]
    unsafe fn wait(&self, request: &Request) -> Result<Result<(), Error>, Problem> {
        let (host, device, (tags, count)) = (self.host, self.lease.device(), request.waits);
        // SAFETY: the conditions are the caller's.
        let (stream, tags) = unsafe { (request.stream(), array(tags, count)) };
        match (count, stream) {
            (WAIT_FOR_STREAM, Some(stream)) => {
                host.streams().device_of(stream)?;
                Ok(host.streams().wait(stream))
            }
            (WAIT_FOR_STREAM, None) => {
                Ok(host.streams().wait_for_all((!self.is_for_any_device).then_some(device)))
            }
            _ => {
                let tags = tags.ok_or(Problem::Argument(
                    "the list of signals is null, or its length is negative",
                ))?;
                tags.iter().try_fold(Ok(()), |outcome, &tag| {
                    let waited = host.signal(device, HostAddr::of(tag))?.wait();
                    Ok(outcome.and(waited.map(drop)))
                })
            }
        }
    }

    #[inline]
    unsafe fn offload(self, request: &Request) -> Result<Started, Problem> {
        // SAFETY: the conditions are the caller's.
        unsafe {
            let vars = array(request.vars.0, request.vars.1).ok_or(Problem::Argument(
                "the list of variables is null, or its length is negative",
            ))?;
            let mut offload = Clauses::new(match text(request.entry) {
                entry if request.is_empty => Body::Transfer(entry),
                entry => Body::Kernel(entry.ok_or(Problem::Argument("the entry's name is null"))?),
            });
            offload.rules = self.rules;
            offload.frame = (HostAddr::of(request.frame.0), request.frame.1);
            offload.may_share_frame =
                vars.first().is_some_and(|var| var.flags.contains(Flags::IS_STACK_BUF))
                    && is_in_parallel();
            offload.is_detached = request.flags & OMP_ASYNC != 0;
            offload.signal = request
                .signal
                .as_ref()
                .filter(|_| !offload.is_detached)
                .map(|&tag| HostAddr::of(tag));
            offload.stream = request.stream().filter(|_| request.waits.1 != WAIT_FOR_STREAM);
            stdio::flush_pending();
            let name = |at| {
                Some(request.name(at).map_or_else(
                    || format!("variable {at}"),
                    |it| String::from_utf8_lossy(it).into(),
                ))
            };
            let vars = Descriptors::new(vars);
            let operation = self.host.is_observed().then(|| {
                std::sync::Arc::new(describe_variables(self.statement.location(), &vars, name))
            });
            Ok(self.host.offload(operation.as_ref(), self.lease, &offload, &vars)?)
        }
    }
}

impl Request {
    /// # Safety
    /// The list of names is null, or has one for each variable.
    unsafe fn name(&self, position: usize) -> Option<&[u8]> {
        // SAFETY: the conditions are the caller's.
        unsafe { text(array(self.names, self.vars.1)?.get(position)?[0]) }
    }

    /// # Safety
    /// The pointer to the stream's handle is null or valid.
    #[inline]
    unsafe fn stream(&self) -> Option<StreamId> {
        // SAFETY: the conditions are the caller's.
        unsafe { self.stream.as_ref() }.filter(|&&handle| handle != 0).copied().map(StreamId)
    }
}

/// Has the end of a queued offload reported.
#[inline]
fn follow(statement: Statement, request: &Request, started: &Started) {
    let Some(signal) = &started.signal else { return };
    // A task's own pointer stands in the place of the signal.
    let task = (request.flags & OMP_ASYNC != 0).then(|| HostAddr::of(request.signal));
    signal.on_completion(move |outcome| {
        match outcome.clone().map_err(Problem::from) {
            // The program is exiting, and has left the offload behind.
            Err(problem) if problem.is_our_stop() => return,
            Err(problem) => statement.fail(&problem, None),
            Ok(_) => {}
        }
        let callback = *TASK_CALLBACK.lock();
        if let Some((task, callback)) = task.zip(callback) {
            // SAFETY: the OpenMP runtime has registered it for just this.
            unsafe { callback(task.as_ptr()) };
        }
    });
}

/// Whether this thread is in an OpenMP team, which shares its first thread's locals.
fn is_in_parallel() -> bool {
    static ROUTINE: OnceLock<extern "C" fn() -> c_int> = OnceLock::new();
    // SAFETY: this is the routine's type. A program without it has no teams, so far.
    let find = || unsafe { function(libc::RTLD_DEFAULT, c"omp_in_parallel") };
    let routine = ROUTINE.get().or_else(|| find().map(|found| ROUTINE.get_or_init(|| found)));
    routine.is_some_and(|routine| routine() != 0)
}
