//! OpenACC's queues, each of which is a stream on one device.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use offsim_domain::openmp::{self, Resolved};
use offsim_domain::operation::Operation;
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{DeviceAddr, HostAddr, Span};
use offsim_linux::sync::Mutex;
use offsim_ports::CoiPort;

use crate::executor::Planner;
use crate::openmp::{Action, Construct};
use crate::{Device, Error, RawMemory, Signal, Stream};

/// A program may use a number for each block of its data. Past this many on one device, queues
/// share streams, which orders more than the program has asked for and never less.
const MAX_STREAMS: usize = 64;

/// A queue, by its number in an `async` or a `wait` clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queue(i32);

impl Queue {
    /// The queue of an `async` clause with no argument: `acc_async_noval`.
    pub const DEFAULT: Self = Self(-1);

    /// The queue's number, which is negative for the default one.
    pub fn number(self) -> i32 {
        self.0
    }

    /// The queue with this number. There is none for `acc_async_sync`.
    pub fn new(number: i32) -> Result<Option<Self>, Error> {
        match number {
            -2 => Ok(None),
            -1.. => Ok(Some(Self(number))),
            _ => Err(Error::QueueNumber(number)),
        }
    }
}

/// The queues of all devices. A queue gets its stream when it first gets work.
///
/// Work is planned as it is queued, so the table of mappings follows the program's order, and
/// private values are those of that moment. Only the copies and the kernel come later.
pub struct Queues<P: CoiPort> {
    devices: Mutex<BTreeMap<u32, OfDevice<P>>>,
    /// The host's ranges that queued work may write, each with the signal of that work.
    writes: Mutex<Vec<(Span<HostAddr>, Signal)>>,
}

struct OfDevice<P: CoiPort> {
    streams: Vec<Arc<Stream<P>>>,
    /// Each queue's position in `streams`.
    positions: BTreeMap<Queue, usize>,
}

impl<P: CoiPort> Queues<P> {
    /// Queues a construct. `watch` is shown the signal of each of its plans before that can fire.
    ///
    /// # Safety
    /// This is a [valid construct](Construct), and its mapped data stays so until its signals fire.
    pub unsafe fn push(
        &self,
        (device, queue): (&Arc<Device<P>>, Queue),
        &Construct { action, maps, motions }: &Construct<'_>,
        operation: Option<&Arc<Operation>>,
        watch: impl Fn(&Signal),
    ) -> Result<(), Error> {
        let (stream, mut resolved) = (self.stream(device, queue)?, Resolved::default());
        let issue = Issuer { queues: self, stream: &stream, operation, watch };
        // SAFETY: the planners read only the items' pointers and values. The plans name only the
        // items' memory, in the ways that their map types say, and the kernel.
        unsafe {
            let (memory, resolved) = (RawMemory::new(), &mut resolved);
            match action {
                Action::Enter => issue.plan(|it| openmp::enter(it, &memory, maps, resolved)),
                Action::Exit => issue.plan(|it| openmp::exit(it, maps, resolved)),
                Action::Update => issue.plan(|it| openmp::update(it, motions)),
                Action::Launch(launch) => {
                    let kernel = launch.kernel_on(device)?;
                    issue.plan(|it| openmp::launch(it, &memory, maps, resolved, kernel))?;
                    issue.plan(|it| openmp::leave(it, maps, resolved))
                }
            }
        }
    }

    /// Queues a copy between two sections of one size, whether or not they are mapped.
    ///
    /// # Safety
    /// Until the signal that `watch` is shown fires, `host` is readable, or writable if it is the
    /// destination.
    pub unsafe fn push_copy(
        &self,
        (device, queue): (&Arc<Device<P>>, Queue),
        way: Way,
        (host, memory): (&Section<HostAddr>, &Section<DeviceAddr>),
        watch: impl Fn(&Signal),
    ) -> Result<(), Error> {
        device.check_within_allocation(memory.extent())?;
        let issue =
            Issuer { queues: self, stream: &*self.stream(device, queue)?, operation: None, watch };
        // SAFETY: the plan has no kernel, and its one copy is between these two sections.
        unsafe { issue.plan(|planning| openmp::copy(planning, way, host, memory)) }
    }

