//! The page's two charts, the timeline and the devices' memory, which share one time axis.

use maud::{Markup, html};
use offsim_domain::profile::{Activity, Bar, Level};

use crate::profile::accounts::process_of;
use crate::profile::timeline::{Placed, activity_name};
use crate::profile::units::{bytes, count, time};

/// The most host threads, and the most pipelines, that are drawn for one process.
const MAX_TRACKS: usize = 12;
/// A chart's size in its own units. The browser stretches it.
const SIZE: u64 = 1000;
const VIEW: &str = "0 0 1000 1000";
const TICKS: u64 = 5;
/// The activities in the order of the legend, each with its class in the style sheet.
const ACTIVITIES: [(Activity, &str); 7] = [
    (Activity::Kernel, "kernel"),
    (Activity::ToDevice, "send"),
    (Activity::ToHost, "receive"),
    (Activity::Allocate, "allocate"),
    (Activity::Release, "release"),
    (Activity::Wait, "wait"),
    (Activity::Mixed, "mixed"),
];

pub(super) fn timeline(all: &[Placed<'_>]) -> Markup {
    let end = end_of(all);
    let resolution =
        all.iter().map(|placed| placed.account.timeline.resolution()).max().unwrap_or(0);
    html! {
        p.legend { @for (activity, class) in ACTIVITIES { span { i.(class) {} (activity_name(activity)) } } }
        div.chart id="timeline" {
            @for placed in all {
                @if all.len() > 1 { h3 { (process_of(placed.account)) } }
                @let tracks = placed.tracks();
                @for side in tracks.chunk_by(|(_, a), (_, b)| std::mem::discriminant(&a.owner) == std::mem::discriminant(&b.owner)) {
                    @for (name, track) in side.iter().take(MAX_TRACKS) {
                        span { (name) }
                        svg.track viewBox=(VIEW) preserveAspectRatio="none" role="img" aria-label=(name) {
                            @for bar in &track.bars { (rectangle(placed, bar, end)) }
                        }
                    }
                    @if side.len() > MAX_TRACKS {
                        span {} p.note { "and " (side.len() - MAX_TRACKS) " more, which the trace has" }
                    }
                }
            }
            (axis(end))
        }
        p.note {
            "Point at a bar for its line."
            @if resolution > 0 { " Steps within " (time(resolution)) " of one another share a bar." }
        }
    }
}

pub(super) fn memory(all: &[Placed<'_>]) -> Markup {
    let end = end_of(all);
    html! {
        div.chart id="memory" {
            @for placed in all.iter().filter(|it| !it.account.timeline.memory().is_empty()) {
                @if all.len() > 1 { h3 { (process_of(placed.account)) } }
                @for (device, levels) in placed.account.timeline.memory() {
                    @let peak = levels.iter().map(|level| level.peak).max().unwrap_or(0);
                    span { "device " (device) br; "0 to " (bytes(peak)) }
                    svg.memory viewBox=(VIEW) preserveAspectRatio="none" role="img" aria-label="allocated bytes over time" {
                        path d=(outline(placed, levels, end, peak)) {}
                    }
                }
            }
            (axis(end))
        }
    }
}

fn rectangle(placed: &Placed<'_>, bar: &Bar, end: u64) -> Markup {
    let class = ACTIVITIES.iter().find(|(activity, _)| *activity == bar.activity).map(|it| it.1);
    // Even the shortest step must be wide enough to see.
    let width = scale(bar.end - bar.start, end).max(0.7);
    let left = scale(placed.time(bar.start), end).min(scale(1, 1) - width);
    html! {
        rect class=[class] x=(format!("{left:.2}")) width=(format!("{width:.2}")) height=(SIZE) {
            title {
                (activity_name(bar.activity)) ": " (placed.line(bar)) ", " (time(bar.end - bar.start))
                @if bar.count > 1 { ", " (count(bar.count)) " steps" }
                @if bar.bytes > 0 { ", " (bytes(bar.bytes)) }
            }
        }
    }
}

/// The SVG path around the area under a device's memory levels.
fn outline(placed: &Placed<'_>, levels: &[Level], end: u64, peak: u64) -> String {
    let step =
        |at, bytes| format!("H{:.2}V{:.0}", scale(placed.time(at), end), scale(peak - bytes, peak));
    let timeline = &placed.account.timeline;
    let steps = levels.iter().flat_map(|level| {
        let rest = (level.bytes != level.peak)
            .then(|| step(level.at + timeline.resolution(), level.bytes));
        std::iter::once(step(level.at, level.peak)).chain(rest)
    });
    // The device's memory is freed when its process ends.
    format!("M0 {SIZE}{}Z", steps.chain([step(timeline.end(), 0)]).collect::<String>())
}

fn axis(end: u64) -> Markup {
    html! { span {} div.axis { @for tick in 0..=TICKS { span { (time(end * tick / TICKS)) } } } }
}

fn end_of(all: &[Placed<'_>]) -> u64 {
    all.iter().map(|placed| placed.time(placed.account.timeline.end())).max().unwrap_or(0)
}

#[allow(clippy::cast_precision_loss, reason = "a screen has few pixels")]
fn scale(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64 * SIZE as f64
}
