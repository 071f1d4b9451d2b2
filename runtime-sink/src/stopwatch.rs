//! Timing the phases of a call, when the host asks for it.

use std::time::Instant;

use offsim_domain::wire::SinkTimes;

/// Splits a call's time into scattering, computing and gathering. It does nothing unless the host
/// has asked for times.
#[derive(Debug)]
pub struct Stopwatch {
    /// When the current phase began, if the host has asked for times.
    since: Option<Instant>,
    times: SinkTimes,
}

impl Stopwatch {
    #[inline]
    pub(crate) fn start(is_wanted: bool) -> Self {
        Self { since: is_wanted.then(Instant::now), times: SinkTimes::default() }
    }

    /// Runs the kernel itself. What came before was scattering, and what follows is gathering.
    #[inline]
    pub fn kernel<T>(&mut self, kernel: impl FnOnce() -> T) -> T {
        self.end_scatter();
        let result = kernel();
        self.end_compute();
        result
    }

    #[inline]
    pub(crate) fn end_scatter(&mut self) {
        self.times.scatter = self.lap();
    }

    #[inline]
    pub(crate) fn end_compute(&mut self) {
        self.times.compute = self.lap();
    }

    #[inline]
    pub(crate) fn stop(mut self) -> Option<SinkTimes> {
        self.times.gather = self.lap();
        self.since.map(|_| self.times)
    }

    #[inline]
    fn lap(&mut self) -> u64 {
        let Some(since) = &mut self.since else { return 0 };
        let start = std::mem::replace(since, Instant::now());
        (*since - start).as_nanos() as u64
    }
}
