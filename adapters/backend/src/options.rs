//! What a front end asks of its backend.

use offsim_domain::variables::Fault;
#[cfg(feature = "sim")]
use offsim_sim_device::Placement;

/// The settings that a front end passes to [`open`](crate::open). Each one that is set replaces
/// its environment variable.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The name of the backend.
    pub backend: Option<String>,
    /// The number of devices. COI ignores it, since its cards are as many as they are.
    pub devices: Option<u32>,
    /// The size of each device's memory in bytes. On COI it is a limit.
    pub memory: Option<u64>,
    /// The faults to inject, each with its value as a user would type it.
    pub faults: Vec<(Fault, String)>,
    /// The simulator calls this with the id of each device's process once that has ended, to
    /// remove the files that a killed process leaves behind.
    pub cleanup: Option<fn(u32)>,
    #[cfg(feature = "sim")]
    pub(crate) placement: Option<fn() -> Placement>,
}

#[cfg(feature = "sim")]
impl Options {
    /// Makes the simulator ask `placement` where each device is to run, as that device starts.
    ///
    /// # Safety
    /// A unified device runs in this process, so its port's safe methods can do whatever an image
    /// or an address lets them. If `placement` ever returns [`Placement::Unified`], every image
    /// that is loaded through the port must be sound to load and to unload here.
    pub unsafe fn set_placement(&mut self, placement: fn() -> Placement) {
        self.placement = Some(placement);
    }
}

/// The value of an environment variable without its surrounding space, unless that is blank.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

#[cfg(any(feature = "coi", feature = "external"))]
impl Options {
    /// Refuses what only the simulator can do, on behalf of the backend called `backend`.
    pub(crate) fn refuse_simulator_features(
        &self,
        backend: &'static str,
    ) -> Result<(), crate::OpenError> {
        if !self.faults.is_empty() {
            return Err(crate::OpenError::Faults(backend));
        }
        // Only a front end that sets a placement heeds the variable.
        #[cfg(feature = "sim")]
        if self.placement.is_some() && offsim_sim_device::Config::is_unified_wanted()? {
            let error = crate::OpenError::Unified(backend);
            return Err(error.in_variable(offsim_domain::variables::UNIFIED));
        }
        Ok(())
    }
}
