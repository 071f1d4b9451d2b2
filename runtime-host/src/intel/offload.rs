//! One `#pragma offload`, from the choice of its device to its signal.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use offsim_domain::intel::{self, Body, Caller, Rules, SinkAllocations, VarDescs};
use offsim_domain::table::Planning;
use offsim_domain::{Address, HostAddr, PlanError};
use offsim_ports::CoiPort;

use super::queues::{Owner, Queues};
use super::{Host, StreamId};
use crate::lane::Lane;
use crate::reservation::Reserved;
use crate::{Device, Error, RawMemory, Signal, Site, Stream, Traffic};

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

/// What an offload says besides its variables. With a signal or a stream, or if it is detached, it
/// is queued, and the host goes on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Clauses<'a> {
    /// What the sink does.
    body: Body<'a>,
    /// Where it is in the user's source.
    pub site: Option<Site>,
    /// When bytes move.
    pub rules: Rules,
    /// The place of the caller on its stack, and the number of its function, for a stack buffer.
    pub frame: (HostAddr, i32),
    /// The caller's locals may be those of another thread's call.
    pub may_share_frame: bool,
    /// The tag under which it can be waited for.
    pub signal: Option<HostAddr>,
    /// The stream that it goes on, which is on the same device.
    pub stream: Option<StreamId>,
    /// It is queued even with neither of those.
    pub is_detached: bool,
}

impl<'a> Clauses<'a> {
    /// An offload under Intel's rules, which is waited for.
    #[inline]
    pub fn new(body: Body<'a>) -> Self {
        Self {
            body,
            site: None,
            rules: Rules::Intel,
            frame: (HostAddr::default(), 0),
            may_share_frame: false,
            signal: None,
            stream: None,
            is_detached: false,
        }
    }

    #[inline]
    fn is_queued(&self) -> bool {
        self.signal.is_some() || self.stream.is_some() || self.is_detached
    }

    #[inline]
    fn caller(&self) -> Caller {
        static THREADS: AtomicU64 = AtomicU64::new(1);
        // It has no destructor, so exit handlers can use it too.
        thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
        // A thread's locals lie beside its stack, and are reused with it.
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

/// An offload that was accepted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Started {
    /// The bytes that it moves.
    pub traffic: Traffic,
    /// Its completion, if it was queued.
    pub signal: Option<Signal>,
}

impl<P: CoiPort> Host<P> {
    /// Starts and reserves a device. An optional offload does not wait for a reservation.
    #[inline]
    pub fn acquire(&self, device: u32, is_optional: bool) -> Result<Lease, Error> {
        let started = self.device(device)?;
        started.check()?;
        Ok(Lease { device, reserved: started.reserve(!is_optional)? })
    }

    /// Offloads, or queues the offload. If the host refuses it, nothing has changed. The `alloc_if` and
    /// `free_if` of one that is queued take effect now, whatever becomes of it.
    ///
    /// # Safety
    /// The variables are valid for their clauses, and the entry is sound to run on them. What a
    /// queued offload copies or gets back stays valid until its signal has fired.
    #[inline]
    pub unsafe fn offload(
        &self,
        Lease { device, reserved }: Lease,
        offload: &Clauses<'_>,
        vars: &(impl VarDescs + ?Sized),
    ) -> Result<Started, Error> {
        let (functions, caller) = (&self.registry.functions(), offload.caller());
        let attempt = Attempt {
            device: self.engine.device(device.into())?,
            queues: &self.cards[device as usize].queues,
            site: offload.site,
            offload: intel::Offload {
                body: offload.body,
                rules: offload.rules,
                caller,
                functions,
                is_queued: offload.is_queued(),
            },
            vars,
            // SAFETY: planners read only what the caller's descriptors name.
            memory: unsafe { RawMemory::new() },
            sink_allocations: RefCell::default(),
        };
        // SAFETY: the conditions are the caller's.
        unsafe {
            if offload.is_queued() {
                let stream = self.stream_for(offload, device)?;
                return attempt.queue(stream.as_deref(), offload.signal, reserved);
            }
            attempt.await_turn()?;
            let traffic = attempt.execute(|planning| attempt.plan(planning))?;
            Ok(Started { traffic: attempt.adopt(traffic)?, signal: None })
        }
    }

