//! Printing the engine's `tracing` events.

use std::fmt;

use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

const LEVEL_VARIABLE: &str = "OFFSIM_LOG";

/// Sends events to standard error: warnings, or whatever level the variable names. The
/// subscriber is this library's own, and does not affect a Rust program that loads it.
pub(crate) fn install() {
    let text = std::env::var_os(LEVEL_VARIABLE).unwrap_or_default();
    let text = text.to_string_lossy();
    let level = if text.trim().is_empty() { Ok(LevelFilter::WARN) } else { text.trim().parse() };
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(level.clone().unwrap_or(LevelFilter::WARN))
        .with_writer(std::io::stderr)
        .event_format(OneLine);
    let _ = tracing::subscriber::set_global_default(subscriber.finish());
    if level.is_err() {
        tracing::warn!(
            "{LEVEL_VARIABLE}: `{text}` is none of off, error, warn, info, debug and trace"
        );
    }
}

/// `offsim: warning: …`, as a compiler writes it.
struct OneLine;

impl<S, N> FormatEvent<S, N> for OneLine
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        match *event.metadata().level() {
            Level::WARN => write!(line, "offsim: warning: ")?,
            level => write!(line, "offsim: {}: ", level.as_str().to_lowercase())?,
        }
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
