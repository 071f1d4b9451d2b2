//! Running the entries that modules have registered.

use std::sync::OnceLock;

use offsim_domain::wire::{Failure, Greeting};
use offsim_runtime_sink::{Kernels, Region, Sampling, Tables, stdio};

use crate::run::Run;
use crate::{openmp, tables};

/// The backend's number of this device.
pub(crate) static PHYSICAL_DEVICE: OnceLock<u32> = OnceLock::new();
/// This device's number in the host's program, and the number of devices.
pub(crate) static IDENTITY: OnceLock<Greeting> = OnceLock::new();

type Entry = unsafe extern "C" fn(*mut Run<'_, '_>);

pub(crate) struct Entries {
    sampling: Option<Sampling>,
}

impl Entries {
    pub(crate) fn on(physical_device: u32) -> Self {
        PHYSICAL_DEVICE.get_or_init(|| physical_device);
        Self { sampling: Sampling::from_env() }
    }
}

impl Kernels for Entries {
    unsafe fn greet(&self, greeting: Greeting) {
        IDENTITY.get_or_init(|| greeting);
        // The program's constructors, and its `main`, may have printed.
        stdio::flush_pending();
        stdio::buffer_by_line();
    }

    #[inline]
    fn with_tables<T>(&self, body: impl FnOnce(&Tables) -> T) -> T {
        tables::with_current(body)
    }

    #[inline]
    fn sampling(&self) -> Option<&Sampling> {
        self.sampling.as_ref()
    }

    #[inline]
    unsafe fn run_region(&self, entry: u64, region: &mut Region<'_>) -> Result<(), Failure> {
        openmp::apply_new_settings();
        let (entry, mut run) = (
            std::ptr::with_exposed_provenance::<()>(entry as usize),
            Run { region, outcome: Ok(()) },
        );
        // SAFETY: the address comes from a module's table of entries, which by the ABI holds
        // functions of this type. The host's program has asked for this entry, with variables that
        // match it.
        unsafe { std::mem::transmute::<*const (), Entry>(entry)(&raw mut run) };
        stdio::flush_pending();
        run.outcome
    }
}
