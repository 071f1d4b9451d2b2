//! Printing `tracing` events, for front ends whose programs have no subscriber of their own.

use std::fmt;

use tracing::level_filters::LevelFilter;
use tracing::{Dispatch, Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

/// Prints events up to `level` on standard error, as a compiler would: `offsim: warning: …`.
pub fn diagnostics(level: LevelFilter) -> Dispatch {
    let printer = tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr);
    // Colours would be on if any other crate in the build had asked for that feature.
    printer.with_ansi(false).event_format(OneLine { is_labelled: true }).finish().into()
}

/// Prints bare messages on standard output, where Intel's runtime has its reports.
pub(crate) fn reports() -> Dispatch {
    tracing_subscriber::fmt().event_format(OneLine { is_labelled: false }).finish().into()
}

struct OneLine {
    is_labelled: bool,
}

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
            _ if !self.is_labelled => {}
            Level::WARN => write!(line, "offsim: warning: ")?,
            level => write!(line, "offsim: {}: ", level.as_str().to_lowercase())?,
        }
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
