//! The devices of an OpenMP program, as the program numbers them.

use std::fmt;
use std::sync::Arc;

use offsim_ports::CoiPort;

use super::{HostSettings, Policy, Requirements};
use crate::{Device, Error, Platform};

/// OpenMP's `omp_initial_device`, which is another number for the host.
const INITIAL_DEVICE: i64 = -1;

/// The host's side of an OpenMP program.
pub struct Runtime<P: CoiPort, S> {
    platform: Platform<P>,
    settings: S,
    requirements: Requirements,
}

impl<P: CoiPort, S: HostSettings> Runtime<P, S> {
    /// A runtime for the devices of `platform`.
    pub fn new(platform: Platform<P>, settings: S) -> Self {
        Self { platform, settings, requirements: Requirements::default() }
    }

    /// The devices and the images.
    #[inline]
    pub fn platform(&self) -> &Platform<P> {
        &self.platform
    }

    /// The settings of the host's OpenMP library.
    #[inline]
    pub fn settings(&self) -> &S {
        &self.settings
    }

    /// What the program's files require.
    #[inline]
    pub fn requirements(&self) -> &Requirements {
        &self.requirements
    }

    /// The number of devices, which is also the host's device number.
    #[inline]
    pub fn device_count(&self) -> u32 {
        if self.settings.policy() == Policy::Disabled { 0 } else { self.platform.device_count() }
    }

    /// Whether the device number `number` means the host.
    #[inline]
    pub(super) fn is_host(&self, number: i64) -> bool {
        number == INITIAL_DEVICE || number == i64::from(self.device_count())
    }

    /// The device on which a construct with this device number runs, started and with every image
    /// loaded. There is none if the construct runs on the host.
    #[inline]
    pub fn device_for_construct(&self, number: i64) -> Result<Option<&Arc<Device<P>>>, Error> {
        match (self.settings.policy(), self.platform.device_count()) {
            (Policy::Mandatory, 0) => Err(Error::OffloadIsMandatory),
            (Policy::Disabled, _) | (_, 0) => Ok(None),
            _ if self.is_host(number) => Ok(None),
            _ => self.check_requirements(self.platform.device(number)?).map(Some),
        }
    }

    #[inline]
    fn check_requirements<'a>(
        &self,
        device: &'a Arc<Device<P>>,
    ) -> Result<&'a Arc<Device<P>>, Error> {
        match self.requirements.needing_unified_device() {
            Some(clause) if !device.is_unified() => Err(if device.could_be_unified() {
                Error::LateRequirement(clause)
            } else {
                Error::UnmetRequirement(clause)
            }),
            _ => Ok(device),
        }
    }

    /// The seed by which asynchronous work is to be reordered, if it is to be.
    pub fn reordering_seed(&self) -> Option<u64> {
        self.platform.scheduler().map(|scheduler| scheduler.seed())
    }
}

impl<P: CoiPort, S> fmt::Debug for Runtime<P, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("platform", &self.platform).finish_non_exhaustive()
    }
}
