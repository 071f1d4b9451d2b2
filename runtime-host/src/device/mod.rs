//! One running device, and the host's state for it.

mod inventory;
mod loaded;
mod loading;
mod memory;
mod queued;
mod workspace;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use offsim_domain::operation::Operation;
use offsim_domain::wire::{Greeting, StaticNames};
use offsim_domain::{ByteLen, CpuPool, DeviceAddr};
use offsim_linux::sync::Mutex;
use offsim_ports::observer::{Edge, Interest, Origin, Step};
use offsim_ports::{Cause, CoiError, CoiPort, SinkProgram, query};

use self::loaded::LoadedImages;
pub(crate) use self::queued::Issued;
pub(crate) use self::workspace::Workspace;
use self::workspace::Workspaces;
use crate::executor::{Executor, Planner, Process};
use crate::observers::{Notifier, Observers};
use crate::reorder::Scheduler;
use crate::reservation::{Reservation, Reserved};
use crate::{Error, Traffic};

/// A running device. Any number of threads may use it at once.
pub struct Device<P: CoiPort> {
    index: u32,
    /// The device's number in the backend. It differs from `index` if some devices are hidden.
    pub(crate) backend_index: u32,
    shared: Shared,
    /// Whether the observers have heard of the device's start, and so must hear of its end.
    is_announced: bool,
    /// The memory that the program has allocated with a routine, by its address.
    allocations: Mutex<BTreeMap<DeviceAddr, (ByteLen, P::Buffer)>>,
    images: LoadedImages<P>,
    pub(crate) cpus: Mutex<CpuPool>,
    pub(crate) workspaces: Workspaces<P>,
    // The handles above belong to the executor's process, so it is dropped last.
    pub(crate) executor: Executor<P>,
}

/// What all devices of a platform share.
#[derive(Clone, Default)]
pub(crate) struct Shared {
    pub(crate) observers: Observers,
    pub(crate) reservation: Option<Arc<dyn Reservation>>,
    /// There is a scheduler only if asynchronous work is to be reordered.
    pub(crate) scheduler: Option<Arc<Scheduler>>,
}

impl<P: CoiPort> Device<P> {
    /// Starts `program`. The observers hear of it only from [`Self::announce_start`].
    pub(crate) fn start(
        port: Arc<P>,
        (index, backend_index): (u32, u32),
        mut program: SinkProgram,
        shared: Shared,
    ) -> Result<Self, CoiError> {
        program.is_inspected = shared.observers.interest().contains(Interest::INSPECTION);
        let engine = port.engine(backend_index)?;
        let cpus = Mutex::new(CpuPool::new(port.engine_info(&engine)?.threads));
        Ok(Self {
            index,
            backend_index,
            shared,
            is_announced: false,
            allocations: Mutex::default(),
            images: LoadedImages::new(),
            cpus,
            workspaces: Workspaces::new(),
            executor: Executor::new(Process::start(port, &engine, &program)?),
        })
    }

    pub(crate) fn announce_start(&mut self) {
        self.is_announced = true;
        let (notifier, Process { port, handle, .. }) = (self.notifier(None), self.process());
        let inspector = notifier
            .wants(Interest::INSPECTION)
            .then(|| query::inspector(&**port, handle))
            .flatten();
        notifier.step(Edge::End, || Step::Start { inspector: inspector.as_ref() });
    }

    /// Stops the device, even while other threads are using it.
    pub(crate) fn stop(&self) {
        self.announce_stop();
        self.process().port.stop_process(&self.process().handle);
    }

    fn announce_stop(&self) {
        let notifier = self.notifier(None);
        if !(self.is_announced && notifier.wants(Interest::STEPS)) {
            return;
        }
        match self.process().check() {
            Ok(()) => notifier.step(Edge::Begin, || Step::Stop),
            Err(CoiError::ProcessDied(death)) if death.cause != Cause::Stopped => {
                notifier.step(Edge::Begin, || Step::Lost);
            }
            Err(_) => {}
        }
    }

