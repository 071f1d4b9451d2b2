//! What the host's threads share about one device: its memory, its queues, and whether it lives.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use offsim_domain::Span;
use offsim_linux::process::Owner;
use offsim_linux::thread::Cores;
use offsim_ports::{Cause, CoiError};
use zerocopy::FromBytes;

use super::arena::Arena;
use super::exit_status::ExitStatus;
use super::queue::{Call, Queue, Refusal};
use crate::shared::{
    Answer, CHANNELS, CONTROL_CHANNEL, Channel, Corrupted, Dependency, HeaderView,
    INSPECTION_CHANNEL, Request, Ticket,
};

/// The completion of a copy or a call on a simulated device.
#[derive(Clone, Debug)]
pub struct Event(pub(super) Work);

#[derive(Clone, Debug)]
pub(super) enum Work {
    /// A copy that was made at once.
    Done,
    Call(Ticket),
    /// A copy that had to wait for something, and its outcome once it is over.
    Copy(Ticket, Arc<OnceLock<Result<(), CoiError>>>),
}

#[derive(Debug)]
pub(super) struct Link {
    pub(super) header: HeaderView,
    pub(super) arena: Arena,
    owner: Owner,
    /// The cores on which large copies may be made.
    pub(super) cores: Cores,
    /// The id of the device's process, from when it is spawned until it is reaped. Otherwise 0.
    pub(super) pid: AtomicU32,
    /// The host has asked the device to end.
    pub(super) is_stopping: AtomicBool,
    /// The queue of each channel that has been used. A queue lasts as long as the link, so its
    /// events stay valid.
    queues: Box<[OnceLock<Box<Queue>>]>,
    /// Why the host is ending the device, and which call is to blame.
    kill_reason: OnceLock<(Cause, Option<Ticket>)>,
    exit_status: OnceLock<ExitStatus>,
}

impl Link {
    pub(super) fn new(header: HeaderView, arena: Arena, cores: Cores) -> Self {
        Self {
            header,
            arena,
            owner: Owner::this_process(),
            cores,
            pid: AtomicU32::new(0),
            is_stopping: AtomicBool::new(false),
            queues: (0..CHANNELS).map(|_| OnceLock::new()).collect(),
            kill_reason: OnceLock::new(),
            exit_status: OnceLock::new(),
        }
    }

    /// Whether the device can be used. In a forked child, nothing else here may be touched.
    #[inline]
    pub(super) fn check(&self) -> Result<(), CoiError> {
        self.check_owner()?;
        if self.is_dead() { Err(self.death(None)) } else { Ok(()) }
    }

    /// Refuses a forked child, which has neither the device's mappings nor its threads.
    #[inline]
    pub(super) fn check_owner(&self) -> Result<(), CoiError> {
        if self.owner.is_this_process() { Ok(()) } else { Err(CoiError::Forked) }
    }

    #[inline]
    pub(super) fn is_dead(&self) -> bool {
        self.exit_status.get().is_some()
    }

    /// The host's and the shared end of a channel.
    #[inline]
    fn ends(&self, index: u16) -> (&Queue, &Channel) {
        let index = usize::from(index);
        (self.queues[index].get_or_init(|| Box::new(Queue::new())), &self.header.channels[index])
    }

    fn open_channels(&self) -> impl Iterator<Item = u16> {
        (0..).zip(&self.queues).filter_map(|(index, queue)| queue.get().map(|_| index))
    }

    /// The id of the device's process, unless it has ended.
    pub(super) fn living_pid(&self) -> Option<u32> {
        // The device can answer before its monitor has run again to record it.
        while self.pid.load(SeqCst) == 0 && !self.is_dead() {
            std::thread::yield_now();
        }
        Some(self.pid.load(SeqCst)).filter(|&pid| pid != 0)
    }
}

/// Calls and events.
impl Link {
    /// Queues a call, after waiting for a free slot if need be.
    ///
    /// # Safety
    /// The call's output stays writable, and is not otherwise used, until a wait or a poll has
    /// given the call's outcome.
    #[inline]
    pub(super) unsafe fn submit(&self, index: u16, call: Call<'_>) -> Result<Ticket, CoiError> {
        self.check()?;
        let (queue, channel) = self.ends(index);
        loop {
            // SAFETY: a call has an outcome only once it is retired or its queue is closed, and the
            // caller keeps the output writable until then.
            match unsafe { queue.submit(channel, call) } {
                Ok(number) => return Ok(Ticket { channel: index, number }),
                Err(Refusal::FullUntil(number)) => {
                    self.wait_for(Ticket { channel: index, number })?;
                }
                Err(Refusal::Closed) => return Err(self.death(None)),
            }
        }
    }

    /// Sends a request to a device in another process, and waits. The bytes that come back go into
    /// `payload`. The outer error means that the device is unusable, and the inner one is its
    /// reason to refuse.
    pub(super) fn ask(
        &self,
        request: Request<'_>,
        payload: &mut [u8],
    ) -> Result<Result<u64, String>, CoiError> {
        let is_inspection = request.operation.is_about_memory() && self.arena.is_guarded();
        let channel = if is_inspection { INSPECTION_CHANNEL } else { CONTROL_CHANNEL };
        self.ask_on(channel, request.encode(), payload)
    }

    /// Does as [`ask`](Self::ask) with a request that is encoded as a function of this channel's, and its input.
    pub(super) fn ask_on(
        &self,
        channel: u16,
        (function, input): (u16, Vec<u8>),
        payload: &mut [u8],
    ) -> Result<Result<u64, String>, CoiError> {
        let mut output = vec![0u8; size_of::<Answer>() + payload.len()];
        let call = Call::new(function, &input, Span::of_mut(&mut *output), &[])?;
        // SAFETY: `output` is left alone until the wait has given the call's outcome.
        self.wait_for(unsafe { self.submit(channel, call) }?)?;
        let (answer, bytes) = Answer::read_from_prefix(&output).expect("the output has an answer");
        payload.copy_from_slice(bytes);
        Ok(answer.into())
    }

