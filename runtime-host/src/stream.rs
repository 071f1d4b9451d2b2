//! Streams: offloads that run in order, while the host goes on.
//!
//! An offload is planned, allocated and marshalled on the thread that issues it. So a mistake is
//! reported at once, values are those of that moment, and the table follows the program's order.
//! A thread of the stream's own does the rest. That needs nothing of a backend but blocking calls.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use offsim_domain::CpuMask;
use offsim_domain::order::Clock;
use offsim_linux::sync::Mutex;
use offsim_ports::{CoiError, CoiPort, PipelineOptions};

use crate::device::Issued;
use crate::executor::Process;
use crate::reorder::StreamKey;
use crate::reservation::Reserved;
use crate::{Device, Error, Outcome, Signal, Traffic};

/// A queue of offloads on one device. Each one's copies and kernel are over before the next
/// starts, whether it succeeded or not. Dropping the stream waits for them all.
pub struct Stream<P: CoiPort> {
    device: Arc<Device<P>>,
    /// This is `None` only while the stream is being dropped.
    running: Option<Running<P>>,
}

struct Running<P: CoiPort> {
    jobs: Sender<Job<P>>,
    /// The signal of the last job. Its lock is held while a job is sent, so that it is the last.
    last: Mutex<Option<Signal>>,
    /// What comes before the next job, for the observers that keep an order.
    order: Mutex<Clock>,
    /// The first failure that [`Stream::drain`] has not given yet.
    failure: Arc<Mutex<Option<Error>>>,
    /// The stream's key in the scheduler, if asynchronous work is being reordered.
    key: Option<StreamKey>,
    thread: JoinHandle<()>,
}

struct Job<P: CoiPort> {
    work: Work<P>,
    signal: Signal,
}

enum Work<P: CoiPort> {
    Offload(Issued<P>),
    /// Plans with no call. They need no pipeline, so each may be on any device.
    Transfers(Vec<(Arc<Device<P>>, Issued<P>)>),
    /// Nothing but a wait for work on another stream.
    Wait(Signal),
    /// Nothing, so the signal fires as soon as the earlier jobs are over.
    Mark,
}

/// A stream's share of its device's threads, for as long as this lives.
struct CpuShare<P: CoiPort> {
    device: Arc<Device<P>>,
    cpus: Option<CpuMask>,
}

impl<P: CoiPort> Stream<P> {
    /// A stream whose kernels run on `cpus` of the device's threads, or else on any. A backend
    /// that cannot confine a pipeline lets them run on any.
    pub fn new(device: &Arc<Device<P>>, cpus: Option<u32>) -> Result<Self, Error> {
        device.process().check()?;
        let share = CpuShare::take(device, cpus)?;
        let (Process { port, handle, .. }, mut options) =
            (device.process(), PipelineOptions::default());
        options.cpus = share.cpus.filter(|_| port.capabilities().cpu_masks);
        let pipeline = port.create_pipeline(handle, &options)?;
        let ((jobs, queue), failure) = (channel(), Arc::new(Mutex::new(None)));
        let noted = Arc::clone(&failure);
        let thread = std::thread::Builder::new().name("offsim-stream".into());
        let thread = thread.spawn(move || work(&share, pipeline, queue, &noted));
        let thread = thread.map_err(|cause| CoiError::system("start a stream's thread", cause))?;
        let key = device.scheduler().map(|scheduler| scheduler.add_stream());
        let running =
            Running { jobs, last: Mutex::new(None), order: Mutex::default(), failure, key, thread };
        Ok(Self { device: Arc::clone(device), running: Some(running) })
    }

    fn running(&self) -> &Running<P> {
        self.running.as_ref().expect("it is taken only on drop")
    }

    /// The device that the stream is on.
    pub(crate) fn device(&self) -> &Arc<Device<P>> {
        &self.device
    }

    /// Queues an offload that the stream's device has issued. `signal` fires once it is over.
    ///
    /// # Safety
    /// The offload's plan is a [valid plan](crate::executor#a-valid-plan) until `signal` fires.
    pub(crate) unsafe fn push(
        &self,
        issued: Issued<P>,
        reserved: Option<Reserved>,
        signal: &Signal,
    ) {
        let is_reserved = reserved.is_some();
        if let Some(reserved) = reserved {
            // The release is the user's code, so its panic is handled as a callback's is.
            signal.on_end(move |_| drop(reserved));
        }
        self.send(Work::Offload(issued), signal);
        // The next offload may wait for the reservation.
        signal.ticket().get().filter(|_| is_reserved).inspect(|ticket| ticket.expect_unseen_wait());
    }

