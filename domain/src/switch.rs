//! Settings that are on or off.

/// A variable's value that is neither on nor off.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable}: `{value}` is none of 1, true, yes, on, 0, false, no and off")]
pub struct BadSwitch {
    variable: &'static str,
    value: String,
}

/// Reads `value`, which came from the environment `variable`, as on or off. A blank value is off.
pub fn read_switch(variable: &'static str, value: &str) -> Result<bool, BadSwitch> {
    match value.trim().to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "" | "0" | "false" | "no" | "off" => Ok(false),
        _ => Err(BadSwitch { variable, value: value.to_owned() }),
    }
}
