//! Handing operations, and the host's own accesses, to the detector of missing waits.

use std::ops::Range;
use std::sync::Arc;

use offsim_domain::check::shadow::Mode;
use offsim_domain::check::{Act, Remark};
use offsim_domain::operation::Operation;
use offsim_domain::order::{Clock, Ranges};
use offsim_domain::source::{Directive, Verb};
use offsim_domain::{Address, DeviceAddr};
use offsim_linux::stack::Stack;
use offsim_linux::thread::current_handle;
use offsim_ports::hooks::Loan;
use offsim_ports::observer::Origin;

use crate::checker::Checker;
use crate::detectors::waits::{self, Author, Copy, Running, Use};
use crate::draft::Draft;
use crate::model::Buffer;
use crate::order::strands::{self, Asynchrony, Issue, Presence};
use crate::state::{Queued, State};

/// Tells one operation from all others that are under way.
fn key_of(operation: &Arc<Operation>) -> usize {
    Arc::as_ptr(operation).addr()
}

/// The place in the order of what the calling task does next, and all that comes before it.
fn issue() -> Option<(Issue, Clock)> {
    strands::with_current(|strand| {
        let own =
            || Issue { stamp: strands::next_stamp(), issuer: strand.task.id(), asynchrony: None };
        (strand.issue.clone().unwrap_or_else(own), strand.task.clock.clone())
    })
}

/// Takes in that what the calling task has done under `stamp` is over.
fn conclude(stamp: u64) {
    strands::with_current(|strand| strand.task.clock.insert(stamp..stamp + 1));
}

impl Checker {
    /// The operation of a step, unless nothing can conflict with it. Its place in the order is taken at
    /// its first step, because an offload may wait for others before that.
    pub(crate) fn running(&self, origin: Origin<'_>) -> Option<Running> {
        if !strands::is_concurrent() && !waits::has_history() {
            return None;
        }
        let key = origin.operation.map(key_of);
        if let Some(known) = self.with_state(|state| Some(state.running.get(&key?)?.0.clone()))? {
            return Some(known);
        }
        let of_routine = || Arc::new(Operation::new(Directive::ROUTINE, Vec::new()));
        let operation = origin.operation.map_or_else(of_routine, Arc::clone);
        let (issue, clock) = issue()?;
        let running = self.start_running(operation, issue, clock);
        match key {
            Some(key) => _ = self.with_state(|it| it.running.insert(key, (running.clone(), None))),
            None => conclude(running.stamp()),
        }
        Some(running)
    }

    fn start_running(&self, operation: Arc<Operation>, issue: Issue, clock: Clock) -> Running {
        if issue.asynchrony.is_some() && self.hooks().is_none() {
            self.remark(Remark::OnlyCopiesOrdered);
        }
        if clock.is_widened() {
            self.remark(Remark::TooMuchUnordered);
        }
        let stack = (operation.directive.verb == Verb::Routine).then(Stack::of_caller).flatten();
        Running {
            author: Author::new(issue, Some(operation.directive.clone()), stack),
            operation,
            clock,
        }
    }

    /// Takes in that `operation` goes on a stream, after all that `stream` knows.
    pub(crate) fn queue(&self, operation: &Arc<Operation>, stream: &mut Clock) {
        let Some((issue, clock)) = issue() else { return };
        stream.join(&clock);
        let issue = Issue { asynchrony: Some(Asynchrony::Stream), ..issue };
        let running = self.start_running(Arc::clone(operation), issue, stream.clone());
        stream.insert(running.stamp()..running.stamp() + 1);
        let queued = Queued { issuer: current_handle(), _presence: Presence::of_deferred_work() };
        self.with_state(|state| state.running.insert(key_of(operation), (running, Some(queued))));
    }

    /// Takes in that the calling thread has done its part of `operation`.
    pub(crate) fn stop_running(&self, operation: &Arc<Operation>) {
        let key = key_of(operation);
        let ended = self.with_state(|state| {
            let (_, queued) = state.running.get(&key)?;
            queued.as_ref().is_none_or(|it| it.issuer != current_handle()).then_some(())?;
            state.running.remove(&key)
        });
        if let Some((running, _)) = ended.flatten().filter(|(it, _)| !it.is_asynchronous()) {
            conclude(running.stamp());
            self.retire();
        }
    }

    /// Drops the uses that the calling task has waited for, if all later work comes after that.
    pub(crate) fn retire(&self) {
        if waits::has_history() && !strands::is_concurrent() {
            let clock = strands::clock();
            self.with_state(|state| {
                state.history.retire(&clock);
                state.lift_guards();
            });
        }
    }

