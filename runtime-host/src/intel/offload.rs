//! One `#pragma offload`, from the choice of its device to its signal.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use offsim_domain::intel::{self, SinkAllocations, VarDescs};
use offsim_domain::operation::Operation;
use offsim_domain::table::Planning;
use offsim_domain::{HostAddr, PlanError};
use offsim_ports::CoiPort;

use super::queues::{Owner, Queues};
use super::{Clauses, Host};
use crate::observers::Notifier;
use crate::reservation::Reserved;
use crate::{Device, Error, RawMemory, Signal, Stream, Traffic};

/// The right to offload to a device once.
pub struct Lease {
    device: u32,
    reserved: Option<Reserved>,
}

impl Lease {
    /// The device's number.
    pub fn device(&self) -> u32 {
        self.device
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("device", &self.device).finish_non_exhaustive()
    }
}

/// An offload that was accepted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Started {
    /// The bytes that the offload moves.
    pub traffic: Traffic,
    /// The offload's completion, if it was queued.
    pub signal: Option<Signal>,
}

impl<P: CoiPort> Host<P> {
    /// Starts and reserves a device. An optional offload does not wait for a reservation.
    #[inline]
    pub fn acquire(&self, device: u32, is_optional: bool) -> Result<Lease, Error> {
        let started = self.device(device)?;
        started.process().check()?;
        Ok(Lease { device, reserved: started.reserve(!is_optional)? })
    }

    /// Offloads, or queues the offload. If the host refuses it, nothing has changed. The `alloc_if`
    /// and `free_if` of a queued offload take effect now, whatever becomes of it later.
    ///
    /// # Safety
    /// The variables are valid for their clauses, and the entry is sound to run on them. What a
    /// queued offload copies or gets back stays valid until its signal has fired.
    #[inline]
    pub unsafe fn offload(
        &self,
        operation: Option<&Arc<Operation>>,
        Lease { device: index, reserved }: Lease,
        clauses: &Clauses<'_>,
        vars: &(impl VarDescs + ?Sized),
    ) -> Result<Started, Error> {
        let (device, functions) = (self.platform.device(index.into())?, &self.registry.functions());
        // `Attempt` requires exactly what this function's caller guarantees.
        let attempt = Attempt {
            device,
            queues: self.queues(index),
            operation,
            notifier: device.notifier(operation),
            offload: intel::Offload {
                body: clauses.body,
                rules: clauses.rules,
                caller: clauses.caller(),
                functions,
                is_queued: clauses.is_queued(),
            },
            vars,
            // SAFETY: the planners read only what the descriptors name, which is valid.
            memory: unsafe { RawMemory::new() },
            sink_allocations: RefCell::default(),
        };
        attempt.notifier.around_operation(|| {
            if clauses.is_queued() {
                let stream = self.stream_for(clauses, index)?;
                attempt.queue(stream.as_deref(), clauses.signal, reserved)
            } else {
                Ok(Started { traffic: attempt.run()?, signal: None })
            }
        })
    }

    fn stream_for(
        &self,
        clauses: &Clauses<'_>,
        device: u32,
    ) -> Result<Option<Arc<Stream<P>>>, Error> {
        let Some(id) = clauses.stream else { return Ok(None) };
        let stream = self.streams().get(id)?;
        if stream.device().index() != device {
            return Err(Error::StreamElsewhere { stream: id, device });
        }
        Ok(Some(stream))
    }
}

/// An offload on its way.
///
/// Only [`Host::offload`] makes one. So `vars` are valid for their clauses until the offload is
/// over, and the entry is sound to run on them.
struct Attempt<'a, P: CoiPort, V: ?Sized> {
    device: &'a Arc<Device<P>>,
    queues: &'a Queues<P>,
    operation: Option<&'a Arc<Operation>>,
    notifier: Notifier<'a>,
    offload: intel::Offload<'a>,
    vars: &'a V,
    memory: RawMemory,
    /// The variables whose memory the kernel allocates (`preallocated`). The planner lists them.
    sink_allocations: RefCell<SinkAllocations>,
}

