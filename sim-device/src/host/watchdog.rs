//! The periodic checks on a running device. They let a call do without a clock of its own.

use std::collections::HashMap;
use std::time::Duration;

use offsim_ports::Cause;

use super::helper::exit_if_only_helpers_remain;
use super::link::Link;
use crate::shared::{FIRST_PIPELINE, Ticket};

const USUAL_INTERVAL: Duration = Duration::from_secs(1);
const LEAST_INTERVAL: Duration = Duration::from_millis(5);
/// The seconds for which no buffer may come or go before the pooled pages go back to the system.
const IDLE_SECONDS: u32 = 3;

/// Ends a device whose kernel is overdue or whose rings are overwritten, and tidies an idle one.
///
/// Time is counted in ticks and not by the clock, so a program that was suspended, by Ctrl-Z or by
/// a debugger, does not find its kernels overdue.
#[derive(Debug)]
pub(super) struct Watchdog<'a> {
    link: &'a Link,
    timeout: Option<Duration>,
    /// By channel, the call that was running at the last tick, and how long it has at least run.
    running: HashMap<u16, (u64, Duration)>,
    since_tidying: Duration,
    idle_seconds: u32,
}

impl<'a> Watchdog<'a> {
    pub(super) fn new(link: &'a Link, timeout: Option<Duration>) -> Self {
        let (running, since_tidying, idle_seconds) = Default::default();
        Self { link, timeout, running, since_tidying, idle_seconds }
    }

    /// The time to leave between ticks.
    pub(super) fn interval(&self) -> Duration {
        self.timeout.map_or(USUAL_INTERVAL, |it| (it / 10).clamp(LEAST_INTERVAL, USUAL_INTERVAL))
    }

    pub(super) fn tick(&mut self) {
        let link = self.link;
        for call in link.verify_running_calls() {
            if let Some(limit) = self.timeout.filter(|_| call.channel >= FIRST_PIPELINE)
                && self.age_of(call) >= limit
            {
                link.kill(Cause::Overdue(limit), Some(call));
            }
        }
        self.since_tidying += self.interval();
        if self.since_tidying >= USUAL_INTERVAL {
            self.since_tidying = Duration::ZERO;
            exit_if_only_helpers_remain();
            self.idle_seconds = if link.arena.was_used() { 0 } else { self.idle_seconds + 1 };
            if self.idle_seconds == IDLE_SECONDS {
                self.idle_seconds = 0;
                link.arena.shrink();
            }
        }
    }

    fn age_of(&mut self, Ticket { channel, number }: Ticket) -> Duration {
        let earlier = self.running.get(&channel).filter(|(seen, _)| *seen == number);
        let age = earlier.map_or(Duration::ZERO, |(_, age)| *age + self.interval());
        self.running.insert(channel, (number, age));
        age
    }
}
