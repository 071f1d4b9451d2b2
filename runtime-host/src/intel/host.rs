//! The host's side of a program that offloads in Intel's way.

use std::fmt;
use std::sync::Arc;

use offsim_domain::intel::{self, Environment, Found, Init, Settings};
use offsim_domain::wire::Greeting;
use offsim_domain::{DeviceAddr, HostAddr};
use offsim_ports::observer::ImageId;
use offsim_ports::{CoiPort, SinkProgram};
use tracing::level_filters::LevelFilter;

use super::queues::Queues;
use super::report::Reporter;
use super::statics::{HostTables, Pairing, Registry, TablesId};
use super::streams::Streams;
use crate::{Code, Device, Error, Image, Observers, Platform, Reservation, Signal, console};

/// The host's side of a program that offloads in Intel's way.
///
/// Dropping it waits for the offloads that are queued. Each device then stops with its last handle.
pub struct Host<P: CoiPort> {
    // Streams and queues wait for their offloads, so they are dropped before the platform.
    streams: Streams<P>,
    cards: Box<[Card<P>]>,
    pub(super) platform: Platform<P>,
    pub(super) registry: Registry,
    reporter: Arc<Reporter>,
    init: Init,
    default_device: u32,
    context: u64,
    on_start: Option<fn(u32, u32)>,
}

/// What this model keeps for one device, which Intel calls a card.
struct Card<P: CoiPort> {
    pairing: Pairing,
    queues: Queues<P>,
}

/// What a front end adds to the user's settings.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// A word that each device's sink is greeted with. Its meaning is the front end's own.
    pub context: u64,
    /// Decides whether a device may be used.
    pub reservation: Option<Arc<dyn Reservation>>,
    /// Is told the backend's number and the process identity of each device that has started.
    pub on_start: Option<fn(u32, u32)>,
    /// Are told what the devices do.
    pub observers: Observers,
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
    /// A host with no device started. `program` is asked for the sink whenever a device starts,
    /// and may add to that device's environment.
    pub fn new(
        port: P,
        settings: Settings,
        Options { context, reservation, on_start, observers }: Options,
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
        let platform = Platform::new(port, program)
            .with_devices(devices)
            .with_observers(
                Observers::default().with(Some(Arc::clone(&reporter))).followed_by(observers),
            )
            .with_reservation(reservation);
        let card = |_| Card { pairing: Pairing::default(), queues: Queues::default() };
        Self {
            streams: Streams::default(),
            cards: (0..platform.device_count()).map(card).collect(),
            platform,
            registry: Registry::default(),
            reporter,
            init: settings.init,
            default_device: settings.default_device,
            context,
            on_start,
        }
    }

    /// The number of devices.
    #[inline]
    pub fn device_count(&self) -> u32 {
        self.platform.device_count()
    }

    /// The device that `OMP_DEFAULT_DEVICE` names.
    pub fn default_device(&self) -> u32 {
        self.default_device
    }

    /// Whether an observer is watching now. If so, the caller should
    /// [describe](super::describe_variables) its next offload.
    #[inline]
    pub fn is_observed(&self) -> bool {
        self.platform.is_observed()
    }

    /// The observer that prints Intel's reports.
    pub fn reporter(&self) -> &Reporter {
        &self.reporter
    }

    /// The streams that the program knows by their handles.
    pub fn streams(&self) -> &Streams<P> {
        &self.streams
    }

    #[inline]
    pub(super) fn queues(&self, device: u32) -> &Queues<P> {
        &self.cards[device as usize].queues
    }

    /// The device that `target(mic:number)` means: -1 is the first, and large numbers wrap around.
    #[inline]
    pub fn select(&self, number: i32) -> Result<u32, Error> {
        let wanted = if number == -1 { Ok(0) } else { u32::try_from(number) };
        let wanted = wanted.map_err(|_| Error::DeviceNumber(number))?;
        wanted.checked_rem(self.device_count()).ok_or(Error::NoDevices)
    }

    /// Starts all devices, if `OFFLOAD_INIT` asks for that at the program's start.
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
        // The generation is read first, so that the device has at least that generation's images.
        let generation = self.registry.generation();
        let device = self.platform.device(index.into())?;
        let pairing = &self.cards[index as usize].pairing;
        if !pairing.is_up_to(generation) {
            pairing.update(device, &self.registry, generation, || self.greet(device))?;
        }
        Ok(device)
    }

    /// Tells a new device who it is.
    fn greet(&self, device: &Device<P>) -> Result<(), Error> {
        let (index, count) = (device.index(), self.device_count());
        let greeting = Greeting { index, count, context: self.context };
        let process = device.greet(greeting)?;
        self.on_start.inspect(|tell| tell(device.backend_index, process));
        Ok(())
    }

    /// Adds a library, which each device loads before its next operation.
    pub fn register_image(&self, image: Image) -> ImageId {
        let id = self.platform.register(image);
        self.registry.advance();
        id
    }

    /// Unloads a library. None of its code may be running.
    pub fn unregister_image(&self, id: ImageId) {
        self.platform.unregister(id, Code::Unload);
        self.registry.advance();
    }

    /// Adds a module's tables. Each device pairs the statics before its next operation.
    ///
    /// # Safety
    /// Until the tables are unregistered, each static has the size of the sink's of that name.
    pub unsafe fn register_tables(&self, tables: HostTables) -> TablesId {
        self.registry.add(tables)
    }

    /// Removes a module's tables.
    pub fn unregister_tables(&self, id: TablesId) {
        self.registry.remove(id);
    }

    /// The association that has the byte at `host`, and the device address of its start.
    pub fn describe(
        &self,
        index: u32,
        host: HostAddr,
    ) -> Result<Option<(Found, DeviceAddr)>, Error> {
        let mut found = None;
        let address = self.device(index)?.consult_table(|planning| {
            found = intel::describe(planning, host)?;
            Ok(())
        })?;
        Ok(found.zip(address))
    }

    /// The signal of the last offload on a device that had this tag.
    pub fn signal(&self, device: u32, tag: HostAddr) -> Result<Signal, Error> {
        let signal = self.cards.get(device as usize).and_then(|card| card.queues.signal(tag));
        let signal = signal.ok_or(Error::SignalNotSet { tag, device })?;
        if !signal.has_ended() {
            self.platform.device(device.into())?.process().check_owner()?;
        }
        Ok(signal)
    }

    /// Waits for the offloads that are queued, and destroys all streams.
    pub fn drain(&self) {
        self.streams.clear();
        self.cards.iter().for_each(|card| card.queues.clear());
    }

    /// Stops the devices that were started, at once, and prints the timers.
    pub fn stop(&self) {
        self.platform.stop();
        self.reporter.print_totals();
    }
}

impl<P: CoiPort> fmt::Debug for Host<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("platform", &self.platform).finish_non_exhaustive()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("context", &self.context).finish_non_exhaustive()
    }
}
