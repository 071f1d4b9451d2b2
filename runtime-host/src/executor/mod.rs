//! The one executor: every operation of every dialect is a plan that comes through here.

mod stepwise;

use std::sync::Arc;

use offsim_domain::plan::{Backing, HostStore, Plan, SlotBuffer, Way};
use offsim_domain::table::{Planning, Stopped, Table};
use offsim_domain::{DeviceAddr, PlanError};
use offsim_ports::CoiPort;

use crate::call::Messages;
use crate::check::Operation;
use crate::observer::Timers;
use crate::transfer::Copies;
use crate::{Device, Error, Outcome, Phase, Record, Site, Traffic};

/// A plan, and all the storage that carrying it out needs.
pub(crate) struct Execution<P: CoiPort> {
    pub(crate) plan: Plan,
    /// The address of each slot's buffer.
    pub(crate) addresses: Vec<DeviceAddr>,
    /// Each slot's buffer, once it is bound.
    buffers: Vec<Option<P::Buffer>>,
    /// The values of the plan's pointers, from where they are copied.
    pointer_values: Vec<u64>,
    /// The values that the plan has overwritten in the host's pointers.
    displaced: Vec<u64>,
    events: Vec<P::Event>,
    to_release: Vec<P::Buffer>,
    pub(crate) messages: Messages,
    timers: Timers,
    site: Option<Site>,
    /// Whether the table has the plan's new buffers.
    is_published: bool,
    /// Whether the observer is told of each step.
    is_stepwise: bool,
    /// Whether it waits its turn between its two halves.
    is_queued: bool,
    /// What a queued one is a part of, if an observer wants to know.
    operation: Option<Arc<Operation>>,
}

impl<P: CoiPort> Execution<P> {
    /// # Safety
    /// The pointers that the plan changes on the host are readable and writable.
    #[inline]
    unsafe fn store_host_pointers(&mut self) {
        self.displaced.clear();
        for HostStore { at, value } in self.plan.host_stores() {
            // SAFETY: the conditions are the caller's.
            unsafe {
                self.displaced.push(at.as_ptr::<u64>().read_unaligned());
                at.as_ptr::<u64>().write_unaligned(value.resolve(&self.addresses));
            }
        }
    }

    /// # Safety
    /// As for [`Self::store_host_pointers`], which it undoes.
    unsafe fn restore_host_pointers(&self) {
        for (store, &earlier) in self.plan.host_stores().iter().zip(&self.displaced).rev() {
            // SAFETY: the conditions are the caller's.
            unsafe { store.at.as_ptr::<u64>().write_unaligned(earlier) };
        }
    }
}

/// An execution, and the pipeline for its call, which is made at the first.
pub(crate) struct Runner<P: CoiPort> {
    pub(crate) execution: Execution<P>,
    pub(crate) pipeline: Option<P::Pipeline>,
}

