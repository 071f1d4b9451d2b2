//! Backends from other crates.

use std::error::Error;

use offsim_domain::read_size;
use offsim_domain::variables::{DEVICES, Fault, MEMORY};
use offsim_ports::{CoiPort, SinkPort};

use crate::options::variable;
use crate::registration::Registration;
use crate::{OpenError, Options, Port, Sink, port};

/// A backend that another crate provides. Once it is passed to [`register!`](crate::register),
/// every front end in the same executable or shared library can run on it.
///
/// # Safety
/// The front ends offer safe interfaces, and their sinks run whatever function a request names.
/// So the two sides must keep the contracts of [`CoiPort`] and [`SinkPort`]. In particular:
///
/// - the sink passes a run function only an input that the host gave to [`CoiPort::run`] for that
///   function and that process, unchanged and at most once;
/// - the process that the port starts runs the [program](offsim_ports::SinkProgram) that was asked
///   for, and [`connect`](Self::connect) returns a sink in no other process;
/// - each buffer's address is that of memory of its size and alignment in that process, which
///   nothing else uses, and each symbol's address is that symbol's;
/// - an event fires only when its work has stopped using the host's memory.
pub unsafe trait Backend {
    /// The name by which `OFFSIM_BACKEND` selects this backend. Case does not matter.
    const NAME: &'static str;

    /// The host's side.
    type Port: CoiPort;

    /// The device's side.
    type Sink: SinkPort + 'static;

    /// Opens the host's side. The user sees the message of an error.
    fn open(settings: &Settings) -> Result<Self::Port, Box<dyn Error + Send + Sync>>;

    /// Connects to the host, if this backend's port has started this process as the sink called
    /// `name`. Every process calls it as it starts, hosts too, so it must return `None` quickly.
    ///
    /// # Safety
    /// No other thread may be running, so that the backend can change the environment.
    unsafe fn connect(name: &str) -> Option<Self::Sink>;
}

/// What the user has asked of a [`Backend`], in the program or in the environment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// The number of devices (`OFFSIM_DEVICES`). A backend for real hardware takes it as a limit.
    pub devices: Option<u32>,
    /// The size of each device's memory in bytes (`OFFSIM_MEMORY`), or again a limit.
    pub memory: Option<u64>,
}

/// Links a [`Backend`] into the program. Write `offsim_backend::register!(MyBackend);` once, beside
/// the backend's type.
///
/// Rust leaves a crate out of a program that never mentions it. A program that only selects the
/// backend by name therefore needs the line `use my_backend as _;`.
#[macro_export]
macro_rules! register {
    ($backend:ty) => {
        const _: () = {
            #[$crate::__private::linkme::distributed_slice($crate::__private::OFFSIM_BACKENDS)]
            #[linkme(crate = $crate::__private::linkme)]
            static REGISTRATION: $crate::__private::Registration =
                $crate::__private::Registration::of::<$backend>();
        };
    };
}

/// Every registered backend, in an order that the linker chooses.
#[linkme::distributed_slice]
pub static OFFSIM_BACKENDS: [Registration];

impl Registration {
    /// The registration of `B`.
    pub const fn of<B: Backend>() -> Self {
        Self { name: B::NAME, open: open::<B>, connect: connect::<B> }
    }
}

fn open<B: Backend>(options: &Options) -> Result<Port, OpenError> {
    options.refuse_simulator_features(B::NAME)?;
    let is_set = |name: &&str| variable(name).is_some_and(|it| !it.eq_ignore_ascii_case("off"));
    if let Some(name) = Fault::ALL.map(Fault::variable).into_iter().find(is_set) {
        return Err(OpenError::Faults(B::NAME).in_variable(name));
    }
    let settings = Settings {
        devices: setting(options.devices, DEVICES, "a number of devices", |it| it.parse().ok())?,
        memory: setting(options.memory, MEMORY, "a size, such as `512MiB` or `1.5G`", read_size)?,
    };
    match B::open(&settings) {
        Ok(port) => Ok(port::of_external(port)),
        Err(cause) => Err(OpenError::External { backend: B::NAME, cause: cause.to_string() }),
    }
}

/// The value that the program has `given`, or else that of the variable called `name`.
fn setting<T>(
    given: Option<T>,
    name: &'static str,
    expected: &'static str,
    parse: fn(&str) -> Option<T>,
) -> Result<Option<T>, OpenError> {
    match (given, variable(name)) {
        (None, Some(value)) => match parse(&value) {
            None => Err(OpenError::Value { value, expected }.in_variable(name)),
            parsed => Ok(parsed),
        },
        (given, _) => Ok(given),
    }
}

/// # Safety
/// No other thread may be running.
unsafe fn connect<B: Backend>(name: &str) -> Option<Sink> {
    // SAFETY: our caller has no other thread, which is all that `Backend::connect` requires.
    unsafe { B::connect(name) }.map(Sink::new)
}
