//! Printing the engine's `tracing` events.

use offsim_runtime_host::console;
use tracing::level_filters::LevelFilter;

const LEVEL_VARIABLE: &str = "OFFSIM_LOG";

/// Sends events to standard error: warnings, or whatever level the variable names. The
/// subscriber is this library's own, and does not affect a Rust program that loads it.
pub(crate) fn install() {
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
