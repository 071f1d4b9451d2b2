//! `OFFLOAD_REPORT`, `H_TRACE` and `H_TIME`.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use offsim_domain::intel::Verbosity;
use offsim_domain::plan::{Backing, Plan, SlotBuffer, Transfer};
use offsim_domain::wire::SinkTimes;
use parking_lot::Mutex;
use tracing::Dispatch;

use crate::{Observer, Phase, Record, Site, console};

const NOWHERE: Site = Site { file: "unknown", line: 0 };

/// Prints what Intel's runtime does about each offload. The timers' totals come when it is dropped.
#[derive(Debug)]
pub struct Reporter {
    verbosity: Verbosity,
    printer: Dispatch,
    next_tag: AtomicU64,
    totals: Mutex<BTreeMap<Site, Totals>>,
}

#[derive(Debug, Default)]
struct Totals {
    offloads: u64,
    host: [Duration; Phase::ALL.len()],
    sink: [Duration; 3],
}

impl Reporter {
    /// A reporter, unless nothing is to be printed.
    pub fn new(verbosity: Verbosity) -> Option<Self> {
        (verbosity != Verbosity::default()).then(|| Self {
            verbosity,
            printer: console::reports(),
            next_tag: AtomicU64::new(0),
            totals: Mutex::default(),
        })
    }

    /// One event for all the lines, so that other threads' reports do not cut into them.
    fn print(&self, lines: &[String]) {
        if !lines.is_empty() {
            tracing::dispatcher::with_default(&self.printer, || {
                tracing::info!("{}", lines.join("\n"));
            });
        }
    }

    /// Up to level 2, the layout is Intel's, for the scripts that read it.
    fn report(&self, record: &Record<'_>, tag: u64, lines: &mut Vec<String>) {
        let (Site { file, line }, level) = (record.site.unwrap_or(NOWHERE), self.verbosity.report);
        let (card, host) = (format!("[Offload] [MIC {}]", record.device), "[Offload] [HOST] ");
        let seconds = |times: &[Duration]| {
            format!("{:.6}(seconds)", times.iter().sum::<Duration>().as_secs_f64())
        };
        let (sent, received) = record.plan.traffic();
        let timed = [
            (1, format!("{card} [File]                    {file}")),
            (1, format!("{card} [Line]                    {line}")),
            (1, format!("{card} [Tag]                     Tag {tag}")),
            (1, format!("{host} [Tag {tag}] [CPU Time]        {}", seconds(&record.host))),
            (2, format!("{card} [Tag {tag}] [CPU->MIC Data]   {} (bytes)", sent.get())),
            (
                1,
                format!(
                    "{card} [Tag {tag}] [MIC Time]        {}",
                    seconds(&durations(record.sink))
                ),
            ),
            (2, format!("{card} [Tag {tag}] [MIC->CPU Data]   {} (bytes)", received.get())),
        ];
        lines.extend(timed.into_iter().filter(|&(least, _)| level >= least).map(|(_, line)| line));
        if level >= 3 {
            lines.extend(
                steps(record.plan)
                    .map(|step| format!("{host} [Tag {tag}] [State]           {step}")),
            );
        }
        if let Some(error) = record.error.filter(|_| level >= 1) {
            lines.push(format!("{host} [Tag {tag}] [Failure]         {error}"));
        }
    }

    fn trace(&self, record: &Record<'_>, tag: u64, lines: &mut Vec<String>) {
        let (Site { file, line }, device) = (record.site.unwrap_or(NOWHERE), record.device);
        if self.verbosity.trace >= 1 {
            let what = if record.plan.call().is_some() { "kernel" } else { "transfer" };
            let outcome =
                record.error.map_or_else(|| "done".into(), |error| format!("failed: {error}"));
            lines.push(format!(
                "HOST:  offload {tag}, a {what} on device {device} at {file}:{line}: {outcome}"
            ));
        }
        if self.verbosity.trace >= 2 {
            lines.extend(steps(record.plan).map(|step| format!("HOST:    {step}")));
        }
    }

    fn add_times(&self, record: &Record<'_>) {
        let mut totals = self.totals.lock();
        let Totals { offloads, host, sink } =
            totals.entry(record.site.unwrap_or(NOWHERE)).or_default();
        *offloads += 1;
        let times = record.host.into_iter().chain(durations(record.sink));
        host.iter_mut().chain(sink).zip(times).for_each(|(total, time)| *total += time);
    }
}

impl Observer for Reporter {
    fn observe(&self, record: &Record<'_>) {
        let (tag, mut lines) = (self.next_tag.fetch_add(1, Relaxed), Vec::new());
        self.report(record, tag, &mut lines);
        self.trace(record, tag, &mut lines);
        self.print(&lines);
        if self.verbosity.timers {
            self.add_times(record);
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        let mut lines = Vec::new();
        for (Site { file, line }, Totals { offloads, host, sink }) in
            std::mem::take(self.totals.get_mut())
        {
            lines.push(format!("[Offload] [Timers] {file}:{line}, offloads: {offloads}"));
            let names = Phase::ALL.map(|phase| format!("host {phase:?}").to_lowercase());
            let names = names.iter().map(String::as_str).chain([
                "sink scatter",
                "sink compute",
                "sink gather",
            ]);
            let times = names.zip(host.iter().chain(&sink));
            lines.extend(
                times.map(|(name, time)| format!("  {name:14}{:12.6} s", time.as_secs_f64())),
            );
        }
        self.print(&lines);
    }
}

fn durations(SinkTimes { scatter, compute, gather }: SinkTimes) -> [Duration; 3] {
    [scatter, compute, gather].map(Duration::from_nanos)
}

/// What the plan does with each variable that is in device memory.
fn steps(plan: &Plan) -> impl Iterator<Item = String> {
    let buffers = plan.slots().iter().map(|slot| match slot.buffer {
        SlotBuffer::Keep(_, Backing::Fresh(layout))
        | SlotBuffer::Temporary(Backing::Fresh(layout)) => {
            format!("variable {}: allocate {}", slot.item, layout.size())
        }
        _ => format!("variable {}: use the memory that it has", slot.item),
    });
    let copy = move |verb, Transfer { host, slot, .. }: &Transfer| {
        let (item, shape) = (plan.slots()[slot.index()].item, host.shape());
        format!("variable {item}: {verb} {} in runs of {}", shape.bytes(), shape.run().get())
    };
    let sent = plan.copies_in().iter().map(move |transfer| copy("send", transfer));
    let received = plan.copies_out().iter().map(move |transfer| copy("receive", transfer));
    buffers.chain(sent).chain(plan.call().map(|_| "run the kernel".into())).chain(received)
}
