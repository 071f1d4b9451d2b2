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
use offsim_domain::intel::{self, VarDesc};
use offsim_ports::{CoiError, CoiPort, PipelineOptions};
use parking_lot::Mutex;

use crate::executor::Execution;
use crate::{Device, Error, Signal, Site, Traffic};

/// A queue of offloads on one device. Each one's copies and kernel are over before the next
/// starts, whether it succeeded or not. Dropping the stream waits for them all.
pub struct Stream<P: CoiPort> {
    device: Arc<Device<P>>,
    /// Taken when the stream is dropped.
    running: Option<Running<P>>,
}

struct Running<P: CoiPort> {
    jobs: Sender<Job<P>>,
    /// The signal of the last job. It is held while a job is sent, to keep the two in step.
    last: Mutex<Option<Signal>>,
    thread: JoinHandle<()>,
}

type Job<P> = (Box<Execution<P>>, Signal);

/// A stream's share of its device's threads, for as long as this lives.
struct Share<P: CoiPort> {
    device: Arc<Device<P>>,
    cpus: Option<CpuMask>,
}

impl<P: CoiPort> Stream<P> {
    /// A stream whose kernels run on `cpus` of the device's threads, or else on any. A backend
    /// that cannot confine a pipeline lets them run on any.
    pub fn new(device: &Arc<Device<P>>, cpus: Option<u32>) -> Result<Self, Error> {
        device.check()?;
        let share = Share::take(device, cpus)?;
        let mut options = PipelineOptions::default();
        options.cpus = share.cpus.filter(|_| device.port.capabilities().cpu_masks);
        let pipeline = device.port.create_pipeline(&device.process, &options)?;
        let (jobs, queue) = channel();
        let thread = std::thread::Builder::new().name("offsim-stream".into());
        let thread = thread.spawn(move || work(&share, pipeline, queue));
        let thread = thread.map_err(|cause| CoiError::system("start a stream's thread", cause))?;
        let running = Running { jobs, last: Mutex::new(None), thread };
        Ok(Self { device: Arc::clone(device), running: Some(running) })
    }

    fn running(&self) -> &Running<P> {
        self.running.as_ref().expect("it is taken only on drop")
    }

    /// Queues an offload of the sink's `entry`, or with no entry a transfer. Its `alloc_if` and
    /// `free_if` take effect now, whatever becomes of it.
    ///
    /// # Safety
    /// The entry is sound to run on the variables. Those that go in by value are readable now.
    /// All others stay valid for their directions until the signal has fired.
    pub unsafe fn offload(
        &self,
        site: Option<Site>,
        entry: Option<u64>,
        vars: &[VarDesc<'_>],
    ) -> Result<Signal, Error> {
        self.device.check()?;
        let (mut execution, signal) = (Box::<Execution<P>>::default(), Signal::new());
        execution.site = site;
        // SAFETY: the conditions are the caller's.
        unsafe {
            self.device.issue(&mut execution, |planning| intel::offload(planning, entry, vars))
        }?;
        self.send(execution, &signal);
        Ok(signal)
    }

    fn send(&self, execution: Box<Execution<P>>, signal: &Signal) {
        let Running { jobs, last, .. } = self.running();
        let mut last = last.lock();
        jobs.send((execution, signal.clone()))
            .expect("the thread runs until the stream is dropped");
        *last = Some(signal.clone());
    }

    /// The signal of the offload that was queued last. Once it has fired, the stream is idle.
    pub fn last(&self) -> Option<Signal> {
        self.running().last.lock().clone()
    }
}

fn work<P: CoiPort>(
    Share { device, .. }: &Share<P>,
    pipeline: P::Pipeline,
    jobs: Receiver<Job<P>>,
) {
    let mut pipeline = Some(pipeline);
    for (mut execution, signal) in jobs {
        // SAFETY: whoever queued the job vouches for it until the signal has fired.
        let complete =
            AssertUnwindSafe(|| unsafe { device.complete(&mut execution, &mut pipeline) });
        // After a backend's panic, a copy may still hold the user's memory. Firing the signal would
        // hand that memory back, and not firing it would hang its waiters.
        let outcome = catch_unwind(complete).unwrap_or_else(|_| std::process::abort());
        signal.fire(outcome.map(|()| Traffic::of(&execution.plan)));
    }
    if let Some(pipeline) = pipeline {
        device.port.destroy_pipeline(&device.process, pipeline);
    }
}

impl<P: CoiPort> Drop for Stream<P> {
    fn drop(&mut self) {
        let Some(Running { jobs, thread, .. }) = self.running.take() else { return };
        drop(jobs);
        // A forked child has no such thread, and a callback cannot wait for its own.
        if self.device.check() == Err(CoiError::Forked) {
            std::mem::forget(thread);
        } else if thread.thread().id() != std::thread::current().id() {
            let _ = thread.join();
        }
    }
}

impl<P: CoiPort> fmt::Debug for Stream<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("device", &self.device).finish_non_exhaustive()
    }
}

impl<P: CoiPort> Share<P> {
    fn take(device: &Arc<Device<P>>, count: Option<u32>) -> Result<Self, Error> {
        let mut pool = device.cpus.lock();
        let available = pool.size();
        let take = |wanted| pool.take(wanted).ok_or(Error::CpuCount { wanted, available });
        Ok(Self { cpus: count.map(take).transpose()?, device: Arc::clone(device) })
    }
}

impl<P: CoiPort> Drop for Share<P> {
    fn drop(&mut self) {
        self.cpus.into_iter().for_each(|mask| self.device.cpus.lock().give_back(mask));
    }
}
