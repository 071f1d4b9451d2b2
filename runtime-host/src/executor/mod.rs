//! The one executor: every operation of every dialect is a plan that comes through here.
//!
//! A plan goes through three stages:
//!
//! 1. **Prepare.** The planner runs under the table's lock. Then the new buffers are made, and the
//!    request for the call is written.
//! 2. **Carry out.** Data is copied in, pointers are attached, the kernel runs, and data is copied
//!    out. No lock is held.
//! 3. **Conclude.** The table keeps the plan's changes or undoes them, and the buffers that nobody
//!    needs any more are released.
//!
//! [`Executor::execute`] does all three at once. A queued offload is [issued](Executor::issue) on
//! the caller's thread, and [completed](Executor::complete) on the thread of its stream. A plan can also be
//! [started](Executor::start) on one thread, and [finished](Executor::finish) on another once its kernel has ended.
//!
//! Observers do not change the order of the steps, so what they see is what happens without them.
//!
//! # A valid plan
//!
//! The `unsafe` functions here ask for a *valid plan*: the host memory that it copies, passes by
//! value or stores pointers in can be accessed in that way until the plan is concluded, and its
//! kernel is sound to run with its arguments.

mod call;
mod copies;
mod execution;
mod halves;
mod mappings;
mod process;
mod timers;

use offsim_domain::Address;
use offsim_domain::plan::{Backing, Plan, SlotBuffer, SlotUse, Transfer, Way};
use offsim_domain::table::{Planning, Stopped, Table};
use offsim_domain::{HostAddr, PlanError};
use offsim_linux::sync::{Condvar, Mutex};
use offsim_ports::CoiPort;
use offsim_ports::observer::{Edge, Interest, Phase, Record, Refusal, Step};

use self::copies::{Bindings, Copies};
pub(crate) use self::execution::Execution;
use self::mappings::Mappings;
pub(crate) use self::process::{Allocation, Process};
use crate::Error;
use crate::observers::Notifier;

