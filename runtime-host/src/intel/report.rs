//! `OFFLOAD_REPORT`, `H_TRACE` and `H_TIME`.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use offsim_domain::intel::Verbosity;
use offsim_domain::plan::{Backing, Plan, SlotBuffer, Transfer};
use offsim_domain::source::{Location, Verb};
use offsim_domain::wire::SinkTimes;
use offsim_linux::sync::Mutex;
use offsim_ports::observer::{Interest, Observer, Origin, Phase, Record};
use tracing::Dispatch;

use crate::console;

/// Prints the reports that Intel's runtime prints for each offload. The totals of the timers are
/// printed when the reporter is dropped.
#[derive(Debug)]
pub struct Reporter {
    report: u8,
    timers: bool,
    /// The program may change these two as it runs.
    trace: AtomicU8,
    is_reporting: AtomicBool,
    printer: LazyLock<Dispatch>,
    next_tag: AtomicU64,
    totals: Mutex<BTreeMap<Location, Totals>>,
}

/// An offload that is over. Its tag is its number in the reports.
#[derive(Clone, Copy)]
struct Offload<'a> {
    device: u32,
    location: &'a Location,
    record: &'a Record<'a>,
    tag: u64,
}

#[derive(Debug, Default)]
struct Totals {
    offloads: u64,
    host: [Duration; Phase::ALL.len()],
    sink: [Duration; 3],
}

impl Reporter {
    pub(super) fn new(Verbosity { report, trace, timers }: Verbosity) -> Self {
        Self {
            report,
            timers,
            trace: trace.into(),
            is_reporting: true.into(),
            printer: LazyLock::new(console::reports),
            next_tag: AtomicU64::new(0),
            totals: Mutex::default(),
        }
    }

    /// Suspends or resumes what `OFFLOAD_REPORT` asks for.
    pub fn set_reporting(&self, is_on: bool) {
        self.is_reporting.store(is_on, Relaxed);
    }

    /// Replaces the level that `H_TRACE` has set.
    pub fn set_trace(&self, level: u8) {
        self.trace.store(level, Relaxed);
    }

    fn report_level(&self) -> u8 {
        if self.is_reporting.load(Relaxed) { self.report } else { 0 }
    }

    /// All the lines are one event, so that other threads' reports do not cut into them.
    fn print(&self, lines: &[String]) {
        if !lines.is_empty() {
            tracing::dispatcher::with_default(&self.printer, || {
                tracing::info!("{}", lines.join("\n"));
            });
        }
    }

    /// Up to level 2, the layout is Intel's, for the scripts that read it.
    fn report(&self, offload: Offload<'_>, lines: &mut Vec<String>) {
        let Offload { device, location: Location { file, line, .. }, record, tag } = offload;
        let level = self.report_level();
        let (card, host) = (format!("[Offload] [MIC {device}]"), "[Offload] [HOST] ");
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

    fn trace(&self, offload: Offload<'_>, lines: &mut Vec<String>) {
        let Offload { device, location: Location { file, line, .. }, record, tag } = offload;
        if self.trace.load(Relaxed) >= 1 {
            let what = if record.plan.call().is_some() { "kernel" } else { "transfer" };
            let outcome =
                record.error.map_or_else(|| "done".into(), |error| format!("failed: {error}"));
            lines.push(format!(
                "HOST:  offload {tag}, a {what} on device {device} at {file}:{line}: {outcome}"
            ));
        }
        if self.trace.load(Relaxed) >= 2 {
            lines.extend(steps(record.plan).map(|step| format!("HOST:    {step}")));
        }
    }

    fn add_times(&self, Offload { location, record, .. }: Offload<'_>) {
        let mut totals = self.totals.lock();
        let Totals { offloads, host, sink } = totals.entry(location.clone()).or_default();
        *offloads += 1;
        let times = record.host.into_iter().chain(durations(record.sink));
        host.iter_mut().chain(sink).zip(times).for_each(|(total, time)| *total += time);
    }
}

impl Observer for Reporter {
    #[inline]
    fn interest(&self) -> Interest {
        let is_on = self.timers || self.report_level() > 0 || self.trace.load(Relaxed) > 0;
        if is_on { Interest::PLANS } else { Interest::empty() }
    }

    fn plan(&self, Origin { device, operation }: Origin<'_>, record: &Record<'_>) {
        let directive = operation.map(|it| &it.directive).filter(|it| it.verb == Verb::Offload);
        let Some(location) = directive.and_then(|it| it.location.as_ref()) else { return };
        let offload =
            Offload { device, location, record, tag: self.next_tag.fetch_add(1, Relaxed) };
        let mut lines = Vec::new();
        self.report(offload, &mut lines);
        self.trace(offload, &mut lines);
        self.print(&lines);
        if self.timers {
            self.add_times(offload);
        }
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.print_totals();
    }
}

impl Reporter {
    /// Prints the timers' totals since the last time.
    pub(super) fn print_totals(&self) {
        let mut lines = Vec::new();
        for (Location { file, line, .. }, Totals { offloads, host, sink }) in
            std::mem::take(&mut *self.totals.lock())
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
