//! The settings of the simulated devices.

use std::fmt::Display;

use offsim_domain::variables::{self, Fault};
use offsim_domain::{ByteLen, read_switch};

use crate::faults::Faults;
use crate::setting::{ConfigError, MAX_DEVICES, MAX_MEMORY};

/// The number, the size and the faults of the simulated devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    devices: u32,
    memory: ByteLen,
    faults: Faults,
}

impl Default for Config {
    /// Four devices, as LLVM's runtime has, with 16 GiB each. Only memory in use is resident.
    fn default() -> Self {
        Self { devices: 4, memory: ByteLen::new(16 << 30), faults: Faults::default() }
    }
}

impl Config {
    /// Whether the environment asks for unified devices. Only a front end can provide them.
    pub fn is_unified_wanted() -> Result<bool, ConfigError> {
        let text = std::env::var_os(variables::UNIFIED).unwrap_or_default();
        Ok(read_switch(variables::UNIFIED, &text.to_string_lossy())?)
    }

    /// The default settings, changed by each environment variable that is set and not blank.
    pub fn from_env() -> Result<Self, ConfigError> {
        Self::from_env_or(None::<u32>, None::<u64>, &[])
    }

    /// As [`from_env`](Self::from_env), but a setting that is given here replaces its variable.
    /// It is read as if a user had typed it.
    pub fn from_env_or(
        devices: Option<impl Display>,
        memory: Option<impl Display>,
        faults: &[(Fault, String)],
    ) -> Result<Self, ConfigError> {
        Self { faults: Faults::from_env_or(faults)?, ..Self::default() }
            .with_setting(devices, variables::DEVICES, Self::parse_devices)?
            .with_setting(memory, variables::MEMORY, Self::parse_memory)
    }

    fn with_setting(
        self,
        given: Option<impl Display>,
        variable: &'static str,
        parse: fn(Self, &str) -> Result<Self, ConfigError>,
    ) -> Result<Self, ConfigError> {
        match (given, std::env::var_os(variable).unwrap_or_default().to_string_lossy().trim()) {
            (Some(given), _) => parse(self, &given.to_string()),
            (None, "") => Ok(self),
            (None, text) => {
                parse(self, text).map_err(|cause| ConfigError::Variable(variable, cause.into()))
            }
        }
    }

    /// These settings, with this many devices.
    pub fn with_devices(self, devices: u32) -> Result<Self, ConfigError> {
        let config = (devices <= MAX_DEVICES).then_some(Self { devices, ..self });
        config.ok_or_else(|| ConfigError::Devices(devices.to_string()))
    }

    /// These settings, with this many bytes on each device.
    pub fn with_memory(self, bytes: u64) -> Result<Self, ConfigError> {
        let config = Self { memory: ByteLen::new(bytes), ..self };
        let config = (1..=MAX_MEMORY).contains(&bytes).then_some(config);
        config.ok_or_else(|| ConfigError::Memory(bytes.to_string()))
    }

    fn parse_devices(self, text: &str) -> Result<Self, ConfigError> {
        let config = text.trim().parse().ok().and_then(|devices| self.with_devices(devices).ok());
        config.ok_or_else(|| ConfigError::Devices(text.to_owned()))
    }

    fn parse_memory(self, text: &str) -> Result<Self, ConfigError> {
        let config = offsim_domain::read_size(text).and_then(|bytes| self.with_memory(bytes).ok());
        config.ok_or_else(|| ConfigError::Memory(text.to_owned()))
    }

    /// The number of devices.
    pub fn devices(self) -> u32 {
        self.devices
    }

    /// The faults that are asked for.
    pub fn faults(self) -> Faults {
        self.faults
    }

    /// The total size that one device's buffers may have.
    pub fn memory(self) -> ByteLen {
        self.memory
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_people_type_them() {
        let sizes = [
            ("4096", 4096),
            ("1M", 1 << 20),
            ("1 MiB", 1 << 20),
            ("1.5gb", 3 << 29),
            (" 64k\r\n", 64 << 10),
            ("1TiB", 1 << 40),
        ];
        for (text, bytes) in sizes {
            assert_eq!(Config::default().parse_memory(text).unwrap().memory().get(), bytes);
        }
    }

    #[test]
    fn a_bad_value_is_quoted_in_its_error() {
        for text in ["0", "-1G", "lots", "1,5G", "2T", "99999999999999999999G", ""] {
            assert_eq!(Config::default().parse_memory(text), Err(ConfigError::Memory(text.into())));
        }
        for text in ["65", "-1", "2.0", "four"] {
            let error = ConfigError::Devices(text.into());
            assert_eq!(Config::default().parse_devices(text), Err(error));
        }
    }
}
