//! What an offload says besides its variables.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::intel::{Body, Caller, Rules};
use offsim_domain::{Address, HostAddr};

use crate::error::StreamId;

/// What an offload says besides its variables. If it has a signal or a stream, or is detached, the
/// offload is queued and the host goes on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Clauses<'a> {
    /// What the sink does.
    pub(super) body: Body<'a>,
    /// The rules that say when bytes move.
    pub rules: Rules,
    /// The caller's position on its stack and the number of its function, for a stack buffer.
    pub frame: (HostAddr, i32),
    /// Whether the caller's local variables may be those of another thread's call.
    pub may_share_frame: bool,
    /// The tag under which the offload can be waited for.
    pub signal: Option<HostAddr>,
    /// The stream that the offload goes on, which must be on the same device.
    pub stream: Option<StreamId>,
    /// Whether the offload is queued even with neither a signal nor a stream.
    pub is_detached: bool,
}

impl<'a> Clauses<'a> {
    /// An offload under Intel's rules, which the host waits for.
    #[inline]
    pub fn new(body: Body<'a>) -> Self {
        Self {
            body,
            rules: Rules::Intel,
            frame: (HostAddr::default(), 0),
            may_share_frame: false,
            signal: None,
            stream: None,
            is_detached: false,
        }
    }

    #[inline]
    pub(super) fn is_queued(&self) -> bool {
        self.signal.is_some() || self.stream.is_some() || self.is_detached
    }

    /// Identifies the calling thread and its stack frame.
    #[inline]
    pub(super) fn caller(&self) -> Caller {
        static THREADS: AtomicU64 = AtomicU64::new(1);
        // The cell has no destructor, so exit handlers can use it too.
        thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
        // A thread's local storage lies beside its stack and is reused with it, so the cell's
        // address identifies the stack.
        let (stack, thread) = NUMBER.with(|number| {
            if number.get() == 0 {
                number.set(THREADS.fetch_add(1, Relaxed));
            }
            (HostAddr::of(number).get(), number.get())
        });
        let (position, routine) = self.frame;
        Caller { stack, thread, position, routine, may_be_shared: self.may_share_frame }
    }
}
