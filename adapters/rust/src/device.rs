//! Offloading to one device.

use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::Pod;
use offsim_domain::intel::VarDesc;

use crate::kernel::offload;
use crate::{Arguments, Error, Resident, Runtime};

/// A running device. Clones name the same one, and any number of threads may offload at once.
#[derive(Clone, Debug)]
pub struct Device {
    pub(crate) runtime: Runtime,
    pub(crate) index: u32,
}

/// The bytes of arguments and results that have moved so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// To the device.
    pub bytes_sent: u64,
    /// To the host.
    pub bytes_received: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    sent: AtomicU64,
    received: AtomicU64,
}

impl Device {
    /// The device's number in its runtime.
    pub fn index(&self) -> u32 {
        self.index
    }

    /// Moves `arguments`, a tuple, to the device, runs `kernel` there, brings the results back and
    /// returns the kernel's value. If it is refused, or the kernel fails, the host's data is as it
    /// was.
    #[track_caller]
    pub fn offload<A: Arguments, R: Pod>(
        &self,
        arguments: A,
        kernel: A::Kernel<R>,
    ) -> Result<R, Error> {
        let place = Location::caller();
        offload(self, arguments, kernel).map_err(|error| error.in_offload(place))
    }

    /// Copies `data` to the device, where it stays from one offload to the next.
    pub fn resident<T: Pod>(&self, data: &[T]) -> Result<Resident<T>, Error> {
        Resident::new(self.clone(), data.to_vec())
    }

    /// What has moved to and from this device so far.
    pub fn traffic(&self) -> Traffic {
        let Counters { sent, received } = self.runtime.counters(self.index);
        Traffic { bytes_sent: sent.load(Relaxed), bytes_received: received.load(Relaxed) }
    }

    /// Carries out one offload. `overhead` bytes of `vars` are ours, and not the user's traffic.
    ///
    /// # Safety
    /// Each variable is valid for its direction, and the entry is sound to run on them.
    #[inline]
    pub(crate) unsafe fn execute(
        &self,
        entry: Option<u64>,
        vars: &[VarDesc<'_>],
        overhead: u64,
    ) -> Result<(), Error> {
        let device = self.runtime.engine().device(self.index.into());
        // SAFETY: the conditions are the caller's.
        let moved = device.and_then(|device| unsafe { device.offload(entry, vars) });
        let moved = moved
            .map_err(|error| Error::from_engine(&error).in_argument(entry.and(error.item())))?;
        let Counters { sent, received } = self.runtime.counters(self.index);
        sent.fetch_add(moved.sent.get() - overhead, Relaxed);
        received.fetch_add(moved.received.get(), Relaxed);
        Ok(())
    }
}
