//! Printing the engine's `tracing` events, and warning of settings that cannot be read.

use offsim_runtime_host::console;
use tracing::level_filters::LevelFilter;

const LEVEL_VARIABLE: &str = "OFFSIM_LOG";

/// Sends events to standard error: warnings, or whatever level the variable names. The
/// subscriber is this library's own, and does not affect a Rust program that loads it.
pub fn install() {
    let text = std::env::var_os(LEVEL_VARIABLE).unwrap_or_default();
    let text = text.to_string_lossy();
    let level =
        if text.trim().is_empty() { Some(LevelFilter::WARN) } else { text.trim().parse().ok() };
    let _ = tracing::dispatcher::set_global_default(console::diagnostics(
        level.unwrap_or(LevelFilter::WARN),
    ));
    if level.is_none() {
        tracing::warn!(
            "{LEVEL_VARIABLE}: `{text}` is none of off, error, warn, info, debug and trace"
        );
    }
}

/// The value of the environment variable `name`, unless it is unset or blank. One that `parse`
/// refuses counts as unset, after a warning that it is not what is `wanted`.
pub fn setting<T>(name: &str, wanted: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let text = std::env::var_os(name)?;
    let text = text.to_string_lossy();
    let value = parse(Some(text.trim()).filter(|text| !text.is_empty())?);
    if value.is_none() {
        tracing::warn!("{name}: `{text}` is not {wanted}");
    }
    value
}