    #[inline]
    pub(super) fn wait_for(&self, call: Ticket) -> Result<(), CoiError> {
        let (queue, channel) = self.ends(call.channel);
        loop {
            channel.progress_doorbell.wait(&queue.budget, self.end_of(call));
            if let Some(outcome) = self.outcome_of(call) {
                return outcome;
            }
        }
    }

    /// The condition that ends a wait for `call`.
    #[inline]
    fn end_of(&self, call: Ticket) -> impl Fn() -> bool {
        let (queue, channel) = self.ends(call.channel);
        move || channel.is_answered(call.number) || queue.is_retired(call.number) || self.is_dead()
    }

    #[inline]
    fn outcome_of(&self, call: Ticket) -> Option<Result<(), CoiError>> {
        let (queue, channel) = self.ends(call.channel);
        let is_dead = self.is_dead();
        if queue.retire(channel).is_err() {
            self.kill(Cause::Garbled, None);
        }
        if queue.is_retired(call.number) {
            Some(Ok(()))
        } else {
            is_dead.then(|| Err(self.death(Some(call))))
        }
    }

    #[inline]
    pub(super) fn wait(&self, event: &Event) -> Result<(), CoiError> {
        match &event.0 {
            Work::Done => Ok(()),
            Work::Call(call) => self.check_owner().and_then(|()| self.wait_for(*call)),
            Work::Copy(_, outcome) => self.check_owner().and_then(|()| outcome.wait().clone()),
        }
    }

    #[inline]
    pub(super) fn wait_briefly(
        &self,
        event: &Event,
        limit: Duration,
    ) -> Option<Result<(), CoiError>> {
        if let Work::Call(call) = event.0 {
            let (queue, channel) = self.ends(call.channel);
            channel.progress_doorbell.wait_briefly(&queue.budget, limit, self.end_of(call));
        }
        self.poll(event)
    }

    pub(super) fn poll(&self, event: &Event) -> Option<Result<(), CoiError>> {
        match &event.0 {
            Work::Done => Some(Ok(())),
            _ if !self.owner.is_this_process() => Some(Err(CoiError::Forked)),
            Work::Call(call) => self.outcome_of(*call),
            Work::Copy(_, outcome) => outcome.get().cloned(),
        }
    }

    /// What the device must wait for before it may take `event` as fired.
    pub(super) fn dependency(&self, event: &Event) -> Option<Dependency> {
        match event.0 {
            _ if self.poll(event).is_some() => None,
            Work::Done => None,
            Work::Call(call) => Some(Dependency::Call(call)),
            Work::Copy(copy, _) => Some(Dependency::Copy(copy)),
        }
    }

    /// The last call on a channel, if it is still pending.
    pub(super) fn last_pending(&self, index: u16) -> Option<Ticket> {
        let (queue, channel) = self.ends(index);
        queue.last_pending(channel).map(|number| Ticket { channel: index, number })
    }

    /// The call that each busy channel is running. A kernel may have overwritten a call's slot, or
    /// the record that its thread is asleep. So that nobody then waits for ever, this kills a
    /// device with a corrupted slot, and wakes each busy channel's thread.
    pub(super) fn verify_running_calls(&self) -> impl Iterator<Item = Ticket> {
        self.open_channels().filter_map(|index| {
            let (queue, channel) = self.ends(index);
            let number = queue.verify(channel).unwrap_or_else(|Corrupted| {
                self.kill(Cause::Garbled, None);
                None
            })?;
            channel.request_doorbell.wake();
            Some(Ticket { channel: index, number })
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.open_channels().all(|index| self.last_pending(index).is_none())
    }
}

/// The device's end.
impl Link {
    /// Ends the device for this cause, and blames `call`. It does not wait. A unified device's
    /// threads cannot be killed, so they only get no more calls.
    #[cold]
    pub(super) fn kill(&self, cause: Cause, call: Option<Ticket>) {
        if self.kill_reason.set((cause, call)).is_ok() {
            match self.living_pid() {
                Some(pid) if pid == std::process::id() => self.record_end(Ok(cause)),
                Some(pid) => offsim_linux::child::kill(pid),
                None => {}
            }
        }
    }

    /// Records that the device is gone, and wakes everybody who waits for it. `reported` is what
    /// the system says of its end, or why it never started.
    pub(super) fn record_end(&self, reported: Result<Cause, CoiError>) {
        let running = self.open_channels().filter_map(|index| {
            let (queue, channel) = self.ends(index);
            queue.close(channel).map(|number| Ticket { channel: index, number })
        });
        // The checker's own requests run none of the program's code.
        let running = running.filter(|call| call.channel != INSPECTION_CHANNEL);
        let is_stopping = self.is_stopping.load(SeqCst);
        let reported = reported.map(|cause| if is_stopping { Cause::Stopped } else { cause });
        self.exit_status.get_or_init(|| match (running.collect(), self.kill_reason.get()) {
            (_, Some(&(cause, call))) => ExitStatus::killed(cause, call),
            (running, None) => ExitStatus::new(reported, &self.header.crash, running),
        });
        self.open_channels().for_each(|index| self.ends(index).1.progress_doorbell.ring());
        self.header.report.question_doorbell.ring();
    }

    /// The error of `call`, or of some other use of the device, which is dead or about to be.
    #[cold]
    pub(super) fn death(&self, call: Option<Ticket>) -> CoiError {
        self.exit_status.wait().error_for(call)
    }
}
