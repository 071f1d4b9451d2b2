//! The timelines in the Trace Event format, which Perfetto and Chrome open.

use serde_json::{Value, json};

use super::accounts::{Accounts, process_of};
use super::timeline::{Placed, activity_name, place};

impl Accounts {
    /// Renders the timelines as a trace that Perfetto and Chrome open.
    pub fn to_trace(&self) -> String {
        let (mut events, mut last_id) = (Vec::new(), 0);
        // The system's own identifiers will not do: a pipeline has none, and a process may have
        // several accounts.
        let mut new_id = || {
            last_id += 1;
            last_id
        };
        for placed in place(&self.all) {
            add_process(&placed, &mut new_id, |event| events.push(event.to_string()));
        }
        format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
    }
}

fn add_process(placed: &Placed<'_>, mut new_id: impl FnMut() -> u32, mut add: impl FnMut(Value)) {
    let (pid, name) = (new_id(), process_of(placed.account).to_string());
    add(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}));
    for (name, track) in placed.tracks() {
        let tid = new_id();
        add(
            json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}),
        );
        for bar in &track.bars {
            let (activity, line) = (activity_name(bar.activity), placed.line(bar));
            add(json!({
                "ph": "X", "name": format!("{activity}: {line}"), "cat": activity,
                "pid": pid, "tid": tid,
                "ts": microseconds(placed.time(bar.start)), "dur": microseconds(bar.end - bar.start),
                "args": {"line": line, "steps": bar.count, "bytes": bar.bytes},
            }));
        }
    }
    for (device, levels) in placed.account.timeline.memory() {
        let name = format!("device {device} memory");
        let mut counter = |at, bytes: u64| {
            let at = microseconds(placed.time(at));
            add(json!({"ph": "C", "name": name, "pid": pid, "ts": at, "args": {"bytes": bytes}}));
        };
        for level in levels {
            counter(level.at, level.peak);
            if level.bytes != level.peak {
                counter(level.at + placed.account.timeline.resolution() / 2, level.bytes);
            }
        }
    }
}

#[allow(clippy::cast_precision_loss, reason = "it is exact for a hundred days")]
fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}
