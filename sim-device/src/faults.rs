//! The faults that a user can ask the simulator for.

use std::num::NonZeroU64;
use std::time::Duration;

use offsim_domain::read_count;
use offsim_domain::variables::Fault;

use crate::setting::ConfigError;

/// The faults that are asked for, and the time that a kernel is given. By default there are none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Faults {
    /// The allocation that finds its device full, counted over all devices.
    pub failed_allocation: Option<NonZeroU64>,
    /// The launch that finds its device gone, counted over all devices.
    pub lost_launch: Option<NonZeroU64>,
    /// The seed from which unordered work is delayed and reordered.
    pub seed: Option<u64>,
    /// How long one kernel may run before its device is ended.
    pub timeout: Option<Duration>,
}

impl Faults {
    /// Reads each setting as a user types it: from `given`, or else from its variable.
    pub fn from_env_or(given: &[(Fault, String)]) -> Result<Self, ConfigError> {
        Fault::ALL.into_iter().try_fold(Self::default(), |faults, fault| {
            let inherited = std::env::var_os(fault.variable()).unwrap_or_default();
            match (given.iter().rfind(|it| it.0 == fault), inherited.to_string_lossy().trim()) {
                (Some((_, text)), _) => faults.with(fault, text),
                (None, "") => Ok(faults),
                (None, text) => faults
                    .with(fault, text)
                    .map_err(|cause| ConfigError::Variable(fault.variable(), cause.into())),
            }
        })
    }

    fn with(mut self, fault: Fault, text: &str) -> Result<Self, ConfigError> {
        let refusal = |error: fn(String) -> ConfigError| error(text.to_owned());
        let ordinal =
            || read_count(text).and_then(NonZeroU64::new).ok_or(refusal(ConfigError::Ordinal));
        match fault {
            _ if text.trim().eq_ignore_ascii_case("off") => {}
            Fault::FailAllocation => self.failed_allocation = Some(ordinal()?),
            Fault::LoseDevice => self.lost_launch = Some(ordinal()?),
            Fault::Reorder => self.seed = Some(read_count(text).ok_or(refusal(ConfigError::Seed))?),
            Fault::Timeout => {
                self.timeout = Some(duration(text).ok_or(refusal(ConfigError::Duration))?);
            }
        }
        Ok(self)
    }
}

/// A time above zero. A bare number is in seconds, as it is for `timeout` and `ctest`.
fn duration(text: &str) -> Option<Duration> {
    let text = text.trim();
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // Without lowering the case, `5M` would mean five months.
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    time.filter(|time| !time.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(fault: Fault, text: &str) -> Result<Faults, ConfigError> {
        Faults::default().with(fault, text)
    }

    #[test]
    fn values_read_as_people_type_them() {
        for text in ["1000", " 1,000\r\n", "1k", "0x3E8"] {
            assert_eq!(read(Fault::Reorder, text).unwrap().seed, Some(1000), "{text}");
            assert_eq!(read(Fault::LoseDevice, text).unwrap().lost_launch, NonZeroU64::new(1000));
        }
        for text in ["90", "90.0", "90s", " 90 S ", "1.5m", "1M 30s", "90 seconds", "90000ms"] {
            let timeout = read(Fault::Timeout, text).unwrap().timeout;
            assert_eq!(timeout, Some(Duration::from_secs(90)), "{text}");
        }
        assert_eq!(read(Fault::Reorder, "0").unwrap().seed, Some(0));
        assert_eq!(read(Fault::Timeout, "Off"), Ok(Faults::default()));
    }

    #[test]
    fn a_bad_value_is_quoted_in_its_error() {
        for text in ["0", "-1", "1.5", "1,5", "third", "99999999999999999999", ""] {
            assert_eq!(read(Fault::FailAllocation, text), Err(ConfigError::Ordinal(text.into())));
        }
        for text in ["-1", "0x", "random"] {
            assert_eq!(read(Fault::Reorder, text), Err(ConfigError::Seed(text.into())));
        }
        for text in ["0", "0s", "-1", "nan", "inf", "1e99", "soon", "5 parsecs", "1,5s", ""] {
            assert_eq!(read(Fault::Timeout, text), Err(ConfigError::Duration(text.into())));
        }
    }
}
