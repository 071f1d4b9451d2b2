//! The host's end of one channel: which calls are pending, and where their outputs go.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use offsim_domain::{HostAddr, Span};
use offsim_linux::sync::Mutex;
use offsim_ports::{CoiError, MAX_MESSAGE};

use crate::shared::{Channel, Corrupted, DEPTH, Dependency, MAX_DEPENDENCIES, SpinBudget};

/// A call is *retired* once its output is in the caller's memory and its slot is free. Whichever
/// thread first sees it answered does that.
#[derive(Debug)]
pub(super) struct Queue {
    state: Mutex<State>,
    /// The number of the last retired call. It changes only under the lock.
    retired: AtomicU64,
    pub(super) budget: SpinBudget,
}

#[derive(Debug)]
struct State {
    /// The number of the last call.
    submitted: u64,
    /// Where the output of the call in each slot goes.
    outputs: [Span<HostAddr>; DEPTH],
    /// The device is dead. Its waiters may have left, so no output may be written any more.
    is_closed: bool,
}

/// A call that fits a slot.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call<'a> {
    function: u16,
    input: &'a [u8],
    output: Span<HostAddr>,
    after: &'a [Dependency],
}

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn new(
        function: u16,
        input: &'a [u8],
        output: Span<HostAddr>,
        after: &'a [Dependency],
    ) -> Result<Self, CoiError> {
        if input.len().max(output.len().as_usize()) > MAX_MESSAGE {
            return Err(CoiError::Limit { what: "bytes in a message", limit: MAX_MESSAGE });
        }
        if after.len() > MAX_DEPENDENCIES {
            return Err(CoiError::Limit { what: "pending dependencies", limit: MAX_DEPENDENCIES });
        }
        Ok(Self { function, input, output, after })
    }
}

/// Why a call was not queued.
#[derive(Clone, Copy, Debug)]
pub(super) enum Refusal {
    /// No slot is free until the call with this number is retired.
    FullUntil(u64),
    Closed,
}

impl Queue {
    pub(super) fn new() -> Self {
        let outputs = [Span::empty(HostAddr::default()); DEPTH];
        Self {
            state: Mutex::new(State { submitted: 0, outputs, is_closed: false }),
            retired: AtomicU64::new(0),
            budget: SpinBudget::with_sleep_limit(),
        }
    }

    /// Publishes a call, and returns its number.
    ///
    /// # Safety
    /// The call's output stays writable until it is retired or the queue is closed.
    #[inline]
    pub(super) unsafe fn submit(&self, channel: &Channel, call: Call<'_>) -> Result<u64, Refusal> {
        let mut state = self.state.lock();
        let (number, retired) = (state.submitted + 1, self.retired.load(Acquire));
        if state.is_closed {
            return Err(Refusal::Closed);
        }
        if number - retired > DEPTH as u64 {
            return Err(Refusal::FullUntil(retired + 1));
        }
        state.submitted = number;
        state.outputs[number as usize % DEPTH] = call.output;
        let capacity = call.output.len().as_usize();
        // SAFETY: the slot's last call is retired, the lock keeps other submitters out, and
        // `Call::new` has checked the lengths.
        unsafe { channel.request(number, call.function, call.input, capacity, call.after) };
        Ok(number)
    }

    #[inline]
    pub(super) fn is_retired(&self, number: u64) -> bool {
        // RETIRED: pairs with the store in `retire_answered`.
        self.retired.load(Acquire) >= number
    }

    /// Retires the calls that the device has answered.
    #[inline]
    pub(super) fn retire(&self, channel: &Channel) -> Result<(), Corrupted> {
        self.retire_answered(&self.state.lock(), channel).map(drop)
    }

    /// Checks that the requests of all pending calls are intact, and returns the first of them,
    /// which the device should be working on.
    pub(super) fn verify(&self, channel: &Channel) -> Result<Option<u64>, Corrupted> {
        let state = self.state.lock();
        let Some(first) = self.retire_answered(&state, channel)? else { return Ok(None) };
        let is_intact = (first..=state.submitted).all(|number| channel.is_requested(number));
        if is_intact { Ok(Some(first)) } else { Err(Corrupted) }
    }

    /// Retires the answered calls, and returns the first that is still pending.
    #[inline]
    fn retire_answered(&self, state: &State, channel: &Channel) -> Result<Option<u64>, Corrupted> {
        for number in self.retired.load(Acquire) + 1..=state.submitted {
            if state.is_closed || !channel.check_reply(number)? {
                return Ok(Some(number));
            }
            let output = state.outputs[number as usize % DEPTH];
            // SAFETY: the call is not retired and the queue is not closed, so `submit`'s caller
            // still keeps the output writable. `Call::new` has checked its length.
            unsafe {
                channel.take_output(number, output.start().as_ptr(), output.len().as_usize());
            };
            // RETIRED: publishes the output.
            self.retired.store(number, Release);
        }
        Ok(None)
    }

    /// The last call, if it is still pending.
    pub(super) fn last_pending(&self, channel: &Channel) -> Option<u64> {
        let state = self.state.lock();
        (self.retire_answered(&state, channel) != Ok(None)).then_some(state.submitted)
    }

    /// Retires what the dead device had answered, and returns the call that it was working on.
    pub(super) fn close(&self, channel: &Channel) -> Option<u64> {
        let mut state = self.state.lock();
        let running = self.retire_answered(&state, channel);
        let running = running.unwrap_or_else(|Corrupted| Some(self.retired.load(Acquire) + 1));
        state.is_closed = true;
        running
    }
}
