//! The environment variables of Intel's runtime.

use super::{BadSetting, Environment, Forwarding};
use crate::ByteLen;

/// When devices start (`OFFLOAD_INIT`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Init {
    /// Each device starts at its first use.
    #[default]
    OnOffload,
    /// All devices start at the first use of any of them.
    OnOffloadAll,
    /// All devices start when the runtime does.
    OnStart,
}

/// How much is printed about each offload. Level zero prints nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verbosity {
    /// `OFFLOAD_REPORT`, up to 3.
    pub report: u8,
    /// `H_TRACE`.
    pub trace: u8,
    /// `H_TIME`.
    pub timers: bool,
}

/// What the variables ask for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// What to print.
    pub verbosity: Verbosity,
    /// The backend's number of each device that may be used, in order (`OFFLOAD_DEVICES`).
    pub devices: Vec<u32>,
    /// The device for an offload that names none (`OMP_DEFAULT_DEVICE`).
    pub default_device: u32,
    /// When devices start.
    pub init: Init,
    /// The size of a kernel's stack (`MIC_STACKSIZE`).
    pub stack_size: Option<ByteLen>,
    /// Whether kernels' output is shown (`MIC_PROXY_IO`).
    pub shows_output: bool,
    /// Whether devices are reserved through the ORSL calls (`OFFLOAD_ENABLE_ORSL`).
    pub reserves: bool,
    /// The devices' environments.
    pub forwarding: Forwarding,
}

const NUMBER: &str = "a whole number from 0 up";
const SIZE: &str = "a size such as `64K` or `2M`";

/// These variables tune Intel's cards and their driver. Their values are checked, but have no
/// effect.
const IGNORED_SIZES: [&str; 7] = [
    "MIC_BUFFERSIZE",
    "MIC_4K_BUFFER_RESERVE_SIZE",
    "MIC_2M_BUFFER_RESERVE_SIZE",
    "MIC_USE_2MB_BUFFERS",
    "MIC_USE_ASYNC_BUFFER_READ",
    "MIC_USE_ASYNC_BUFFER_WRITE",
    "MIC_USE_COI_MULTI_D",
];
const IGNORED_NUMBERS: [&str; 4] = [
    "OFFLOAD_ACTIVE_WAIT",
    "OFFLOAD_ALWAYS_WAIT",
    "OFFLOAD_DMA_CHANNEL_COUNT",
    "OFFLOAD_PARALLEL_COPY",
];

impl Settings {
    /// The settings for a backend with `engines` devices, and the values that were ignored.
    pub fn read(environment: &Environment, engines: u32) -> (Self, Vec<BadSetting>) {
        let mut reader = Reader { environment, warnings: Vec::new() };
        let report = |text: &str| number(text).filter(|&level| level <= 3);
        let verbosity = Verbosity {
            report: reader.get("OFFLOAD_REPORT", "a level from 0 to 3", report).unwrap_or(0) as u8,
            trace: reader.get("H_TRACE", NUMBER, number).unwrap_or(0).min(u8::MAX.into()) as u8,
            timers: reader.get("H_TIME", NUMBER, number).is_some_and(|level| level != 0),
        };
        let stack =
            |text: &str| size(text).filter(|len| len.get() >= 16 << 10 && len.get() % 4096 == 0);
        let settings = Self {
            verbosity,
            devices: reader.devices(engines),
            default_device: reader.get("OMP_DEFAULT_DEVICE", NUMBER, number).unwrap_or(0),
            init: reader
                .get("OFFLOAD_INIT", "on_start, on_offload or on_offload_all", init)
                .unwrap_or_default(),
            stack_size: reader.get("MIC_STACKSIZE", "a multiple of 4K from 16K up", stack),
            shows_output: reader.get("MIC_PROXY_IO", NUMBER, number) != Some(0),
            reserves: reader.get("OFFLOAD_ENABLE_ORSL", NUMBER, number).is_some_and(|on| on != 0),
            forwarding: Forwarding::read(environment, &mut reader.warnings),
        };
        // Only the sink uses this variable, but it cannot warn of a bad value, so the host checks
        // it.
        reader.get("SEP_MONITOR", NUMBER, number);
        for name in IGNORED_SIZES {
            reader.get(name, SIZE, size);
        }
        for name in IGNORED_NUMBERS {
            reader.get(name, NUMBER, number);
        }
        (settings, reader.warnings)
    }
}

struct Reader<'a> {
    environment: &'a Environment,
    warnings: Vec<BadSetting>,
}

impl Reader<'_> {
    /// A variable that is blank counts as unset.
    fn get<T>(
        &mut self,
        name: &str,
        expected: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let text = self.environment.get(std::ffi::OsStr::new(name))?.to_string_lossy();
        let text = Some(text.trim()).filter(|text| !text.is_empty())?;
        let value = parse(text);
        if value.is_none() {
            self.warnings.push(BadSetting { name: name.into(), value: text.into(), expected });
        }
        value
    }

    /// An unreadable list leaves all devices in use. A number that no device has is skipped.
    fn devices(&mut self, engines: u32) -> Vec<u32> {
        const NAME: &str = "OFFLOAD_DEVICES";
        let list = |text: &str| {
            let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
            if text.eq_ignore_ascii_case("none") {
                Some(Vec::new())
            } else {
                entries.map(number).collect()
            }
        };
        let Some(listed) = self.get(NAME, "`none` or a list such as `0,2`", list) else {
            return (0..engines).collect();
        };
        self.warnings.extend(listed.iter().filter(|&&index| index >= engines).map(|index| {
            BadSetting {
                name: NAME.into(),
                value: index.to_string(),
                expected: "the number of a device",
            }
        }));
        (0..engines).filter(|index| listed.contains(index)).collect()
    }
}

/// Decimal, or hexadecimal after `0x`.
fn number(text: &str) -> Option<u32> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// As in Intel's runtime, a bare number counts kibibytes.
fn size(text: &str) -> Option<ByteLen> {
    let unit = if text.ends_with(|last: char| last.is_ascii_digit()) { "K" } else { "" };
    parse_size::Config::new()
        .with_binary()
        .parse_size(format!("{text}{unit}"))
        .ok()
        .map(ByteLen::new)
}

fn init(text: &str) -> Option<Init> {
    match text.to_ascii_lowercase().as_str() {
        "on_offload" => Some(Init::OnOffload),
        "on_offload_all" => Some(Init::OnOffloadAll),
        "on_start" => Some(Init::OnStart),
        _ => None,
    }
}
