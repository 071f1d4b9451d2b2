//! Learning whether a parallel loop is quicker on one thread.
//!
//! Starting and joining a team takes longer than many loops do, and far longer if other processes want the cores.

use std::time::Duration;

/// What a team costs beyond the loop's own time: it takes the core on which the host was waiting.
const WAKING_THE_HOST: Duration = Duration::from_micros(20);
/// A loop that takes a team this long is never tried on one thread.
const LONG: Duration = Duration::from_millis(10);
/// The fewest and the most runs between two trials, for each thread of a team. A trial costs at most a run for each.
const TRIAL_PERIODS: [u32; 2] = [2, 256];

/// The threads that run a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// Only the thread that meets the loop.
    One,
    /// A whole team.
    Team,
}

/// The recent times of one loop on one thread and on a team. It starts on a team, stays with the quicker way, and
/// tries the other less and less often.
#[derive(Clone, Copy, Debug)]
pub struct LoopTimes {
    way: Threads,
    /// A running mean of the times of `way`, once it has one.
    time: Option<Duration>,
    /// What that mean was after the latest trial.
    time_at_trial: Duration,
    runs_since_trial: u32,
    period: u32,
    team_size: u32,
    /// Whether a team has had the latest run. Otherwise its threads must wake up, and fill their caches.
    is_team_warm: bool,
}

impl LoopTimes {
    /// The times of a loop that has not run yet, on a device with this many threads in a team.
    pub fn new(team_size: u32) -> Self {
        Self {
            way: Threads::Team,
            time: None,
            time_at_trial: Duration::MAX,
            runs_since_trial: 0,
            period: TRIAL_PERIODS[0],
            team_size,
            is_team_warm: false,
        }
    }

    /// The threads for the next run.
    #[inline]
    pub fn next(&self) -> Threads {
        let has_grown =
            self.way == Threads::One && self.time.is_some_and(|time| time / 2 > self.time_at_trial);
        let is_due =
            has_grown || self.runs_since_trial >= self.period.saturating_mul(self.team_size);
        match (self.way, self.time.filter(|_| is_due)) {
            (Threads::Team, Some(time)) if time < LONG => Threads::One,
            (Threads::One, Some(time)) if time > WAKING_THE_HOST => Threads::Team,
            (way, _) => way,
        }
    }

    /// Notes the `time` of a run on the threads that [`next`](Self::next) has given.
    #[inline]
    pub fn record(&mut self, time: Duration) {
        let way = self.next();
        if way == Threads::One && time >= LONG {
            // A trial that takes so long is not repeated soon.
            let period = if self.way == way { TRIAL_PERIODS[0] } else { TRIAL_PERIODS[1] };
            *self = Self { period, ..Self::new(self.team_size) };
            return;
        }
        let was_warm = std::mem::replace(&mut self.is_team_warm, way == Threads::Team);
        let time = match way {
            Threads::Team if !was_warm => return,
            // One thread must be clearly the quicker, since a team improves as Linux spreads it over the cores.
            Threads::Team => time * 2 / 3 + WAKING_THE_HOST,
            Threads::One => time,
        };
        if way == self.way {
            // A run that has lost its core says little about the next.
            self.time = Some(self.time.map_or(time, |mean| (3 * mean + time.min(4 * mean)) / 4));
            self.runs_since_trial = self.runs_since_trial.saturating_add(1);
            return;
        }
        (self.runs_since_trial, self.period) = (0, (8 * self.period).min(TRIAL_PERIODS[1]));
        if self.time.is_some_and(|mean| time < mean) {
            (self.way, self.time) = (way, Some(time));
        }
        self.time_at_trial = self.time.unwrap_or(time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a loop 10,000 times that takes these microseconds, and counts the runs on one thread.
    fn runs_alone(times: &mut LoopTimes, [alone, in_team]: [u64; 2]) -> usize {
        let mut run = || {
            let is_alone = times.next() == Threads::One;
            times.record(Duration::from_micros(if is_alone { alone } else { in_team }));
            is_alone
        };
        (0..10_000).filter(|_| run()).count()
    }

    #[test]
    fn a_loop_settles_on_the_quicker_way() {
        let count = |micros| runs_alone(&mut LoopTimes::new(2), micros);
        assert_eq!(count([2, 5]), 9_995);
        assert!(count([300, 2000]) > 9_940);
        assert!((1..50).contains(&count([800, 400])));
        assert_eq!(count([40_000, 20_000]), 0);
    }

    #[test]
    fn a_loop_that_grows_soon_gets_its_team_back_however_large_that_is() {
        for (micros, most) in [([64_000, 1000], 10), ([6400, 100], 25)] {
            let mut times = LoopTimes::new(64);
            runs_alone(&mut times, [2, 5]);
            assert!(runs_alone(&mut times, micros) <= most);
            assert_eq!(times.next(), Threads::Team);
        }
    }

    #[test]
    fn a_loop_that_changes_is_followed_and_one_slow_run_changes_nothing() {
        let mut times = LoopTimes::new(4);
        runs_alone(&mut times, [2, 5]);
        times.record(Duration::from_millis(5));
        assert_eq!(runs_alone(&mut times, [2, 5]), 10_000);
        assert!(runs_alone(&mut times, [4000, 1000]) < 50);
        assert!(runs_alone(&mut times, [2, 5]) > 8_900);
    }
}
