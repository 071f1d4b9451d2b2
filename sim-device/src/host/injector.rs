//! Counting allocations and launches, to fail the ones that were asked for.

use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use offsim_domain::{ByteLen, SplitMix64};
use offsim_ports::{Cause, CoiError};

use super::link::Link;
use crate::{Config, Fault};

/// The most microseconds by which a launch is delayed when threads take turns.
const MAX_JITTER: u64 = 1000;

/// The counts of one simulator, over all of its devices.
#[derive(Debug)]
pub(super) struct Injector {
    config: Config,
    allocations: AtomicU64,
    launches: AtomicU64,
    last_launcher: AtomicUsize,
}

impl Injector {
    /// There is none unless it would have something to do.
    pub(super) fn new(config: Config) -> Option<Self> {
        let faults = config.faults();
        let is_needed =
            faults.failed_allocation.or(faults.lost_launch).is_some() || faults.seed.is_some();
        let (allocations, launches, last_launcher) = Default::default();
        is_needed.then_some(Self { config, allocations, launches, last_launcher })
    }

    /// The failure is that of a full device, so it takes the path that a real one would.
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

    #[cold]
    pub(super) fn launch(&self, link: &Link) -> Result<(), CoiError> {
        link.check()?;
        let (faults, number) = (self.config.faults(), self.launches.fetch_add(1, Relaxed) + 1);
        if NonZeroU64::new(number) == faults.lost_launch {
            link.condemn(Cause::Lost(number), None);
            return Err(link.death(None));
        }
        // SAFETY: it has no conditions.
        let thread = unsafe { libc::pthread_self() } as usize;
        if let Some(seed) = faults.seed
            && self.last_launcher.swap(thread, Relaxed) != thread
        {
            let jitter = SplitMix64::new(seed).with(number).next_u64() % MAX_JITTER;
            std::thread::sleep(Duration::from_micros(jitter));
        }
        Ok(())
    }
}
