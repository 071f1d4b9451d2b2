//! The parameters of an offload call, read from their C form.

use std::ffi::{c_char, c_int, c_void};

use offsim_domain::HostAddr;
use offsim_liboffload_shared::descriptors::VarDesc;
use offsim_liboffload_shared::libc_support::{array, text};
use offsim_runtime_host::intel::StreamId;

/// In place of the number of signals, this asks to wait for the stream.
const WAIT_FOR_STREAM: c_int = -1;
const FORTRAN_TRACEBACK: u32 = 1;
const OMP_ASYNC: u32 = 2;

/// The parameters that every form of the offload call is translated into.
#[derive(Clone, Copy)]
pub(crate) struct RawRequest {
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

/// The same parameters, with references in place of pointers.
pub(crate) struct Request<'a> {
    pub(crate) entry: Option<&'a [u8]>,
    /// Whether the statement only transfers data.
    pub(crate) is_empty: bool,
    /// The variables, unless their list is malformed.
    pub(crate) vars: Option<&'a [VarDesc]>,
    /// Each name is null, or a C string that lives for `'a`.
    names: &'a [[*const c_char; 2]],
    pub(crate) waits: Waits<'a>,
    /// The tag by which the program will wait for this offload.
    pub(crate) signal: Option<HostAddr>,
    /// The OpenMP task that this offload completes.
    pub(crate) task: Option<HostAddr>,
    pub(crate) frame: (HostAddr, c_int),
    pub(crate) has_traceback: bool,
    pub(crate) stream: Option<StreamId>,
}

/// What an offload waits for before it starts.
#[derive(Clone, Copy)]
pub(crate) enum Waits<'a> {
    /// The offloads that had these tags.
    Signals(&'a [*const c_void]),
    /// The request's stream, or every stream if it names none.
    Stream,
    /// The list of tags is null, or its length is negative.
    Malformed,
}

impl RawRequest {
    /// # Safety
    /// Each pointer must be null, or valid for `'a`: `entry` as a C string, `vars` and `waits` as
    /// lists of their lengths, `names` as a pair of null or valid C strings for each variable, and
    /// `stream` as a handle. So must `signal`, as a tag, unless the flags have `OMP_ASYNC`.
    #[inline]
    pub(crate) unsafe fn read<'a>(self) -> Request<'a> {
        let Self { entry, is_empty, vars, names, waits, signal, frame, flags, stream } = self;
        // For an OpenMP task, the parameter holds the task itself instead of a pointer to a tag.
        let task = (flags & OMP_ASYNC != 0).then(|| HostAddr::of(signal));
        let signal = if task.is_some() { std::ptr::null() } else { signal };
        // SAFETY: each of these calls accepts null, and our caller has promised that any other
        // pointer is valid for `'a` as the type and the length that it is read with here.
        let (entry, vars, names, tags, signal, stream) = unsafe {
            (
                text(entry),
                array(vars.0, vars.1),
                array(names, vars.1),
                array(waits.0, waits.1),
                signal.as_ref(),
                stream.as_ref(),
            )
        };
        Request {
            entry,
            is_empty,
            vars,
            names: names.unwrap_or_default(),
            waits: match waits.1 {
                WAIT_FOR_STREAM => Waits::Stream,
                _ => tags.map_or(Waits::Malformed, Waits::Signals),
            },
            signal: signal.map(|&tag| HostAddr::of(tag)),
            task,
            frame: (HostAddr::of(frame.0), frame.1),
            has_traceback: flags & FORTRAN_TRACEBACK != 0,
            stream: stream.copied().filter(|&handle| handle != 0).map(StreamId),
        }
    }
}

impl<'a> Request<'a> {
    /// The name of the variable at `position`, if the compiler has passed one.
    pub(crate) fn name(&self, position: usize) -> Option<&'a [u8]> {
        // SAFETY: only `RawRequest::read` makes a request, and its caller has promised that each
        // name is null or a C string that lives for `'a`.
        unsafe { text(self.names.get(position)?[0]) }
    }
}