    /// Queues plans that their devices have issued, and that have no call.
    ///
    /// # Safety
    /// Each is a [valid plan](crate::executor#a-valid-plan) until the returned signal fires.
    pub(crate) unsafe fn push_transfers(&self, plans: Vec<(Arc<Device<P>>, Issued<P>)>) -> Signal {
        let signal = Signal::new();
        self.send(Work::Transfers(plans), &signal);
        signal
    }

    /// A signal that fires once all that was queued so far is over, just after `on_reached` has
    /// run on the stream's thread.
    pub fn mark(&self, on_reached: impl FnOnce() + Send + 'static) -> Result<Signal, Error> {
        self.device.check_owner()?;
        let signal = self.signal_after(None);
        signal.on_end(|_| on_reached());
        self.send(Work::Mark, &signal);
        Ok(signal)
    }

    /// Makes later work wait until `other` has fired. Unlike `wait_for`, this never holds up the
    /// caller, and it gives the order to the observers.
    pub fn follow(&self, other: &Signal) -> Result<(), Error> {
        self.device.check_owner()?;
        // The scheduler runs one job at a time, so `other` must have its turn before later work does.
        other.release();
        self.send(Work::Wait(other.clone()), &self.signal_after(other.clock()));
        Ok(())
    }

    /// A signal for a job that has no operation, and comes after `others` too.
    fn signal_after(&self, others: Option<&Clock>) -> Signal {
        let (signal, mut order) = (Signal::new(), self.running().order.lock());
        others.inspect(|others| order.join(others));
        if self.device.is_observed() {
            signal.set_order(self.device.observers().clone(), order.clone());
        }
        signal
    }

    /// Makes the work that is queued from now on wait until `other` has fired.
    pub(crate) fn wait_for(&self, other: Signal) {
        if self.device.scheduler().is_some() {
            // The scheduler runs one job at a time, so no job may wait for another.
            drop(other.wait());
        } else {
            self.send(Work::Wait(other), &Signal::new());
        }
    }

    fn send(&self, work: Work<P>, signal: &Signal) {
        let Running { jobs, last, key, .. } = self.running();
        let mut last = last.lock();
        match &work {
            Work::Offload(issued) => self.announce([(&self.device, issued)], signal),
            Work::Transfers(plans) => self.announce(plans.iter().map(|(a, b)| (a, b)), signal),
            Work::Wait(_) | Work::Mark => {}
        }
        // Whether a wait is needed can depend on timing, so it stays out of a seeded schedule.
        let is_hidden = key.is_some() && matches!(work, Work::Wait(_));
        if let Some((scheduler, key)) = self.device.scheduler().zip(*key).filter(|_| !is_hidden) {
            signal.ticket().get_or_init(|| scheduler.hold_on_stream(key));
        }
        jobs.send(Job { work, signal: signal.clone() })
            .expect("the thread runs until the stream is dropped");
        if !is_hidden {
            *last = Some(signal.clone());
        }
    }

    /// Tells the observers of each plan that it is queued here.
    fn announce<'a>(
        &self,
        plans: impl IntoIterator<Item = (&'a Arc<Device<P>>, &'a Issued<P>)>,
        signal: &Signal,
    ) {
        let (order, mut told) = (&self.running().order, None);
        for (device, issued) in plans {
            if let Some(operation) = issued.operation() {
                told.insert(device.observers()).queued(operation, &mut order.lock());
            }
        }
        told.inspect(|&observers| signal.set_order(observers.clone(), order.lock().clone()));
    }

    /// Whether every offload that was queued so far is over.
    pub fn is_idle(&self) -> bool {
        self.last().is_none_or(|last| last.poll().is_some())
    }

    /// The signal of the offload that was queued last.
    pub(crate) fn last(&self) -> Option<Signal> {
        self.running().last.lock().clone()
    }

    /// The signal of the offload that was queued last, unless it has fired.
    pub(crate) fn pending(&self) -> Option<Signal> {
        self.last().filter(|last| last.peek().is_none())
    }

    /// Waits for every offload that was queued so far, and gives the first failure since the last
    /// such wait.
    pub(crate) fn drain(&self) -> Result<(), Error> {
        self.device.check_owner()?;
        self.last().inspect(|last| drop(last.wait()));
        self.running().failure.lock().take().map_or(Ok(()), Err)
    }
}