/// Writes a plan. It is run again if it has met a mapping that another plan has in flight.
pub(crate) trait Planner: FnMut(&mut Planning<'_>) -> Result<(), PlanError> {}

impl<F: FnMut(&mut Planning<'_>) -> Result<(), PlanError>> Planner for F {}

/// Carries plans out on one device. Any number of threads may use it at once.
pub(crate) struct Executor<P: CoiPort> {
    pub(crate) mappings: Mutex<Mappings<P>>,
    /// Notified when a mapping is no longer in flight, that is, being filled or emptied.
    settled: Condvar,
    // The mappings' buffers belong to the process, so it is dropped last.
    pub(crate) process: Process<P>,
}

impl<P: CoiPort> Executor<P> {
    pub(crate) fn new(process: Process<P>) -> Self {
        Self { mappings: Mutex::default(), settled: Condvar::new(), process }
    }

    /// Makes a plan with `planner`, and carries it out. Afterwards `execution` has the plan and
    /// its answers. After a failure, no work is pending and the table is as it was.
    ///
    /// # Safety
    /// The planner makes a [valid plan](self#a-valid-plan).
    #[inline]
    pub(crate) unsafe fn execute(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        pipeline: &mut Option<P::Pipeline>,
        planner: impl Planner,
    ) -> Result<(), Error> {
        // SAFETY: the plan is valid from now until it is concluded below.
        unsafe {
            self.prepare(notifier, execution, true, planner)?;
            let outcome = self.carry_out(notifier, execution, pipeline);
            self.keep_or_undo(notifier, execution, outcome)
        }
    }

    /// Concludes a plan whose changes stand only if it has succeeded, and passes its outcome on.
    ///
    /// # Safety
    /// The host pointers that the plan changes are still writable.
    #[inline]
    unsafe fn keep_or_undo(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        outcome: Result<(), Error>,
    ) -> Result<(), Error> {
        if outcome.is_err() {
            // SAFETY: those pointers are writable.
            unsafe { execution.restore_host_pointers() };
        }
        self.conclude(notifier, execution, outcome.is_ok());
        announce(notifier, execution, outcome)
    }

    /// Prepares a plan that must wait its turn on a stream. Its changes to the table are final at
    /// once, so it must be [completed](Self::complete) or [cancelled](Self::cancel).
    ///
    /// # Safety
    /// The variables that the plan passes by value are readable, and the host pointers that it
    /// changes are writable.
    pub(crate) unsafe fn issue(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        planner: impl Planner,
    ) -> Result<(), Error> {
        // SAFETY: without copies, preparing touches only those variables and pointers.
        unsafe { self.prepare(notifier, execution, false, planner) }?;
        self.publish(execution, Table::commit);
        Ok(())
    }

    /// Carries out a plan that was [issued](Self::issue).
    ///
    /// # Safety
    /// The plan is a [valid plan](self#a-valid-plan).
    pub(crate) unsafe fn complete(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        pipeline: &mut Option<P::Pipeline>,
    ) -> Result<(), Error> {
        // SAFETY: the plan is valid until it is concluded below.
        let outcome = unsafe { self.carry_out(notifier, execution, pipeline) };
        self.conclude(notifier, execution, true);
        announce(notifier, execution, outcome)
    }

    /// Ends a plan that was [issued](Self::issue) but cannot run, and passes on the `cause`.
    pub(crate) fn cancel(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        cause: Error,
    ) -> Result<(), Error> {
        self.conclude(notifier, execution, true);
        announce(notifier, execution, Err(cause))
    }

    /// Makes a plan that only reads or changes the table, and concludes it. Afterwards `execution`
    /// has its answers. It is never carried out, so it cannot touch memory or run a kernel.
    pub(crate) fn consult(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        planner: impl Planner,
    ) -> Result<(), Error> {
        (execution.is_published, execution.are_new_buffers_filled) = (false, false);
        execution.timers.start(false);
        self.plan(execution, planner)?;
        // SAFETY: no new buffer is filled, so nothing is read.
        let outcome = unsafe { self.bind(notifier, execution) };
        self.conclude(notifier, execution, outcome.is_ok());
        outcome
    }

    /// Whether a plan that `planner` made now might have a call. The table stays as it is.
    pub(crate) fn might_call(&self, planner: impl Planner) -> bool {
        let (mut mappings, mut plan) = (self.mappings.lock(), Plan::default());
        let outcome = mappings.table.plan(&mut plan, planner);
        let might_call =
            outcome.map_or_else(|it| it.error == PlanError::InFlight, |()| plan.call().is_some());
        mappings.table.abandon(&mut plan, drop);
        might_call
    }

    /// The first stage. After a failure, the plan is concluded already.
    ///
    /// # Safety
    /// The variables that the plan passes by value are readable, and the host pointers that it
    /// changes are writable. If `may_copy`, the sources of its copies are readable too.
    #[inline]
    unsafe fn prepare(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        may_copy: bool,
        planner: impl Planner,
    ) -> Result<(), Error> {
        execution.is_published = false;
        execution.timers.start(notifier.wants(Interest::PLANS));
        if let Err(error) = self.plan(execution, planner) {
            return announce(notifier, execution, Err(error));
        }
        execution.timers.lap(Phase::Plan);
        // A pointer that the plan stores on the host may be among the bytes that it copies.
        execution.are_new_buffers_filled = may_copy && execution.plan.host_stores().is_empty();
        // SAFETY: the flag is set only if `may_copy`, and then the sources are readable.
        if let Err(error) = unsafe { self.bind(notifier, execution) } {
            self.conclude(notifier, execution, false);
            return announce(notifier, execution, Err(error));
        }
        if execution.timers.are_running() {
            execution.plan.ask_for_times();
        }
        // SAFETY: these touch only the plan's host pointers, and what it passes by value.
        unsafe {
            execution.store_host_pointers();
            execution.messages.marshal(&execution.plan, &execution.bindings.addresses);
        }
        execution.timers.lap(Phase::Marshal);
        Ok(())
    }

    #[inline]
    fn plan(
        &self,
        Execution { plan, bindings, .. }: &mut Execution<P>,
        mut planner: impl Planner,
    ) -> Result<(), Error> {
        let mut mappings = self.mappings.lock();
        while let Err(Stopped { error, item }) = mappings.table.plan(plan, &mut planner) {
            match error {
                PlanError::InFlight => mappings = self.settled.wait(mappings),
                PlanError::Refused(cause) => return Err(Error::Map { item, cause }),
            }
        }
        bindings.buffers.clear();
        bindings.buffers.extend(mappings.kept(plan));
        bindings.addresses.clear();
        Ok(())
    }

    /// Gives each of the plan's slots its buffer.
    ///
    /// If `are_new_buffers_filled`, a new buffer is filled as soon as it is made, so that the steps
    /// of one item come together, as OMPT tools expect. No other plan can see that buffer yet, so
    /// a later failure still leaves everything as it was.
    ///
    /// # Safety
    /// If `are_new_buffers_filled`, the sources of the plan's copies to the device are readable.
    #[inline]
    unsafe fn bind(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
    ) -> Result<(), Error> {
        let Execution { plan, bindings, pending_copies, timers, .. } = execution;
        let early = if execution.are_new_buffers_filled { plan.copies_in() } else { &[] };
        let mut early = early.iter().filter(|copy| fills_new_buffer(plan, copy)).peekable();
        Copies::batch(&self.process, notifier, plan, pending_copies, |copies| {
            for (index, &slot) in plan.slots().iter().enumerate() {
                let fill = early.peek().copied().filter(|copy| copy.slot.index() == index);
                self.bind_slot(notifier, bindings, slot, fill)?;
                timers.lap(Phase::Allocate);
                while let Some(copy) = early.next_if(|copy| copy.slot.index() <= index) {
                    // SAFETY: `early` has copies only if their sources are readable.
                    unsafe { copies.transfer(bindings, Way::ToDevice, copy) }?;
                    timers.lap(Phase::Send);
                }
            }
            Ok::<(), Error>(())
        })?;
        timers.lap(Phase::Send);
        Ok(())
    }

    /// Binds the first slot that has no address yet. `fill` is the copy that follows, if any.
    #[inline]
    fn bind_slot(
        &self,
        notifier: &Notifier<'_>,
        Bindings { buffers, addresses }: &mut Bindings<P>,
        SlotUse { buffer: source, item }: SlotUse,
        fill: Option<&Transfer>,
    ) -> Result<(), Error> {
        let (id, backing) = match source {
            SlotBuffer::Kept(id) => (Some(id), None),
            SlotBuffer::Keep(id, backing) => (Some(id), Some(backing)),
            SlotBuffer::Temporary(backing) => (None, Some(backing)),
        };
        let id = id.filter(|_| notifier.wants(Interest::STEPS));
        let entry = id.map(|id| self.mappings.lock().table.entry(id));
        let (Process { port, handle, .. }, buffer) = (&self.process, &mut buffers[addresses.len()]);
        let failure = |cause| Error::Port { item: Some(item), cause };
        match backing {
            None | Some(Backing::Nothing) => {}
            Some(Backing::Foreign(memory)) => {
                *buffer = Some(port.wrap_memory(handle, memory).map_err(failure)?);
            }
            Some(Backing::Fresh(layout)) => {
                let allocation = Allocation {
                    item: Some(item),
                    host: entry.map(|entry| entry.host.start()),
                    len: layout.size(),
                    is_filled: fill.is_some_and(|it| it.host.shape().bytes() == layout.size()),
                };
                let create = |port: &P, handle: &_| port.create_buffer(handle, layout);
                *buffer =
                    Some(self.process.allocate(notifier, allocation, create).map_err(failure)?);
            }
        }
        let address = buffer.as_ref().map(|buffer| port.buffer_address(buffer));
        addresses.push(address.unwrap_or_default());
        if let Some((entry, address)) = entry.zip(address) {
            let is_new = backing.is_some();
            notifier.step(Edge::End, || Step::Reference { item, entry, address, is_new });
        }
        Ok(())
    }

    /// The second stage.
    ///
    /// # Safety
    /// The plan is a [valid plan](self#a-valid-plan).
    unsafe fn carry_out(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
        pipeline: &mut Option<P::Pipeline>,
    ) -> Result<(), Error> {
        // SAFETY: the sources of a valid plan's copies are readable.
        unsafe { self.copy_in(notifier, execution) }?;
        if execution.plan.call().is_some() {
            let Execution { plan, bindings: Bindings { addresses, .. }, messages, timers, .. } =
                execution;
            // A workspace or a stream keeps its pipeline at one address, which therefore names it.
            let number = HostAddr::of(pipeline).get();
            timers.sink = notifier.around_step(
                || Step::Call { plan, addresses, pipeline: number },
                // SAFETY: a valid plan's kernel is sound to run, and its results are writable.
                || unsafe { messages.call(&self.process, pipeline, plan) },
            )?;
            timers.lap(Phase::Call);
        }
        // SAFETY: the destinations of a valid plan's copies are writable.
        unsafe { self.copy_out(notifier, execution) }
    }

    /// # Safety
    /// The destinations of the plan's copies to the host are writable.
    #[inline]
    unsafe fn copy_out(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
    ) -> Result<(), Error> {
        let Execution { plan, bindings, pending_copies, timers, .. } = execution;
        Copies::batch(&self.process, notifier, plan, pending_copies, |copies| {
            // SAFETY: the destination is writable, and the batch is over before this function returns.
            let copy_out = |copy| unsafe { copies.transfer(bindings, Way::ToHost, copy) };
            plan.copies_out().iter().try_for_each(copy_out)
        })?;
        timers.lap(Phase::Receive);
        Ok(())
    }

    /// Makes the copies to the device that [`Self::bind`] has left, and then attaches pointers. If a kernel follows,
    /// other threads may use the new mappings while it runs.
    ///
    /// # Safety
    /// The sources of the plan's copies to the device are readable.
    #[inline]
    unsafe fn copy_in(
        &self,
        notifier: &Notifier<'_>,
        execution: &mut Execution<P>,
    ) -> Result<(), Error> {
        execution.timers.lap(Phase::Queue);
        let Execution { plan, bindings, pointer_values, pending_copies, .. } = execution;
        let is_left =
            |copy: &&Transfer| !(execution.are_new_buffers_filled && fills_new_buffer(plan, copy));
        Copies::batch(&self.process, notifier, plan, pending_copies, |copies| {
            // SAFETY: the source is readable, and the batch is over before this function returns.
            let copy_in = |copy| unsafe { copies.transfer(bindings, Way::ToDevice, copy) };
            plan.copies_in().iter().filter(is_left).try_for_each(copy_in)
        })?;
        pointer_values.clear();
        pointer_values
            .extend(plan.pointers().iter().map(|it| it.value.resolve(&bindings.addresses)));
        // This is a batch of its own, since a pointer overwrites bytes that were copied above.
        Copies::batch(&self.process, notifier, plan, pending_copies, |copies| {
            let mut pointers = plan.pointers().iter().zip(&*pointer_values);
            pointers.try_for_each(|(pointer, value)| copies.attach(bindings, pointer, value))
        })?;
        execution.timers.lap(Phase::Send);
        if execution.plan.call().is_some() && execution.plan.has_mappings_in_flight() {
            self.publish(execution, Table::settle);
        }
        Ok(())
    }

    /// Gives the table the plan's new buffers, lets `advance` open its mappings to other plans,
    /// and wakes the threads that wait for them.
    #[inline]
    fn publish(&self, execution: &mut Execution<P>, advance: fn(&mut Table, &mut Plan)) {
        let mut mappings = self.mappings.lock();
        mappings.keep(&self.process.port, &execution.plan, &execution.bindings.buffers);
        execution.is_published = true;
        advance(&mut mappings.table, &mut execution.plan);
        drop(mappings);
        self.settled.notify_all();
    }

    /// The third stage.
    fn conclude(&self, notifier: &Notifier<'_>, execution: &mut Execution<P>, keeps_changes: bool) {
        let Execution { plan, bindings, to_release, is_published, .. } = execution;
        if plan.slots().is_empty() {
            return;
        }
        let Process { port, handle, .. } = &self.process;
        let mut mappings = self.mappings.lock();
        if !*is_published {
            mappings.keep(port, plan, &bindings.buffers);
        }
        mappings.end(plan, keeps_changes, to_release);
        drop(mappings);
        self.settled.notify_all();

        for (slot, buffer) in plan.slots().iter().zip(bindings.buffers.drain(..)) {
            match (slot.buffer, buffer) {
                (SlotBuffer::Temporary(Backing::Fresh(_)), Some(buffer)) => {
                    self.process.release(notifier, buffer);
                }
                (SlotBuffer::Temporary(_), Some(wrapped)) => port.destroy_buffer(handle, wrapped),
                _ => {}
            }
        }
        to_release.drain(..).for_each(|buffer| self.process.release(notifier, buffer));
    }
}

#[inline]
fn fills_new_buffer(plan: &Plan, copy: &Transfer) -> bool {
    matches!(
        plan.slots()[copy.slot.index()].buffer,
        SlotBuffer::Keep(_, Backing::Fresh(_)) | SlotBuffer::Temporary(Backing::Fresh(_))
    )
}

/// Tells the observers and the log of a plan that is concluded, and passes its outcome on.
#[inline]
fn announce<P: CoiPort>(
    notifier: &Notifier<'_>,
    Execution { plan, timers, .. }: &mut Execution<P>,
    outcome: Result<(), Error>,
) -> Result<(), Error> {
    let error = outcome.as_ref().err();
    if timers.are_running() {
        timers.lap(Phase::Release);
        let refusal = match error {
            Some(&Error::Map { item, cause }) => Some(Refusal { item, cause }),
            _ => None,
        };
        let error = error.map(|error| error as _);
        notifier.plan(&Record { plan, host: timers.host, sink: timers.sink, error, refusal });
    }
    if tracing::enabled!(tracing::Level::DEBUG) {
        log(notifier.device(), plan, error);
    }
    outcome
}

#[cold]
fn log(device: u32, plan: &Plan, error: Option<&Error>) {
    let (sent, received) = plan.traffic();
    tracing::debug!(
        device,
        buffers = plan.slots().len(),
        bytes_sent = sent.get(),
        bytes_received = received.get(),
        pointers = plan.pointers().len(),
        kernel = plan.call().is_some(),
        error = error.map(tracing::field::display),
        "carried out a plan"
    );
}
