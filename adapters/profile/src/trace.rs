//! The trace that `LIBOMPTARGET_PROFILE` asks for, in the JSON that Chrome and Perfetto open.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use offsim_domain::plan::Way;
use offsim_domain::profile::{Event, EventKind};
use offsim_linux::process::Owner;
use offsim_linux::sync::Mutex;
use serde_json::{Value, json};

const FILE_VARIABLE: &str = "LIBOMPTARGET_PROFILE";
/// The granularity in microseconds, unless the user sets one.
const DEFAULT_GRANULARITY: u64 = 500;

/// The output that has a bar for each long directive or step, and one for each sort's total time.
#[derive(Debug)]
pub struct Trace {
    file: PathBuf,
    /// Work that takes fewer nanoseconds than this counts only in the totals.
    granularity: u64,
    /// A forked child leaves the file to its parent.
    owner: Owner,
    recorded: Mutex<Recorded>,
}

#[derive(Debug, Default)]
struct Recorded {
    bars: Vec<Value>,
    /// For each name, the number of events and their nanoseconds.
    totals: BTreeMap<&'static str, (u64, u64)>,
}

impl Trace {
    /// A trace, if the environment names its file. Only then is `granularity` called, for the
    /// microseconds below which work gets no bar of its own.
    pub fn from_env(granularity: impl FnOnce() -> Option<u64>) -> Option<Self> {
        let file = std::env::var_os(FILE_VARIABLE).filter(|file| !file.is_empty())?;
        Some(Self {
            // The program may change its directory.
            file: std::path::absolute(&file).unwrap_or_else(|_| file.into()),
            granularity: granularity().unwrap_or(DEFAULT_GRANULARITY).saturating_mul(1000),
            owner: Owner::this_process(),
            recorded: Mutex::default(),
        })
    }

    pub(crate) fn enter(&self, event: &Event<'_>) {
        let Some((name, bytes)) = describe(event).filter(|_| self.owner.is_this_process()) else {
            return;
        };
        let nanoseconds = event.time.end - event.time.start;
        let bar = (nanoseconds >= self.granularity).then(|| {
            let details = if matches!(event.kind, EventKind::Directive) {
                json!({"device": event.device, "place": event.directive.place()})
            } else {
                json!({"device": event.device, "name": event.name, "bytes": bytes})
            };
            bar(name, event.thread.cast_signed(), &event.time, &details)
        });
        let mut recorded = self.recorded.lock();
        recorded.bars.extend(bar);
        let (count, total) = recorded.totals.entry(name).or_default();
        (*count, *total) = (*count + 1, *total + nanoseconds);
    }

    /// Writes the file, or warns that it cannot be written.
    pub fn save(&self) {
        if !self.owner.is_this_process() {
            return;
        }
        let recorded = self.recorded.lock();
        // Each total is a bar of its own, on a thread that does not exist.
        let totals =
            recorded.totals.iter().zip(1..).map(|((name, &(count, total)), row): (_, i64)| {
                bar(&format!("Total {name}"), -row, &(0..total), &json!({"count": count}))
            });
        let bars: Vec<_> = recorded.bars.iter().cloned().chain(totals).collect();
        if let Err(cause) = std::fs::write(&self.file, json!({"traceEvents": bars}).to_string()) {
            tracing::warn!("{FILE_VARIABLE}: cannot write `{}`: {cause}", self.file.display());
        }
    }
}

/// The name of an event's bar and the event's bytes, unless the trace leaves such events out.
fn describe(event: &Event<'_>) -> Option<(&'static str, Option<u64>)> {
    Some(match event.kind {
        EventKind::Directive => (event.directive.name(), None),
        EventKind::Load { bytes } => ("load image", Some(bytes)),
        EventKind::Allocate { bytes, .. } => ("allocate", Some(bytes)),
        EventKind::Copy { way: Way::ToDevice, bytes, .. } => ("copy to device", Some(bytes)),
        EventKind::Copy { way: Way::ToHost, bytes, .. } => ("copy to host", Some(bytes)),
        EventKind::Attach => ("attach", None),
        EventKind::Call { .. } => ("kernel", None),
        EventKind::Release(_) => ("free", None),
        _ => return None,
    })
}

fn bar(name: &str, thread: i64, time: &Range<u64>, details: &Value) -> Value {
    let [at, len] = [time.start, time.end - time.start]
        .map(|nanoseconds| Duration::from_nanos(nanoseconds).as_secs_f64() * 1e6);
    json!({
        "name": name, "ph": "X", "pid": std::process::id(), "tid": thread,
        "ts": at, "dur": len, "args": details,
    })
}