impl<P: CoiPort> Device<P> {
    /// [`Self::execute_at`], for an operation with no place in the source.
    ///
    /// # Safety
    /// As there.
    #[inline]
    pub(crate) unsafe fn execute(
        &self,
        runner: &mut Runner<P>,
        planner: impl FnMut(&mut Planning<'_>) -> Result<(), PlanError>,
    ) -> Result<(), Error> {
        // SAFETY: the conditions are the caller's.
        unsafe { self.execute_at(None, runner, planner) }
    }

    /// Makes a plan with `planner`, and carries it out. Afterwards `runner` has the plan and its
    /// addresses. After a failure, no work is pending and the table is as it was.
    ///
    /// # Safety
    /// The host memory that the plan names is valid for its copies, and its kernel is sound to
    /// run with its arguments.
    #[inline]
    pub(crate) unsafe fn execute_at(
        &self,
        site: Option<Site>,
        runner: &mut Runner<P>,
        planner: impl FnMut(&mut Planning<'_>) -> Result<(), PlanError>,
    ) -> Result<(), Error> {
        // SAFETY: the conditions are the caller's.
        unsafe { self.execute_with(site, self.step_observer().is_some(), runner, planner) }
    }

    /// [`Self::execute_at`], which tells the observer of each step only if `is_stepwise`.
    ///
    /// # Safety
    /// As there.
    #[inline]
    pub(crate) unsafe fn execute_with(
        &self,
        site: Option<Site>,
        is_stepwise: bool,
        Runner { execution, pipeline }: &mut Runner<P>,
        planner: impl FnMut(&mut Planning<'_>) -> Result<(), PlanError>,
    ) -> Result<(), Error> {
        execution.is_stepwise = is_stepwise;
        // SAFETY: the conditions are the caller's.
        let outcome = unsafe {
            self.prepare(site, execution, planner)?;
            self.carry_out(execution, pipeline).inspect_err(|_| execution.restore_host_pointers())
        };
        self.conclude(execution, outcome.is_ok());
        self.announce(execution, outcome)
    }

    /// The first half of [`Self::execute_at`], for a plan that must wait its turn. Its changes to
    /// the table are final, so it must be [completed](Self::complete) or [cancelled](Self::cancel).
    ///
    /// # Safety
    /// The variables that go in by value are readable, and the pointers that change are writable.
    pub(crate) unsafe fn issue(
        &self,
        site: Option<Site>,
        planner: impl FnMut(&mut Planning<'_>) -> Result<(), PlanError>,
    ) -> Result<Box<Execution<P>>, Error> {
        self.check()?;
        let mut execution = self.spares.take();
        (execution.is_stepwise, execution.is_queued) = (self.step_observer().is_some(), true);
        execution.operation = Operation::current();
        // SAFETY: the conditions are the caller's.
        unsafe { self.prepare(site, &mut execution, planner) }?;
        let Execution { plan, buffers, is_published, .. } = &mut *execution;
        self.publish(plan, buffers, is_published, Table::commit);
        Ok(execution)
    }

    /// The second half, after [`Self::issue`].
    ///
    /// # Safety
    /// As for [`Self::execute_at`].
    pub(crate) unsafe fn complete(
        &self,
        mut execution: Box<Execution<P>>,
        pipeline: &mut Option<P::Pipeline>,
    ) -> Outcome {
        Operation::during(execution.operation.take().as_ref(), || {
            // SAFETY: the conditions are the caller's.
            let outcome = unsafe { self.carry_out(&mut execution, pipeline) };
            self.retire(execution, outcome)
        })
    }

    /// Ends an issued plan that cannot be carried out, for this `cause`.
    pub(crate) fn cancel(&self, execution: Box<Execution<P>>, cause: Error) -> Outcome {
        self.retire(execution, Err(cause))
    }

    fn retire(&self, mut execution: Box<Execution<P>>, outcome: Result<(), Error>) -> Outcome {
        self.conclude(&mut execution, true);
        let outcome = self.announce(&mut execution, outcome).map(|()| Traffic::of(&execution.plan));
        self.spares.give_back(execution);
        outcome
    }

    /// Whether a plan that `planner` made now might have a call. The table stays as it is.
    pub(crate) fn might_call(
        &self,
        planner: impl FnOnce(&mut Planning<'_>) -> Result<(), PlanError>,
    ) -> bool {
        let (mut mappings, mut plan) = (self.mappings.lock(), Plan::default());
        let outcome = mappings.table.plan(&mut plan, planner);
        let might_call =
            outcome.map_or_else(|it| it.error == PlanError::InFlight, |()| plan.call().is_some());
        mappings.table.abandon(&mut plan, drop);
        might_call
    }

    /// Plans, makes the new buffers and marshals. After a failure, nothing is left to conclude.
    ///
    /// # Safety
    /// As for [`Self::issue`], or for [`Self::execute_at`] if the execution is stepwise.
    #[inline]
    unsafe fn prepare(
        &self,
        site: Option<Site>,
        execution: &mut Execution<P>,
        planner: impl FnMut(&mut Planning<'_>) -> Result<(), PlanError>,
    ) -> Result<(), Error> {
        let is_watched = self.hooks.observer.as_ref().is_some_and(|it| it.is_watching());
        (execution.site, execution.is_published) = (site, false);
        execution.timers.start(is_watched);
        if let Err(error) = self.plan(execution, planner) {
            return self.announce(execution, Err(error));
        }
        execution.timers.lap(Phase::Plan);
        let bound = if execution.is_stepwise {
            // SAFETY: the conditions are the caller's.
            unsafe { self.bind_stepwise(execution) }
        } else {
            self.bind(execution)
        };
        if let Err(error) = bound {
            self.conclude(execution, false);
            return self.announce(execution, Err(error));
        }
        execution.timers.lap(Phase::Allocate);
        if is_watched {
            execution.plan.ask_for_times();
        }
        // SAFETY: the conditions are the caller's.
        unsafe {
            execution.store_host_pointers();
            execution.messages.marshal(&execution.plan, &execution.addresses);
        }
        execution.timers.lap(Phase::Marshal);
        Ok(())
    }

    #[inline]
    fn plan(
        &self,
        Execution { plan, buffers, .. }: &mut Execution<P>,
        mut planner: impl FnMut(&mut Planning<'_>) -> Result<(), PlanError>,
    ) -> Result<(), Error> {
        let mut mappings = self.mappings.lock();
        while let Err(Stopped { error, item }) = mappings.table.plan(plan, &mut planner) {
            match error {
                PlanError::InFlight => self.landed.wait(&mut mappings),
                PlanError::Refused(cause) => return Err(Error::Map { item, cause }),
            }
        }
        buffers.clear();
        buffers.extend(mappings.kept(plan));
        Ok(())
    }

    /// # Safety
    /// As for [`Self::execute_at`].
    unsafe fn carry_out(
        &self,
        execution: &mut Execution<P>,
        pipeline: &mut Option<P::Pipeline>,
    ) -> Result<(), Error> {
        if execution.is_stepwise {
            // SAFETY: the conditions are the caller's.
            return unsafe { self.carry_out_stepwise(execution, pipeline) };
        }
        let Execution {
            plan,
            addresses,
            buffers,
            pointer_values,
            events,
            messages,
            timers,
            is_published,
            ..
        } = execution;
        timers.lap(Phase::Queue);
        let mut copies = Copies { device: self, buffers, events };
        // SAFETY: the caller vouches for the plan's host memory, and for its kernel.
        unsafe {
            copies.transfer(Way::ToDevice, plan.copies_in())?;
            copies.store_pointers(plan.pointers(), addresses, pointer_values)?;
            timers.lap(Phase::Send);
            if plan.call().is_some() {
                // Other threads may use the new mappings while the kernel runs.
                if plan.has_mappings_in_flight() {
                    self.publish(plan, buffers, is_published, Table::settle);
                }
                timers.sink = messages.call(self, pipeline, plan)?;
                timers.lap(Phase::Call);
            }
            copies.transfer(Way::ToHost, plan.copies_out())?;
        }
        timers.lap(Phase::Receive);
        Ok(())
    }

    /// Makes the plan's new buffers.
    #[inline]
    fn bind(
        &self,
        Execution { plan, addresses, buffers, .. }: &mut Execution<P>,
    ) -> Result<(), Error> {
        for (slot, buffer) in plan.slots().iter().zip(buffers.iter_mut()) {
            let made = match slot.buffer {
                SlotBuffer::Kept(_) => continue,
                SlotBuffer::Keep(_, backing) | SlotBuffer::Temporary(backing) => match backing {
                    Backing::Fresh(layout) => self.port.create_buffer(&self.process, layout),
                    Backing::Foreign(memory) => self.port.wrap_memory(&self.process, memory),
                    Backing::Nothing => continue,
                },
            };
            *buffer = Some(made.map_err(|cause| Error::Port { item: Some(slot.item), cause })?);
        }
        addresses.clear();
        let address = |buffer| self.port.buffer_address(buffer);
        addresses.extend(buffers.iter().map(|it| it.as_ref().map(address).unwrap_or_default()));
        Ok(())
    }

    /// Records the plan's new buffers, takes the table a `step` on, and wakes those who wait.
    #[inline]
    fn publish(
        &self,
        plan: &mut Plan,
        buffers: &[Option<P::Buffer>],
        is_published: &mut bool,
        step: fn(&mut Table, &mut Plan),
    ) {
        let mut mappings = self.mappings.lock();
        mappings.keep(&self.port, plan, buffers);
        *is_published = true;
        step(&mut mappings.table, plan);
        drop(mappings);
        self.landed.notify_all();
    }

    /// Ends a plan, keeping its changes to the table or undoing them, and releases what is left.
    fn conclude(&self, execution: &mut Execution<P>, keeps_changes: bool) {
        let Execution { plan, buffers, to_release, is_published, is_stepwise, .. } = execution;
        if plan.slots().is_empty() {
            return;
        }
        let mut mappings = self.mappings.lock();
        if !*is_published {
            mappings.keep(&self.port, plan, buffers);
        }
        mappings.end(plan, keeps_changes, to_release);
        drop(mappings);
        self.landed.notify_all();

        let release = |buffer, is_allocated| {
            if *is_stepwise && is_allocated {
                self.release_as_step(buffer);
            } else {
                self.port.destroy_buffer(&self.process, buffer);
            }
        };
        for (slot, buffer) in plan.slots().iter().zip(buffers.drain(..)) {
            if let (SlotBuffer::Temporary(backing), Some(buffer)) = (slot.buffer, buffer) {
                release(buffer, matches!(backing, Backing::Fresh(_)));
            }
        }
        to_release.drain(..).for_each(|buffer| release(buffer, true));
    }

    /// Tells those who watch about a plan that is concluded, and passes its outcome on.
    #[inline]
    fn announce(
        &self,
        execution: &mut Execution<P>,
        outcome: Result<(), Error>,
    ) -> Result<(), Error> {
        let Execution { plan, timers, site, .. } = execution;
        let (site, error) = (*site, outcome.as_ref().err());
        if let Some(observer) = self.hooks.observer.as_ref().filter(|_| timers.are_running()) {
            timers.lap(Phase::Release);
            let (host, sink) = (timers.host, timers.sink);
            observer.observe(&Record { device: self.index, site, plan, host, sink, error });
        }
        if tracing::enabled!(tracing::Level::DEBUG) {
            self.trace(plan, error);
        }
        outcome
    }

    #[cold]
    fn trace(&self, plan: &Plan, error: Option<&Error>) {
        let (sent, received) = plan.traffic();
        tracing::debug!(
            device = self.index,
            buffers = plan.slots().len(),
            bytes_sent = sent.get(),
            bytes_received = received.get(),
            pointers = plan.pointers().len(),
            kernel = plan.call().is_some(),
            error = error.map(tracing::field::display),
            "carried out a plan"
        );
    }
}

impl<P: CoiPort> Default for Execution<P> {
    fn default() -> Self {
        Self {
            plan: Plan::default(),
            addresses: Vec::new(),
            buffers: Vec::new(),
            pointer_values: Vec::new(),
            displaced: Vec::new(),
            events: Vec::new(),
            to_release: Vec::new(),
            messages: Messages::default(),
            timers: Timers::default(),
            site: None,
            is_published: false,
            is_stepwise: false,
            is_queued: false,
            operation: None,
        }
    }
}
