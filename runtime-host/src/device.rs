//! One running device, and the host's state for it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use offsim_domain::wire::RUN_FUNCTION;
use offsim_domain::{ByteLen, CpuPool, DeviceAddr};
use offsim_ports::{Cause, CoiError, CoiPort, SinkProgram};
use parking_lot::{Condvar, Mutex};

use crate::image::Loaded;
use crate::lane::{Lane, Lanes, Spares};
use crate::mappings::Mappings;
use crate::shuffle::Shuffle;
use crate::{Edge, Error, Observer, Reservation, Step};

/// A running device. Any number of threads may use it at once.
pub struct Device<P: CoiPort> {
    pub(crate) index: u32,
    /// Its number in the backend.
    pub(crate) engine: u32,
    pub(crate) mappings: Mutex<Mappings<P>>,
    /// Notified when a mapping is no longer in flight.
    pub(crate) landed: Condvar,
    /// Memory that the user has allocated explicitly.
    pub(crate) allocations: Mutex<BTreeMap<DeviceAddr, (ByteLen, P::Buffer)>>,
    pub(crate) loaded: Loaded<P>,
    pub(crate) cpus: Mutex<CpuPool>,
    pub(crate) hooks: Hooks,
    pub(crate) spares: Spares<P>,
    pub(crate) shuffle: Option<Arc<Shuffle>>,
    lanes: Lanes<P>,
    pub(crate) run_function: P::Function,
    // The handles above belong to these, so these are dropped last.
    pub(crate) process: P::Process,
    pub(crate) port: Arc<P>,
}

/// Those who have a say in what a device does.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) observer: Option<Arc<dyn Observer>>,
    pub(crate) reservation: Option<Arc<dyn Reservation>>,
    /// Whether one of the observers is a checker.
    pub(crate) is_checked: bool,
    /// Whether one of them is a checker or a profiler.
    pub(crate) wants_operations: bool,
}

impl<P: CoiPort> Device<P> {
    pub(crate) fn start(
        port: Arc<P>,
        index: u32,
        engine: u32,
        program: &SinkProgram,
        hooks: Hooks,
    ) -> Result<Self, CoiError> {
        let handle = port.engine(engine)?;
        let cpus = Mutex::new(CpuPool::new(port.engine_info(&handle)?.threads));
        let process = port.create_process(&handle, program)?;
        Ok(Self {
            index,
            engine,
            mappings: Mutex::default(),
            landed: Condvar::new(),
            allocations: Mutex::default(),
            loaded: Loaded::new(),
            cpus,
            hooks,
            spares: Spares::default(),
            shuffle: port.reordering_seed().map(Shuffle::new),
            lanes: Lanes::new(),
            run_function: port.find_function(&process, RUN_FUNCTION)?,
            process,
            port,
        })
    }

    /// The device's number in its engine.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// Whether a checker watches it.
    #[inline]
    pub fn is_checked(&self) -> bool {
        self.hooks.is_checked
    }

    /// Whether an observer needs each directive as an [`Operation`](crate::check::Operation).
    #[inline]
    pub fn wants_operations(&self) -> bool {
        self.hooks.wants_operations
    }

    /// Tells the observer that the device is about to stop, or has died.
    pub(crate) fn announce_stop(&self) {
        match self.step_observer().map(|_| self.check()) {
            Some(Ok(())) => self.tell(Edge::Begin, &Step::Stop),
            Some(Err(CoiError::ProcessDied(death))) if death.cause != Cause::Stopped => {
                self.tell(Edge::Begin, &Step::Abandon);
            }
            _ => {}
        }
    }

    /// The number of the device's hardware threads.
    pub fn thread_count(&self) -> u32 {
        self.cpus.lock().size()
    }

    /// The number of host ranges that have a copy on the device.
    pub fn mapping_count(&self) -> usize {
        self.mappings.lock().table.len()
    }

    /// Refuses a device that is dead, or is the parent's. It comes before any lock, which a forked
    /// child may have inherited from a thread that it does not have.
    #[inline]
    pub(crate) fn check(&self) -> Result<(), CoiError> {
        self.port.check_process(&self.process)
    }

    /// Refuses only a device that is the parent's. Nothing that is pending there will ever end here.
    pub(crate) fn check_owner(&self) -> Result<(), CoiError> {
        self.check().or_else(|error| if error == CoiError::Forked { Err(error) } else { Ok(()) })
    }

    /// Runs one operation in a lane of its own, if the device can be used.
    #[inline]
    pub(crate) fn in_lane<T>(
        &self,
        operation: impl FnOnce(&mut Lane<P>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.check()?;
        self.lanes.with(operation)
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