    /// Runs `detect` on the history, and logs its finding.
    pub(crate) fn detect_wait(&self, detect: impl FnOnce(&mut State) -> Option<Draft>) {
        let mut has_overflowed = false;
        self.detect(|state| {
            let draft = detect(state);
            has_overflowed = std::mem::take(&mut state.history.has_overflowed);
            draft
        });
        if has_overflowed {
            self.remark(Remark::TooMuchUnordered);
        }
    }

    /// Takes in a copy that is about to be made.
    pub(crate) fn order_copy(&self, running: &Running, device: u32, copy: Copy<'_>) {
        self.detect_wait(|state| {
            let buffer = state.buffer_at(device, copy.device.start())?;
            let (draft, guarded) = running.copy(&mut state.history, copy, &buffer);
            state.coherence.iter_mut().for_each(|coherence| coherence.guard(&guarded));
            draft
        });
    }

    /// Takes in that MPI may use some memory from now on.
    pub fn lend(&self, loan: &Loan<'_>) {
        let Some((issue, clock)) = issue() else { return };
        let stack = Stack::of_call(loan.caller);
        self.detect_wait(|state| {
            let stamp = *state.loans.entry(loan.key).or_insert(issue.stamp);
            let issue = Issue { stamp, asynchrony: Some(Asynchrony::Request), ..issue };
            let author = Author::new(issue, None, Some(stack));
            let start = DeviceAddr::new(loan.bytes.runs().first()?.start);
            let buffer = state.devices.values().find_map(|device| device.buffers.holding(start));
            state.history.add(Use::by_mpi(&author, loan.mode, loan.bytes.clone(), buffer), &clock);
            None
        });
    }

    /// Takes in that MPI is about to use the device's `bytes` of `buffer`, and says whether that is a finding.
    pub(crate) fn order_mpi_use(
        &self,
        buffer: &Arc<Buffer>,
        bytes: &Ranges,
        mode: Mode,
        stack: &Stack,
    ) -> bool {
        let Some((issue, clock)) = waits::has_history().then(issue).flatten() else { return false };
        conclude(issue.stamp);
        let new =
            Use::by_mpi(&Author::new(issue, None, Some(*stack)), mode, bytes.clone(), Some(buffer));
        let draft = self.with_state(|state| state.history.check(&[new], &clock)).flatten();
        draft.map(|draft| self.report(draft)).is_some()
    }

    /// Takes in that the calling task knows MPI to be done with the loans that have `key`.
    pub(crate) fn take_back(&self, key: u64) {
        if let Some(stamp) = self.with_state(|state| state.loans.remove(&key)).flatten() {
            conclude(stamp);
            self.retire();
        }
    }

    /// Takes in that the host's code which returns to `caller` is about to use `bytes`. The result says
    /// whether that is a finding.
    pub(crate) fn order_host_use(&self, bytes: &Range<u64>, act: Act, caller: u64) -> bool {
        // Another task's later operation may conflict with a store, although nothing has the bytes yet.
        let is_kept = act == Act::HostWrite && strands::sees_threads() && strands::is_concurrent();
        let is_known = || self.with_state(|state| state.history.has_any(bytes)) == Some(true);
        if caller == 0 || !(is_kept || (waits::has_history() && is_known())) {
            return false;
        }
        let current = strands::with_current(|it| {
            (!it.is_waiting).then(|| (it.task.id(), it.task.clock.clone()))
        });
        let Some((issuer, clock)) = current.flatten() else { return false };
        let stamp = if is_kept { strands::next_stamp() } else { u64::MAX };
        let new_use = |stack| {
            let issue = Issue { stamp, issuer: issuer.clone(), asynchrony: None };
            Use::by_host(&Author::new(issue, None, stack), act, bytes.clone().into())
        };
        // Most such accesses are ordered, and unwinding the stack takes longer than all the rest.
        let clashes = self.with_state(|state| {
            if state.history.note_ordered_access(bytes, &clock) {
                state.lift_guards();
            }
            state.history.clash(&[new_use(None)], &clock).is_some()
        });
        if !is_kept && clashes != Some(true) {
            return false;
        }
        let new = new_use(Some(Stack::of_call(caller)));
        self.detect_wait(|state| {
            let draft = state.history.check(std::slice::from_ref(&new), &clock);
            is_kept.then(|| state.history.add(new, &clock));
            draft.inspect(|_| state.lift_guards())
        });
        is_kept.then(|| conclude(stamp));
        clashes == Some(true)
    }
}
