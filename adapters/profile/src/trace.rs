//! The trace that `LIBOMPTARGET_PROFILE` asks for, in the JSON that Chrome and Perfetto open.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use offsim_domain::operation::Operation;
use offsim_domain::plan::Way;
use offsim_ports::observer::{Edge, Interest, Observer, Origin, Step};
use parking_lot::Mutex;
use serde_json::{Value, json};

/// Writes the trace that `LIBOMPTARGET_PROFILE` asks for.
#[derive(Debug)]
pub struct Trace {
    file: PathBuf,
    /// Shorter spans count only in the totals.
    granularity: Duration,
    start: Instant,
    /// A forked child leaves the file to its parent.
    process: u32,
    log: Mutex<Log>,
}

#[derive(Debug, Default)]
struct Log {
    /// When each span that is not over began, by thread and name.
    open: HashMap<(i32, &'static str), Instant>,
    events: Vec<Value>,
    /// The number of spans of each name, and their time.
    totals: BTreeMap<&'static str, (u64, Duration)>,
}

impl Trace {
    /// A trace, if the environment names its file. `granularity` is asked for its microseconds.
    pub fn from_env(granularity: impl FnOnce() -> Option<u64>) -> Option<Self> {
        let file = std::env::var_os("LIBOMPTARGET_PROFILE").filter(|file| !file.is_empty())?;
        Some(Self {
            // The program may change its directory.
            file: std::path::absolute(&file).unwrap_or_else(|_| file.into()),
            granularity: Duration::from_micros(granularity().unwrap_or(500)),
            start: Instant::now(),
            process: std::process::id(),
            log: Mutex::default(),
        })
    }

    fn note(&self, edge: Edge, name: &'static str, details: impl FnOnce() -> Value) {
        // SAFETY: it has no conditions.
        let (now, thread) = (Instant::now(), unsafe { libc::gettid() });
        let mut log = self.log.lock();
        if edge == Edge::Begin {
            log.open.insert((thread, name), now);
            return;
        }
        let began = log.open.remove(&(thread, name)).unwrap_or(now);
        let (count, total) = log.totals.entry(name).or_default();
        (*count, *total) = (*count + 1, *total + (now - began));
        drop(log);
        if now - began >= self.granularity {
            let event =
                self.event(name, thread.into(), began - self.start, now - began, &details());
            self.log.lock().events.push(event);
        }
    }

    fn event(
        &self,
        name: &str,
        thread: i64,
        at: Duration,
        len: Duration,
        details: &Value,
    ) -> Value {
        let [at, len] = [at, len].map(|time| time.as_secs_f64() * 1e6);
        json!({
            "name": name, "ph": "X", "pid": self.process, "tid": thread,
            "ts": at, "dur": len, "args": details,
        })
    }

    /// Writes the file.
    pub fn save(&self) {
        if std::process::id() != self.process {
            return;
        }
        let log = self.log.lock();
        // Each total is a bar of its own, on a thread that does not exist.
        let totals = log.totals.iter().zip(1..).map(|((name, &(count, total)), row): (_, i64)| {
            let details = json!({ "count": count });
            self.event(&format!("Total {name}"), -row, Duration::ZERO, total, &details)
        });
        let events: Vec<_> = log.events.iter().cloned().chain(totals).collect();
        if let Err(cause) = std::fs::write(&self.file, json!({ "traceEvents": events }).to_string())
        {
            tracing::warn!("LIBOMPTARGET_PROFILE: cannot write `{}`: {cause}", self.file.display());
        }
    }
}

impl Observer for Trace {
    fn interest(&self) -> Interest {
        Interest::STEPS
    }

    fn operation(&self, device: u32, edge: Edge, operation: &Arc<Operation>) {
        let details = || json!({ "device": device, "place": operation.directive.place() });
        self.note(edge, operation.directive.name(), details);
    }

    fn step(&self, Origin { device, operation }: Origin<'_>, edge: Edge, step: &Step<'_>) {
        let (name, item, bytes) = match *step {
            Step::Load { code, .. } => ("load image", None, Some(code.len() as u64)),
            Step::Allocate { item, len, .. } => ("allocate", item, Some(len.get())),
            Step::Copy { way, host, .. } => {
                let name = if way == Way::ToDevice { "copy to device" } else { "copy to host" };
                (name, None, Some(host.shape().bytes().get()))
            }
            Step::Attach { item, .. } => ("attach", Some(item), None),
            Step::Call { .. } => ("kernel", None, None),
            Step::Release { .. } => ("free", None, None),
            _ => return,
        };
        self.note(edge, name, || {
            let name = operation.and_then(|operation| match step {
                Step::Call { .. } => Some(&*operation.launch.as_ref()?.symbol),
                Step::Copy { item, host, .. } => {
                    operation.expression(operation.copied_item(*item, host.start()))
                }
                _ => operation.expression(item?),
            });
            json!({ "device": device, "name": name, "bytes": bytes })
        });
    }
}
