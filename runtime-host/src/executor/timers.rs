//! The time that a plan spends in each phase.

use std::time::{Duration, Instant};

use offsim_domain::wire::SinkTimes;
use offsim_ports::observer::Phase;

/// The times of one plan. Unless they are started, no clock is read.
#[derive(Default)]
pub(super) struct Timers {
    /// When the current phase began.
    since: Option<Instant>,
    pub(super) host: [Duration; Phase::ALL.len()],
    pub(super) sink: SinkTimes,
}

impl Timers {
    #[inline]
    pub(super) fn start(&mut self, is_wanted: bool) {
        if is_wanted {
            *self = Self { since: Some(Instant::now()), ..Self::default() };
        } else {
            self.since = None;
        }
    }

    #[inline]
    pub(super) fn are_running(&self) -> bool {
        self.since.is_some()
    }

    /// Adds the time since the last lap to `phase`.
    #[inline]
    pub(super) fn lap(&mut self, phase: Phase) {
        if let Some(since) = &mut self.since {
            let start = std::mem::replace(since, Instant::now());
            self.host[phase as usize] += *since - start;
        }
    }
}