    /// Whether work that is still queued may write to any of the host's `bytes`.
    pub fn will_write(&self, bytes: Span<HostAddr>) -> bool {
        let is_pending = |(written, signal): &(Span<_>, Signal)| {
            !written.intersection(bytes).is_empty() && signal.peek().is_none()
        };
        self.writes.lock().iter().any(is_pending)
    }

    /// Whether the work of `queue` on `device` is over, or else that of all its queues.
    pub fn is_idle(&self, device: &Device<P>, queue: Option<Queue>) -> bool {
        self.streams(device, queue).iter().all(|stream| stream.is_idle())
    }

    /// Waits for the work that `awaited` has now, or else for that of all the device's queues. If
    /// `waiter` is given, that queue waits and the caller goes on.
    pub fn wait(
        &self,
        device: &Arc<Device<P>>,
        awaited: Option<Queue>,
        waiter: Option<Queue>,
    ) -> Result<(), Error> {
        let streams = self.streams(device, awaited);
        let Some(waiter) = waiter else { return streams.iter().try_for_each(|it| it.drain()) };
        for stream in streams {
            let Some(signal) = stream.pending() else { continue };
            let waiter = self.stream(device, waiter)?;
            if !Arc::ptr_eq(&waiter, &stream) {
                waiter.wait_for(signal);
            }
        }
        Ok(())
    }

    fn streams(&self, device: &Device<P>, queue: Option<Queue>) -> Vec<Arc<Stream<P>>> {
        let devices = self.devices.lock();
        let Some(OfDevice { streams, positions }) = devices.get(&device.index()) else {
            return Vec::new();
        };
        match queue {
            None => streams.clone(),
            Some(queue) => {
                Vec::from_iter(positions.get(&queue).map(|&it| Arc::clone(&streams[it])))
            }
        }
    }

    fn stream(&self, device: &Arc<Device<P>>, queue: Queue) -> Result<Arc<Stream<P>>, Error> {
        device.process().check()?;
        let mut devices = self.devices.lock();
        let new = || OfDevice { streams: Vec::new(), positions: BTreeMap::new() };
        let OfDevice { streams, positions } = devices.entry(device.index()).or_insert_with(new);
        let position = positions.get(&queue).copied().unwrap_or(positions.len() % MAX_STREAMS);
        if position == streams.len() {
            streams.push(Arc::new(Stream::new(device, None)?));
        }
        positions.insert(queue, position);
        Ok(Arc::clone(&streams[position]))
    }
}

/// Puts the plans of one operation on a stream.
struct Issuer<'a, P: CoiPort, W> {
    queues: &'a Queues<P>,
    stream: &'a Stream<P>,
    operation: Option<&'a Arc<Operation>>,
    watch: W,
}

impl<P: CoiPort, W: Fn(&Signal)> Issuer<'_, P, W> {
    /// # Safety
    /// The planner makes a [valid plan](crate::executor#a-valid-plan).
    unsafe fn plan(&self, planner: impl Planner) -> Result<(), Error> {
        // SAFETY: what a valid plan passes by value is readable.
        let issued = unsafe { self.stream.device().issue(self.operation, planner) }?;
        let signal = Signal::new();
        (self.watch)(&signal);
        if let copies @ [_, ..] = issued.plan().copies_out() {
            let mut writes = self.queues.writes.lock();
            writes.retain(|(_, signal)| signal.peek().is_none());
            writes.extend(copies.iter().map(|copy| (copy.host.extent(), signal.clone())));
        }
        // SAFETY: the plan is valid until it is concluded, which is before the signal fires.
        unsafe { self.stream.push(issued, None, &signal) };
        Ok(())
    }
}

impl<P: CoiPort> Default for Queues<P> {
    fn default() -> Self {
        Self { devices: Mutex::default(), writes: Mutex::default() }
    }
}

impl<P: CoiPort> fmt::Debug for Queues<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queues").finish_non_exhaustive()
    }
}
