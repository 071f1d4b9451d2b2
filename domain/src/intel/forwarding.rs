//! Which of the host's environment variables a device gets.
//!
//! With `MIC_ENV_PREFIX=P`, a device gets only the following. A later row overrides an earlier one.
//!
//! | On the host | On the device |
//! |---|---|
//! | `P_NAME=value` | `NAME=value` |
//! | `P_2_ENV=A=1\|B="x y"` | `A=1` and `B=x y`, on device 2 |
//! | `P_2_NAME=value` | `NAME=value`, on device 2 |

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use super::{BadSetting, Environment};

const PREFIX: &str = "MIC_ENV_PREFIX";
const DEVICE_PATH: &str = "MIC_LD_LIBRARY_PATH";
const PATH: &str = "LD_LIBRARY_PATH";

/// The environment of each device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Forwarding {
    common: Environment,
    by_device: BTreeMap<u32, Environment>,
}

impl Forwarding {
    pub(super) fn read(host: &Environment, warnings: &mut Vec<BadSetting>) -> Self {
        let get = |name: &str| host.get(OsStr::new(name)).filter(|value| !value.is_empty());
        let prefix = get(PREFIX).map(|prefix| prefix.to_string_lossy());
        let mut forwarding = match prefix.as_deref().map(str::trim) {
            None | Some("") => Self { common: host.clone(), ..Self::default() },
            Some(prefix) => Self::with_prefix(host, prefix.trim_end_matches('_'), warnings),
        };
        // The device's program is built like the host's, so it may need the host's libraries.
        let paths: Vec<&OsStr> =
            [DEVICE_PATH, PATH].into_iter().filter_map(get).map(AsRef::as_ref).collect();
        if !paths.is_empty() {
            forwarding.common.insert(PATH.into(), paths.join(OsStr::new(":")));
        }
        forwarding
    }

    fn with_prefix(host: &Environment, prefix: &str, warnings: &mut Vec<BadSetting>) -> Self {
        let mut forwarding = Self::default();
        for (full_name, value) in host {
            let Some(full_name) = full_name.to_str().filter(|&name| name != PREFIX) else {
                continue;
            };
            let Some(rest) = full_name.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('_'))
            else {
                continue;
            };
            match rest.split_once('_').and_then(|(device, name)| Some((device.parse().ok()?, name)))
            {
                None if is_name(rest) => _ = forwarding.common.insert(rest.into(), value.clone()),
                Some((device, "ENV")) => match read_list(&value.to_string_lossy()) {
                    Some(list) => {
                        let own = forwarding.by_device.entry(device).or_default();
                        for (name, value) in list {
                            own.entry(name).or_insert(value);
                        }
                    }
                    None => warnings.push(BadSetting {
                        name: full_name.into(),
                        value: value.to_string_lossy().into(),
                        expected: "a list such as `A=1|B=2`",
                    }),
                },
                Some((device, name)) if is_name(name) => {
                    forwarding
                        .by_device
                        .entry(device)
                        .or_default()
                        .insert(name.into(), value.clone());
                }
                // Other names, such as `MIC_4K_BUFFER_RESERVE_SIZE`, are settings of the host.
                _ => {}
            }
        }
        forwarding
    }

    /// The environment of the device with this number.
    pub fn for_device(&self, index: u32) -> Environment {
        let own = self.by_device.get(&index).into_iter().flatten();
        self.common.iter().chain(own).map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|symbol| symbol.is_ascii_alphanumeric() || symbol == '_')
}

/// Reads a list such as `A=1|B="x|y"|C=x\|y`, which may itself be in quotes.
fn read_list(text: &str) -> Option<Vec<(OsString, OsString)>> {
    let text = text.trim();
    let text = text.strip_prefix('"').and_then(|inside| inside.strip_suffix('"')).unwrap_or(text);
    let (mut entries, mut is_quoted, mut symbols) = (vec![String::new()], false, text.chars());
    while let Some(symbol) = symbols.next() {
        match symbol {
            '"' => is_quoted = !is_quoted,
            '|' if !is_quoted => entries.push(String::new()),
            '\\' => entries.last_mut()?.push(symbols.next()?),
            _ => entries.last_mut()?.push(symbol),
        }
    }
    let entries = entries.iter().map(|entry| entry.trim_start()).filter(|entry| !entry.is_empty());
    let pair = |entry: &str| {
        let (name, value) = entry.split_once('=').filter(|(name, _)| is_name(name))?;
        Some((name.into(), value.into()))
    };
    entries.map(pair).collect::<Option<_>>().filter(|_| !is_quoted)
}
