//! The device's process.

mod memory;
mod overflow;
mod serve;

use offsim_ports::{RunFunction, SinkPort};

use crate::LoadError;
use crate::checked::DeviceApi;
use crate::wire::{Identity, SINK_VARIABLE};

/// A COI device's connection to its host.
///
/// COI finds a run function among the process's dynamic symbols, so the sink must export
/// `offsim_coi_run`. A `cdylib` does. An executable needs this line in its build script:
///
/// ```
/// println!("cargo::rustc-link-arg=-Wl,--export-dynamic-symbol=offsim_coi_run");
/// ```
#[derive(Debug)]
pub struct CoiSink {
    api: DeviceApi,
    identity: Identity,
}

/// Why a process cannot be a sink.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// No host started it as one.
    #[error("this program runs on a device: offsim's host starts it, through COI")]
    NoHost,
    /// `libcoi_device` cannot be used.
    #[error(transparent)]
    Library(#[from] LoadError),
}

impl CoiSink {
    /// The connection, if this process was started as the sink called `name`.
    ///
    /// A device that cannot set itself up says why on standard error and exits. Its host then
    /// reports the exit.
    ///
    /// # Safety
    /// No other thread is running, since this changes the environment. The process is given over
    /// to its host, which may run any code in it and change any of its memory.
    pub unsafe fn connect(name: &str) -> Option<Self> {
        Identity::from_environment().filter(|identity| identity.name == name)?;
        // SAFETY: no other thread is running to use the environment, and the caller gives the
        // process over to its host.
        Some(unsafe { Self::connect_unconditionally() }.unwrap_or_else(|error| {
            eprintln!("offsim: error: the device {error}");
            std::process::exit(1)
        }))
    }

    /// The connection of a program that is nothing but a sink, whatever name the host gave it.
    ///
    /// # Safety
    /// No other thread is using the environment, since this changes it. The process is given over
    /// to its host, which may run any code in it and change any of its memory.
    pub unsafe fn connect_unconditionally() -> Result<Self, ConnectError> {
        let identity = Identity::from_environment().ok_or(ConnectError::NoHost)?;
        // The variable must not reach a kernel's children.
        // SAFETY: no other thread is using the environment.
        unsafe { std::env::remove_var(SINK_VARIABLE) };
        Ok(Self { api: DeviceApi::open()?, identity })
    }
}

impl SinkPort for CoiSink {
    fn engine_index(&self) -> u32 {
        self.identity.index
    }

    fn engine_count(&self) -> u32 {
        self.identity.count
    }

    fn serve(self, functions: &[RunFunction<'_>]) -> ! {
        serve::serve(self.api, functions)
    }
}

/// Makes the executable that expands this a device when it is started as the COI sink called
/// `$name`, by calling `$main` with the [`CoiSink`] before `main` runs.
#[macro_export]
macro_rules! sink_constructor {
    ($name:expr, $main:expr) => {
        const _: () = {
            extern "C" fn become_device_if_asked() {
                // SAFETY: constructors run before the program has started any thread, and a
                // process that becomes a device never runs its own `main`.
                if let Some(sink) = unsafe { $crate::CoiSink::connect($name) } {
                    let main: fn($crate::CoiSink) -> ! = $main;
                    main(sink)
                }
            }
            $crate::before_main!(become_device_if_asked);
        };
    };
}
