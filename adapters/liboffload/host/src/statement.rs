//! One offload statement of the program: its place, and what it wants done about a failure.

use std::ffi::{c_char, c_int};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use offsim_check::Checker;
use offsim_domain::source::Location;
use offsim_liboffload_shared::libc_support::{say, text};
use offsim_runtime_host::Traffic;

use crate::exports::debugger;
use crate::problem::{Code, Problem};
use crate::runtime::Runtime;

/// `_Offload_status`.
#[repr(C)]
pub(crate) struct Status {
    result: Code,
    device_number: c_int,
    data_sent: u64,
    data_received: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Statement {
    status: Option<NonNull<Status>>,
    pub(crate) is_optional: bool,
    /// Whether a failure is shown to the Fortran runtime first.
    pub(crate) has_traceback: bool,
    file: *const c_char,
    line: u64,
}

// SAFETY: by the contract of `Statement::new`, both pointers stay valid and the program leaves the
// status block alone until the offload is over, so the thread that completes it may use them.
unsafe impl Send for Statement {}

impl Statement {
    /// A statement whose offload has no device yet.
    ///
    /// # Safety
    /// `status` must be null or writable, and `file` null or a C string, until the offload is over.
    /// Nothing else may use the status block meanwhile.
    #[inline]
    pub(crate) unsafe fn new(
        is_optional: bool,
        status: *mut Status,
        file: *const c_char,
        line: u64,
    ) -> Self {
        let statement =
            Self { status: NonNull::new(status), is_optional, has_traceback: false, file, line };
        statement.set(Status {
            result: Code::Unavailable,
            device_number: -1,
            data_sent: 0,
            data_received: 0,
        });
        statement
    }

    #[inline]
    fn set(self, status: Status) {
        if let Some(block) = self.status {
            // SAFETY: by the contract of `Statement::new`, the block is writable and unshared until
            // the offload is over, and no statement is used after that.
            unsafe { block.write(status) };
        }
    }

    #[inline]
    pub(crate) fn set_result(self, result: Code) {
        if let Some(block) = self.status {
            // SAFETY: by the contract of `Statement::new`, the block is writable and unshared until
            // the offload is over, and no statement is used after that.
            unsafe { (*block.as_ptr()).result = result };
        }
    }

    #[inline]
    pub(crate) fn succeed(self, device: u32, traffic: Option<Traffic>) {
        let (data_sent, data_received) =
            traffic.map_or((0, 0), |it| (it.sent.get(), it.received.get()));
        self.set(Status {
            result: Code::Success,
            device_number: device.cast_signed(),
            data_sent,
            data_received,
        });
    }

    fn file(self) -> String {
        // SAFETY: by the contract of `Statement::new`, `file` is null or a C string until the
        // offload is over.
        String::from_utf8_lossy(unsafe { text(self.file) }.unwrap_or(b"an unknown file"))
            .into_owned()
    }

    pub(crate) fn location(self) -> Location {
        Location::new(self.file(), self.line.try_into().unwrap_or(u32::MAX))
    }

    /// Reports a failure, and returns only if the program may go on. `name` is that of the
    /// variable that is at fault.
    #[cold]
    pub(crate) fn fail(self, problem: &Problem, name: Option<&[u8]>) {
        let (code, must_exit) = (problem.code(), !self.is_optional && self.status.is_none());
        self.set_result(code);
        // A program that can go on without a device expects this, so it gets no warning.
        if code == Code::Unavailable && !must_exit {
            return;
        }
        let variable = match (name, problem.variable()) {
            (Some(name), _) => format!("`{}`: ", String::from_utf8_lossy(name)),
            (None, Some(position)) => format!("variable {position}: "),
            (None, None) => String::new(),
        };
        let message =
            format!("{variable}{problem}\n  in the offload at {}:{}", self.file(), self.line);
        say(if must_exit { "error" } else { "warning" }, message);
        if self.has_traceback {
            debugger::show_traceback(code);
        }
        if must_exit {
            exit();
        }
    }
}

fn exit() -> ! {
    static IS_EXITING: AtomicBool = AtomicBool::new(false);
    thread_local!(static IS_EXITING_HERE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    if IS_EXITING_HERE.replace(true) {
        // An offload has failed in an exit handler, and must not run the handlers again.
        offsim_linux::process::exit_immediately(1)
    }
    while IS_EXITING.swap(true, SeqCst) {
        std::thread::park();
    }
    Runtime::get().ok().and_then(|it| it.checker.as_deref()).map(Checker::abandon);
    Runtime::stop();
    std::process::exit(1)
}