fn work<P: CoiPort>(
    CpuShare { device, .. }: &CpuShare<P>,
    pipeline: P::Pipeline,
    jobs: Receiver<Job<P>>,
    failure: &Mutex<Option<Error>>,
) {
    let mut pipeline = Some(pipeline);
    for Job { work, signal } in jobs {
        let complete = AssertUnwindSafe(|| match work {
            // SAFETY: `push` requires the plan to be valid until the signal fires, which is below.
            Work::Offload(issued) => unsafe { device.complete(issued, &mut pipeline) },
            // SAFETY: `push_transfers` requires the same of its plans.
            Work::Transfers(plans) => unsafe { complete_transfers(plans) },
            Work::Wait(other) => other.wait(),
            Work::Mark => Ok(Traffic::NONE),
        });
        // After a backend's panic, a copy may still hold the user's memory. Firing the signal would
        // hand that memory back, and not firing it would hang its waiters.
        let carry_out = || {
            let outcome = catch_unwind(complete).unwrap_or_else(|_| std::process::abort());
            if let Err(error) = &outcome {
                failure.lock().get_or_insert_with(|| error.clone());
            }
            signal.fire(outcome);
        };
        match signal.ticket().get() {
            Some(ticket) => ticket.run(carry_out),
            None => carry_out(),
        }
    }
    if let Some(pipeline) = pipeline {
        device.process().port.destroy_pipeline(&device.process().handle, pipeline);
    }
}

/// Carries out plans that have no call. A later one may copy what an earlier one has fetched, so a
/// failure cancels the rest.
///
/// # Safety
/// Each is a [valid plan](crate::executor#a-valid-plan).
unsafe fn complete_transfers<P: CoiPort>(plans: Vec<(Arc<Device<P>>, Issued<P>)>) -> Outcome {
    let mut outcome = Ok(Traffic::NONE);
    for (device, issued) in plans {
        outcome = match outcome {
            // SAFETY: the plan is valid.
            Ok(so_far) => unsafe { device.complete(issued, &mut None) }.map(|it| so_far.and(it)),
            Err(cause) => {
                let operation = issued.operation().cloned();
                let notifier = device.notifier(operation.as_ref());
                notifier.around_operation(|| device.cancel(issued, cause))
            }
        };
    }
    outcome
}

impl<P: CoiPort> Drop for Stream<P> {
    fn drop(&mut self) {
        let Some(Running { jobs, last, thread, .. }) = self.running.take() else { return };
        drop(jobs);
        // A forked child does not have the stream's thread, and a callback runs on that thread
        // itself. Neither can wait for it.
        if self.device.process().check_owner().is_err() {
            return std::mem::forget(thread);
        }
        let last = last.into_inner();
        last.as_ref().inspect(|last| last.release());
        if thread.thread().id() != std::thread::current().id() {
            let _ = thread.join();
            // This has been a wait, which the observers must hear of.
            last.as_ref().and_then(Signal::poll);
        }
    }
}

impl<P: CoiPort> fmt::Debug for Stream<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("device", &self.device).finish_non_exhaustive()
    }
}

impl<P: CoiPort> CpuShare<P> {
    fn take(device: &Arc<Device<P>>, count: Option<u32>) -> Result<Self, Error> {
        let mut pool = device.cpus.lock();
        let available = pool.size();
        let take = |wanted| pool.take(wanted).ok_or(Error::CpuCount { wanted, available });
        Ok(Self { cpus: count.map(take).transpose()?, device: Arc::clone(device) })
    }
}

impl<P: CoiPort> Drop for CpuShare<P> {
    fn drop(&mut self) {
        self.cpus.into_iter().for_each(|mask| self.device.cpus.lock().give_back(mask));
    }
}
