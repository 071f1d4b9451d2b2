//! The backends that come with offsim.

use crate::registration::Registration;

/// In the order in which they become the default.
pub(crate) static BUILT_IN: &[Registration] = &[
    #[cfg(feature = "sim")]
    simulator::REGISTRATION,
    #[cfg(feature = "coi")]
    coi::REGISTRATION,
];

#[cfg(feature = "sim")]
mod simulator {
    use offsim_sim_device::{Config, SimSink, Simulator};

    use crate::registration::Registration;
    use crate::{OpenError, Options, Port, Sink, port};

    pub(super) const REGISTRATION: Registration = Registration { name: "sim", open, connect };

    fn open(options: &Options) -> Result<Port, OpenError> {
        let config = Config::from_env_or(options.devices, options.memory, &options.faults)?;
        let mut simulator = Simulator::new(config).with_cleanup(options.cleanup.unwrap_or(drop));
        if let Some(placement) = options.placement {
            // SAFETY: only the `unsafe` `Options::set_placement` sets this, under the same condition.
            simulator = unsafe { simulator.with_placement(placement) };
        }
        Ok(port::of_simulator(simulator))
    }

    /// # Safety
    /// No other thread may be running.
    unsafe fn connect(name: &str) -> Option<Sink> {
        // SAFETY: our caller has no other thread, so nothing reads the environment as it changes.
        unsafe { SimSink::connect(name) }.map(Sink::new)
    }
}

#[cfg(feature = "coi")]
mod coi {
    use offsim_coi::{Coi, CoiSink};

    use crate::registration::Registration;
    use crate::{OpenError, Options, Port, Sink, port};

    const NAME: &str = "coi";
    pub(super) const REGISTRATION: Registration = Registration { name: NAME, open, connect };

    fn open(options: &Options) -> Result<Port, OpenError> {
        options.refuse_simulator_features(NAME)?;
        Ok(port::of_coi(Coi::new().with_memory(options.memory.unwrap_or(u64::MAX))))
    }

    /// # Safety
    /// No other thread may be running.
    unsafe fn connect(name: &str) -> Option<Sink> {
        // SAFETY: our caller has no other thread, so nothing reads the environment as it changes.
        unsafe { CoiSink::connect(name) }.map(Sink::new)
    }
}
