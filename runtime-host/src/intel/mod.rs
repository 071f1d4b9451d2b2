//! Intel's dialect: a program's devices, with its tables, signal tags and stream handles.

mod offload;
mod parameters;
mod queues;
mod statics;
mod streams;

use std::fmt;
use std::sync::Arc;

use offsim_domain::intel::{self, Environment, Found, Init, Settings};
use offsim_domain::{DeviceAddr, HostAddr};
use offsim_ports::{CoiPort, SinkProgram};
use tracing::level_filters::LevelFilter;

pub use self::offload::{Clauses, Lease, Started};
use self::queues::Queues;
pub use self::statics::{HostTables, TablesId};
use self::statics::{Pairing, Registry};
pub use self::streams::StreamId;
use self::streams::Streams;
use crate::check::Checker;
use crate::{Code, Device, Engine, Error, Image, ImageId, Reporter, Reservation, console};

/// The host's side of a program that offloads in Intel's way.
///
/// Dropping it waits for the offloads that are queued. Each device then stops with its last handle.
pub struct Host<P: CoiPort> {
    // These wait for their offloads, so they are dropped first.
    streams: Streams<P>,
    cards: Box<[Card<P>]>,
    engine: Engine<P>,
    registry: Registry,
    reporter: Arc<Reporter>,
    init: Init,
    default_device: u32,
    options: Options,
}

/// What this dialect keeps for one device.
struct Card<P: CoiPort> {
    pairing: Pairing,
    queues: Queues<P>,
}

/// What a front end adds to the user's settings.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// A word for the front end's sink side.
    pub context: u64,
    /// Who decides whether a device may be used.
    pub reservation: Option<Arc<dyn Reservation>>,
    /// Is told the backend's number and the process of each device that has started.
    pub on_start: Option<fn(u32, u32)>,
    /// Looks for mapping bugs.
    pub checker: Option<Arc<Checker>>,
}

/// Reads Intel's environment variables for `port`, and prints a warning for each bad value.
pub fn read_settings(port: &impl CoiPort) -> Settings {
    let (settings, complaints) =
        Settings::read(&std::env::vars_os().collect(), port.engine_count());
    if !complaints.is_empty() {
        tracing::dispatcher::with_default(&console::diagnostics(LevelFilter::WARN), || {
            for complaint in &complaints {
                tracing::warn!("{complaint}");
            }
        });
    }
    settings
}

impl<P: CoiPort> Host<P> {
    /// A host with no device started. `program` is asked for the sink whenever one starts, and may
    /// add to its environment.
    pub fn new(
        port: P,
        settings: Settings,
        options: Options,
        program: impl Fn(&mut Environment) -> SinkProgram + Send + Sync + 'static,
    ) -> Self {
        let Settings { devices, stack_size, shows_output, forwarding, .. } = settings;
        let program = move |index| {
            let mut environment = forwarding.for_device(index);
            let mut program = program(&mut environment);
            program.environment = Some(environment);
            (program.stack_size, program.shows_output) = (stack_size, shows_output);
            program
        };
        let reporter = Arc::new(Reporter::new(settings.verbosity));
        let engine = Engine::new(port, program)
            .with_engines(devices)
            .with_observer(reporter.clone())
            .with_checker(options.checker.clone())
            .with_profiler_from_env()
            .with_reservation(options.reservation.clone());
        let card = |_| Card { pairing: Pairing::default(), queues: Queues::default() };
        Self {
            streams: Streams::default(),
            cards: (0..engine.device_count()).map(card).collect(),
            engine,
            registry: Registry::default(),
            reporter,
            init: settings.init,
            default_device: settings.default_device,
            options,
        }
    }

    /// The number of devices.
    #[inline]
    pub fn device_count(&self) -> u32 {
        self.engine.device_count()
    }

    /// The device that `OMP_DEFAULT_DEVICE` names.
    pub fn default_device(&self) -> u32 {
        self.default_device
    }

    /// What looks for mapping bugs, if anything does.
    #[inline]
    pub fn checker(&self) -> Option<&Checker> {
        self.options.checker.as_deref()
    }

    /// As [`Device::wants_operations`], for all of its devices.
    #[inline]
    pub fn wants_operations(&self) -> bool {
        self.engine.wants_operations()
    }

    /// What prints the reports.
    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// The device that `target(mic:number)` means: -1 is the first, and large numbers wrap around.
    #[inline]
    pub fn select(&self, number: i32) -> Result<u32, Error> {
        let wanted = if number == -1 { Ok(0) } else { u32::try_from(number) };
        let wanted = wanted.map_err(|_| Error::DeviceNumber(number))?;
        wanted.checked_rem(self.device_count()).ok_or(Error::NoDevices)
    }

    /// Starts all devices if `OFFLOAD_INIT` asks for that at the program's start.
    pub fn on_program_start(&self) -> Result<(), Error> {
        if self.init == Init::OnStart { self.start_all() } else { Ok(()) }
    }

    /// The device with this number: started, with every image loaded and every static paired.
    #[inline]
    pub fn device(&self, index: u32) -> Result<&Arc<Device<P>>, Error> {
        let device = self.start(index)?;
        if self.init == Init::OnOffloadAll {
            self.start_all()?;
        }
        Ok(device)
    }

    fn start_all(&self) -> Result<(), Error> {
        (0..self.device_count()).try_for_each(|index| self.start(index).map(drop))
    }

    #[inline]
    fn start(&self, index: u32) -> Result<&Arc<Device<P>>, Error> {
        // It is read first, so that the device has at least the images of this generation.
        let generation = self.registry.generation();
        let device = self.engine.device(index.into())?;
        let pairing = &self.cards[index as usize].pairing;
        if !pairing.is_up_to(generation) {
            self.pair(device, pairing, generation)?;
        }
        Ok(device)
    }

    /// Adds a library, which each device loads before its next operation.
    pub fn register_image(&self, image: Image) -> ImageId {
        let id = self.engine.register(image);
        self.registry.advance();
        id
    }

    /// Unloads a library. None of its code may be running.
    pub fn unregister_image(&self, id: ImageId) {
        self.engine.unregister(id, Code::Unload);
        self.registry.advance();
    }

    /// The association of the byte at `host`, and the device address of its start.
    pub fn describe(
        &self,
        index: u32,
        host: HostAddr,
    ) -> Result<Option<(Found, DeviceAddr)>, Error> {
        let mut found = None;
        let address = self.device(index)?.ask(|planning| {
            found = intel::describe(planning, host)?;
            Ok(())
        })?;
        Ok(found.zip(address))
    }

    /// Waits for the offloads that are queued, and destroys all streams.
    pub fn drain(&self) {
        self.streams.clear();
        self.cards.iter().for_each(|card| card.queues.clear());
    }

    /// Stops the devices that were started, at once, and prints the timers.
    pub fn stop(&self) {
        self.engine.stop();
        self.reporter.print_totals();
    }
}

impl<P: CoiPort> fmt::Debug for Host<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("engine", &self.engine).finish_non_exhaustive()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("context", &self.context).finish_non_exhaustive()
    }
}
