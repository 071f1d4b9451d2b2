//! What the host's threads share about one device: its memory, its queues, and whether it lives.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Arc, OnceLock};

use offsim_ports::{Cause, CoiError};
use rustix::process::{Pid, Signal, getpid, kill_process};
use rustix::thread::CpuSet;

use super::arena::Arena;
use super::fork::Owner;
use super::obituary::Obituary;
use super::queue::{Call, Queue, Refusal};
use crate::shared::{BoardView, Channel, Dependency, Garbled, MAX_PIPELINES, Ticket};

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
    pub(super) board: BoardView,
    pub(super) arena: Arena,
    pub(super) owner: Owner,
    /// The cores on which large copies may be made.
    pub(super) cores: CpuSet,
    /// The device's process, from when it is spawned until it is reaped. Otherwise 0.
    pub(super) pid: AtomicI32,
    /// The host has asked the device to end.
    pub(super) is_stopping: AtomicBool,
    /// By channel. A queue lasts as long as the link, so its events stay valid.
    queues: Box<[OnceLock<Box<Queue>>]>,
    /// Why the host is ending the device, and which call is to blame.
    verdict: OnceLock<(Cause, Option<Ticket>)>,
    obituary: OnceLock<Obituary>,
}

impl Link {
    pub(super) fn new(board: BoardView, arena: Arena, cores: CpuSet) -> Self {
        Self {
            board,
            arena,
            owner: Owner::this_process(),
            cores,
            pid: AtomicI32::new(0),
            is_stopping: AtomicBool::new(false),
            queues: (0..=MAX_PIPELINES).map(|_| OnceLock::new()).collect(),
            verdict: OnceLock::new(),
            obituary: OnceLock::new(),
        }
    }

    /// Whether the device can be used. In a forked child, nothing else here may be touched.
    #[inline]
    pub(super) fn check(&self) -> Result<(), CoiError> {
        self.check_owner()?;
        if self.is_dead() { Err(self.death(None)) } else { Ok(()) }
    }

    #[inline]
    pub(super) fn check_owner(&self) -> Result<(), CoiError> {
        if self.owner.is_this_process() { Ok(()) } else { Err(CoiError::Forked) }
    }

    #[inline]
    pub(super) fn is_dead(&self) -> bool {
        self.obituary.get().is_some()
    }

    #[inline]
    fn ends(&self, index: u16) -> (&Queue, &Channel) {
        let index = usize::from(index);
        (self.queues[index].get_or_init(|| Box::new(Queue::new())), &self.board.channels[index])
    }

    fn open_channels(&self) -> impl Iterator<Item = u16> {
        (0..).zip(&self.queues).filter_map(|(index, queue)| queue.get().map(|_| index))
    }

    /// The device's process, unless it has ended.
    pub(super) fn living_pid(&self) -> Option<i32> {
        // The device can answer before its monitor has run again to record it.
        while self.pid.load(SeqCst) == 0 && !self.is_dead() {
            std::thread::yield_now();
        }
        Some(self.pid.load(SeqCst)).filter(|&pid| pid != 0)
    }
}

/// Calls and events.
impl Link {
    /// Queues a call, after waiting for room if need be.
    ///
    /// # Safety
    /// As for [`Queue::submit`].
    #[inline]
    pub(super) unsafe fn submit(&self, index: u16, call: Call<'_>) -> Result<Ticket, CoiError> {
        self.check()?;
        let (queue, channel) = self.ends(index);
        loop {
            // SAFETY: the conditions are the caller's.
            match unsafe { queue.submit(channel, call) } {
                Ok(number) => return Ok(Ticket { channel: index, number }),
                Err(Refusal::FullUntil(number)) => {
                    self.wait_for(Ticket { channel: index, number })?;
                }
                Err(Refusal::Closed) => return Err(self.death(None)),
            }
        }
    }

    #[inline]
    pub(super) fn wait_for(&self, call: Ticket) -> Result<(), CoiError> {
        let (queue, channel) = self.ends(call.channel);
        loop {
            channel.progress_bell.wait(&queue.patience, || {
                channel.is_answered(call.number) || queue.is_retired(call.number) || self.is_dead()
            });
            if let Some(outcome) = self.outcome_of(call) {
                return outcome;
            }
        }
    }

    #[inline]
    fn outcome_of(&self, call: Ticket) -> Option<Result<(), CoiError>> {
        let (queue, channel) = self.ends(call.channel);
        let is_dead = self.is_dead();
        if queue.retire(channel).is_err() {
            self.condemn(Cause::Garbled, None);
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

    /// The last call on a channel, if it is still out.
    pub(super) fn last_pending(&self, index: u16) -> Option<Ticket> {
        let (queue, channel) = self.ends(index);
        queue.last_pending(channel).map(|number| Ticket { channel: index, number })
    }

    /// The call that each busy channel is on. None stays out for ever because a kernel has
    /// overwritten its slot, or the record that its thread is asleep.
    pub(super) fn audit(&self) -> impl Iterator<Item = Ticket> {
        self.open_channels().filter_map(|index| {
            let (queue, channel) = self.ends(index);
            let number = queue.audit(channel).unwrap_or_else(|Garbled| {
                self.condemn(Cause::Garbled, None);
                None
            })?;
            channel.request_bell.wake();
            Some(Ticket { channel: index, number })
        })
    }

    pub(super) fn is_idle(&self) -> bool {
        self.open_channels().all(|index| self.last_pending(index).is_none())
    }
}

/// Death.
impl Link {
    /// Ends the device for this cause, without waiting. Threads of this process cannot be killed,
    /// so those only get no more calls.
    #[cold]
    pub(super) fn condemn(&self, cause: Cause, culprit: Option<Ticket>) {
        if self.verdict.set((cause, culprit)).is_ok() {
            match self.living_pid().and_then(Pid::from_raw) {
                Some(pid) if pid == getpid() => self.bury(Ok(cause)),
                pid => _ = pid.map(|pid| kill_process(pid, Signal::KILL)),
            }
        }
    }

    /// Records that the device is gone, and wakes everybody who waits for it.
    pub(super) fn bury(&self, status: Result<Cause, CoiError>) {
        let running = self.open_channels().filter_map(|index| {
            let (queue, channel) = self.ends(index);
            queue.close(channel).map(|number| Ticket { channel: index, number })
        });
        let status =
            status.map(|cause| if self.is_stopping.load(SeqCst) { Cause::Stopped } else { cause });
        self.obituary.get_or_init(|| match (running.collect(), self.verdict.get()) {
            (_, Some(&(cause, culprit))) => Obituary::of_verdict(cause, culprit),
            (running, None) => Obituary::new(status, &self.board.last_words, running),
        });
        self.open_channels().for_each(|index| self.ends(index).1.progress_bell.ring());
    }

    /// The error of `call`, or of some other use of the device, which is dead or about to be.
    #[cold]
    pub(super) fn death(&self, call: Option<Ticket>) -> CoiError {
        self.obituary.wait().error_for(call)
    }
}