    /// The number by which the program knows the device.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// Whether an observer is watching now. If so, the caller should describe its next directive
    /// as an [`Operation`].
    #[inline]
    pub fn is_observed(&self) -> bool {
        !self.shared.observers.interest().is_empty()
    }

    /// The number of the device's hardware threads.
    pub fn thread_count(&self) -> u32 {
        self.cpus.lock().size()
    }

    /// Refuses a device that belongs to the parent of a forked host. Its queued work never ends in
    /// the child, so the child must not wait for that.
    pub fn check_owner(&self) -> Result<(), Error> {
        Ok(self.process().check_owner()?)
    }

    #[inline]
    pub(crate) fn process(&self) -> &Process<P> {
        &self.executor.process
    }

    pub(crate) fn observers(&self) -> &Observers {
        &self.shared.observers
    }

    pub(crate) fn scheduler(&self) -> Option<&Arc<Scheduler>> {
        self.shared.scheduler.as_ref()
    }

    #[inline]
    pub(crate) fn notifier<'a>(&'a self, operation: Option<&'a Arc<Operation>>) -> Notifier<'a> {
        Notifier::new(&self.shared.observers, Origin { device: self.index, operation })
    }

    /// Reserves the device for one offload, if the program has a [`Reservation`] hook.
    #[inline]
    pub(crate) fn reserve(&self, waits: bool) -> Result<Option<Reserved>, Error> {
        let reserve = |hook| {
            Reserved::take(hook, self.backend_index, waits).ok_or(Error::NotReserved(self.index))
        };
        self.shared.reservation.as_ref().map(reserve).transpose()
    }

    /// Lends a workspace to `body`, if the device can be used.
    #[inline]
    pub(crate) fn with_workspace<T>(
        &self,
        body: impl FnOnce(&mut Workspace<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.process().check()?;
        self.workspaces.with(body)
    }

    /// Tells the sink who it is, and returns the id of its process.
    pub(crate) fn greet(&self, greeting: Greeting) -> Result<u32, Error> {
        self.with_workspace(|Workspace { execution, pipeline, .. }| {
            let write = |message: &mut _| greeting.write(message);
            // SAFETY: the request is a greeting.
            let reply = unsafe { execution.messages.query(self.process(), pipeline, 1, write) }?;
            Ok(reply[0] as u32)
        })
    }

    /// The device's addresses of the static variables called `names`, or 0 for one that it lacks.
    pub(crate) fn find_statics(&self, names: &[&[u8]]) -> Result<Vec<u64>, Error> {
        self.with_workspace(|Workspace { execution, pipeline, .. }| {
            let write = |message: &mut _| StaticNames::write(names.iter().copied(), message);
            // SAFETY: the request is a list of names, which the sink only looks up.
            unsafe { execution.messages.query(self.process(), pipeline, names.len(), write) }
        })
    }

    /// Carries out one plan, and gives the number of bytes that it has moved.
    ///
    /// # Safety
    /// The planner makes a [valid plan](crate::executor#a-valid-plan).
    #[inline]
    pub(crate) unsafe fn execute(
        &self,
        notifier: &Notifier<'_>,
        planner: impl Planner,
    ) -> Result<Traffic, Error> {
        self.with_workspace(|Workspace { execution, pipeline, .. }| {
            // SAFETY: the planner is passed on unchanged, so its plan is valid.
            unsafe { self.executor.execute(notifier, execution, pipeline, planner) }?;
            Ok(Traffic::of(&execution.plan))
        })
    }
}

impl<P: CoiPort> Drop for Device<P> {
    fn drop(&mut self) {
        self.announce_stop();
    }
}

impl<P: CoiPort> fmt::Debug for Device<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device").field("index", &self.index).finish_non_exhaustive()
    }
}
