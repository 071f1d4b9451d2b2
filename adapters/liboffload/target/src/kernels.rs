//! Running the entries that modules have registered.

use std::sync::{Arc, OnceLock};

use offsim_domain::wire::{Failure, Greeting};
use offsim_runtime_sink::{Kernels, Region, Sampling, Tables, stdio};

use crate::{openmp, tables};

/// The backend's number of this device.
pub(crate) static ENGINE: OnceLock<u32> = OnceLock::new();
/// What the host has said that this device is.
pub(crate) static IDENTITY: OnceLock<Greeting> = OnceLock::new();

/// `OFFLOAD`: one run of an entry.
pub(crate) struct Run<'run, 'call> {
    pub(crate) region: &'run mut Region<'call>,
    /// What went wrong after the kernel.
    pub(crate) outcome: Result<(), Failure>,
}

type Entry = unsafe extern "C" fn(*mut Run<'_, '_>);

pub(crate) struct Entries {
    sampling: Option<Sampling>,
}

impl Entries {
    pub(crate) fn on(engine: u32) -> Self {
        ENGINE.get_or_init(|| engine);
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
    fn tables(&self) -> Arc<Tables> {
        tables::current()
    }

    #[inline]
    fn sampling(&self) -> Option<&Sampling> {
        self.sampling.as_ref()
    }

    #[inline]
    unsafe fn run_region(&self, entry: u64, region: &mut Region<'_>) -> Result<(), Failure> {
        openmp::catch_up();
        let (entry, mut run) = (
            std::ptr::with_exposed_provenance::<()>(entry as usize),
            Run { region, outcome: Ok(()) },
        );
        // SAFETY: a table of entries holds such functions, and the host vouches for this call.
        unsafe { std::mem::transmute::<*const (), Entry>(entry)(&raw mut run) };
        stdio::flush_pending();
        run.outcome
    }
}