    fn stream_for(
        &self,
        offload: &Clauses<'_>,
        device: u32,
    ) -> Result<Option<Arc<Stream<P>>>, Error> {
        let Some(id) = offload.stream else { return Ok(None) };
        let stream = self.streams.get(id)?;
        if stream.device().index() != device {
            return Err(Error::StreamElsewhere { stream: id, device });
        }
        Ok(Some(stream))
    }
}

/// An offload on its way. Each method has the conditions of [`Host::offload`].
struct Attempt<'a, P: CoiPort, V: ?Sized> {
    device: &'a Arc<Device<P>>,
    queues: &'a Queues<P>,
    site: Option<Site>,
    offload: intel::Offload<'a>,
    vars: &'a V,
    memory: RawMemory,
    sink_allocations: RefCell<SinkAllocations>,
}

impl<P: CoiPort, V: VarDescs + ?Sized> Attempt<'_, P, V> {
    #[inline]
    fn owner(&self, runs_on_sink: bool) -> Owner {
        Owner { thread: self.offload.caller.thread, runs_on_sink }
    }

    #[inline]
    fn plan(&self, planning: &mut Planning<'_>) -> Result<(), PlanError> {
        self.sink_allocations.replace(intel::offload(
            planning,
            &self.memory,
            &self.offload,
            self.vars,
        )?);
        Ok(())
    }

    /// Waits for the thread's earlier kernels, if this offload runs on the sink too.
    #[inline]
    fn await_turn(&self) -> Result<(), Error> {
        if let Some(earlier) = self.queues.pending_of(self.owner(true)) {
            self.device.check()?;
            if self.device.might_call(|planning| self.plan(planning)) {
                // Its failure is for those who wait for its signal.
                let _ = earlier.wait();
            }
        }
        Ok(())
    }

    #[inline]
    unsafe fn execute(
        &self,
        planner: impl FnMut(&mut Planning<'_>) -> Result<(), PlanError>,
    ) -> Result<Traffic, Error> {
        self.device.in_lane(|Lane { runner, .. }| {
            // SAFETY: the plan names only the variables and the entry.
            unsafe { self.device.execute_at(self.site, runner, planner) }?;
            Ok(Traffic::of(&runner.execution.plan))
        })
    }

    /// Takes over what the kernel has allocated, if anything, and adds what that moves.
    #[inline]
    unsafe fn adopt(&self, so_far: Traffic) -> Result<Traffic, Error> {
        let sink_allocations = self.sink_allocations.borrow();
        if sink_allocations.is_empty() {
            return Ok(so_far);
        }
        // SAFETY: the conditions are the caller's.
        let moved = unsafe {
            self.execute(|planning| sink_allocations.adopt(planning, &self.memory, &self.offload))
        };
        Ok(so_far.and(moved?))
    }

    unsafe fn queue(
        &self,
        stream: Option<&Stream<P>>,
        tag: Option<HostAddr>,
        reserved: Option<Reserved>,
    ) -> Result<Started, Error> {
        let (signal, kernel) = (Signal::new(), Signal::new());
        let earlier = tag.map(|tag| self.queues.set_tag(tag, &signal)).transpose()?.flatten();
        let signal_of =
            || if self.sink_allocations.borrow().is_empty() { &signal } else { &kernel };
        // SAFETY: the conditions are the caller's.
        let mut traffic =
            unsafe { self.push(stream, reserved, signal_of) }.inspect_err(|error| {
                tag.inspect(|&tag| self.queues.restore_tag(tag, earlier));
                signal.fire(Err(error.clone()));
            })?;
        // The caller needs the kernel's addresses before it goes on.
        if !self.sink_allocations.borrow().is_empty() {
            // SAFETY: as above.
            let outcome = kernel.wait().and_then(|moved| unsafe { self.adopt(moved) });
            signal.fire(outcome.clone());
            traffic = outcome?;
        }
        Ok(Started { traffic, signal: Some(signal) })
    }

    /// Plans, and queues the plan on `stream`, or else behind the thread's earlier ones.
    unsafe fn push<'s>(
        &self,
        stream: Option<&Stream<P>>,
        reserved: Option<Reserved>,
        signal_of: impl FnOnce() -> &'s Signal,
    ) -> Result<Traffic, Error> {
        // SAFETY: the conditions are the caller's.
        let issued = unsafe { self.device.issue(self.site, |planning| self.plan(planning)) }?;
        let (traffic, signal) = (Traffic::of(&issued.plan), signal_of());
        let owner = self.owner(issued.plan.call().is_some());
        let queue = |stream: Result<&Stream<P>, Error>| match stream {
            // SAFETY: as above.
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