impl<P: CoiPort, V: VarDescs + ?Sized> Attempt<'_, P, V> {
    #[inline]
    fn owner(&self, runs_on_sink: bool) -> Owner {
        Owner { thread: self.offload.caller.thread, runs_on_sink }
    }

    #[inline]
    fn plan(&self, planning: &mut Planning<'_>) -> Result<(), PlanError> {
        let allocations = intel::offload(planning, &self.memory, &self.offload, self.vars)?;
        self.sink_allocations.replace(allocations);
        Ok(())
    }

    #[inline]
    fn run(&self) -> Result<Traffic, Error> {
        self.await_earlier_kernels()?;
        // SAFETY: the plan names only the variables and the entry, which an attempt has valid.
        let traffic = unsafe { self.device.execute(&self.notifier, |it| self.plan(it)) }?;
        self.adopt(traffic)
    }

    /// Waits for the thread's queued kernels, if this offload runs on the sink too.
    #[inline]
    fn await_earlier_kernels(&self) -> Result<(), Error> {
        if let Some(earlier) = self.queues.last_of(self.owner(true), self.operation.is_some()) {
            self.device.process().check()?;
            if self.device.executor.might_call(|planning| self.plan(planning)) {
                // A failure is reported to those who wait for that offload's signal.
                let _ = earlier.wait();
            }
        }
        Ok(())
    }

    /// Takes over the memory that the kernel has allocated, if any, and adds what that moves.
    #[inline]
    fn adopt(&self, so_far: Traffic) -> Result<Traffic, Error> {
        let allocations = self.sink_allocations.borrow();
        if allocations.is_empty() {
            return Ok(so_far);
        }
        let planner =
            |planning: &mut Planning<'_>| allocations.adopt(planning, &self.memory, &self.offload);
        // SAFETY: the plan has no kernel, and names only variables that an attempt has valid.
        Ok(so_far.and(unsafe { self.device.execute(&self.notifier, planner) }?))
    }

    fn queue(
        &self,
        stream: Option<&Stream<P>>,
        tag: Option<HostAddr>,
        reserved: Option<Reserved>,
    ) -> Result<Started, Error> {
        let (signal, kernel) = (Signal::new(), Signal::new());
        let earlier = tag.map(|tag| self.queues.set_tag(tag, &signal)).transpose()?.flatten();
        let must_adopt = || !self.sink_allocations.borrow().is_empty();
        let signal_of_plan = || if must_adopt() { &kernel } else { &signal };
        let mut traffic = self.push(stream, reserved, signal_of_plan).inspect_err(|error| {
            tag.inspect(|&tag| self.queues.restore_tag(tag, earlier));
            signal.fire(Err(error.clone()));
        })?;
        // The caller needs the addresses that the kernel allocates before it can go on.
        if must_adopt() {
            let outcome = kernel.wait().and_then(|moved| self.adopt(moved));
            signal.fire(outcome.clone());
            traffic = outcome?;
        }
        Ok(Started { traffic, signal: Some(signal) })
    }

    /// Plans, and queues the plan on `stream`, or else behind the thread's earlier offloads.
    fn push<'s>(
        &self,
        stream: Option<&Stream<P>>,
        reserved: Option<Reserved>,
        signal_of_plan: impl FnOnce() -> &'s Signal,
    ) -> Result<Traffic, Error> {
        // SAFETY: issuing touches only the variables, which an attempt has valid.
        let issued = unsafe { self.device.issue(self.operation, |it| self.plan(it)) }?;
        let (traffic, signal) = (Traffic::of(issued.plan()), signal_of_plan());
        let owner = self.owner(issued.plan().call().is_some());
        let queue = |stream: Result<&Stream<P>, Error>| match stream {
            // SAFETY: an attempt's variables and entry stay valid until its signal has fired.
            Ok(stream) => unsafe { stream.push(issued, reserved, signal) },
            Err(error) => signal.fire(self.device.cancel(issued, error)),
        };
        match stream {
            Some(stream) => queue(Ok(stream)),
            None => self.queues.on_stream_of(self.device, owner, queue),
        }
        Ok(traffic)
    }
}
