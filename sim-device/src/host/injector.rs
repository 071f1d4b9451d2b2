//! Counting allocations and launches, to fail the ones that were asked for.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use offsim_domain::variables::Fault;
use offsim_domain::{ByteLen, SplitMix64};
use offsim_ports::{Cause, CoiError};

use super::link::Link;
use crate::config::Config;

/// The most microseconds by which a launch is delayed when threads take turns.
const MAX_JITTER: u64 = 1000;

/// The counts of one simulator, over all of its devices.
#[derive(Debug)]
pub(super) struct Injector {
    config: Config,
    allocations: AtomicU64,
    launches: AtomicU64,
    /// The thread that launched the last kernel.
    last_launcher: AtomicU64,
}

impl Injector {
    /// An injector, if `config` asks for any fault that needs one.
    pub(super) fn new(config: Config) -> Option<Self> {
        let faults = config.faults();
        let is_needed =
            faults.failed_allocation.or(faults.lost_launch).is_some() || faults.seed.is_some();
        let (allocations, launches, last_launcher) = Default::default();
        is_needed.then_some(Self { config, allocations, launches, last_launcher })
    }

    /// Counts an allocation. The injected failure is that of a full device, so it takes the
    /// path that a real one would.
    #[cold]
    pub(super) fn allocate(&self, requested: ByteLen) -> Result<(), CoiError> {
        let number = self.allocations.fetch_add(1, Relaxed) + 1;
        if NonZeroU64::new(number) != self.config.faults().failed_allocation {
            return Ok(());
        }
        let variable = Fault::FailAllocation.variable();
        tracing::warn!("allocation {number} fails, as --fail-allocation ({variable}) asks");
        Err(CoiError::OutOfMemory { requested, free: ByteLen::ZERO, total: self.config.memory() })
    }

    /// Counts a launch, and loses the device or delays the launch if that was asked for.
    #[cold]
    pub(super) fn launch(&self, link: &Link) -> Result<(), CoiError> {
        link.check()?;
        let (faults, number) = (self.config.faults(), self.launches.fetch_add(1, Relaxed) + 1);
        if NonZeroU64::new(number) == faults.lost_launch {
            link.kill(Cause::Lost(number), None);
            return Err(link.death(None));
        }
        let thread = offsim_linux::thread::current_handle();
        if let Some(seed) = faults.seed
            && self.last_launcher.swap(thread, Relaxed) != thread
        {
            let jitter = SplitMix64::new(seed).with(number).next_u64() % MAX_JITTER;
            std::thread::sleep(Duration::from_micros(jitter));
        }
        Ok(())
    }
}
