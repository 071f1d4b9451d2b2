//! What happened when, in bounded space. A long run loses detail evenly, and never its start or end.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The most bars and levels that a timeline has.
const MAX_ENTRIES: usize = 50_000;
/// The most threads and pipelines that have a track of their own.
const MAX_TRACKS: usize = 512;

/// The steps of each thread and pipeline, and each device's memory, over time.
///
/// All times are nanoseconds since the account began.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// In the order of their first use.
    tracks: Vec<Track>,
    memory: BTreeMap<u32, Vec<Level>>,
    /// Neighbouring bars or levels that together take less than this time are joined into one.
    resolution: u64,
    /// The number of bars and levels.
    entries: usize,
    #[serde(skip)]
    positions: HashMap<Owner, usize>,
}

/// The thread or pipeline that a [`Track`] belongs to. One with no id stands for all that came after
/// the timeline had run out of tracks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Owner {
    /// A host thread, with its id.
    Thread(Option<u64>),
    /// A pipeline, which is a queue of calls on a device.
    Pipeline {
        /// The device's number.
        device: u32,
        /// A number that tells the pipeline from the device's others.
        id: Option<u64>,
    },
}

/// The work of one thread or pipeline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Track {
    /// The thread or pipeline that did the work.
    pub owner: Owner,
    /// The steps in order of time. No bar overlaps another.
    pub bars: Vec<Bar>,
}

/// What a [`Bar`] shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    /// Making a buffer.
    Allocate,
    /// Copying to a device.
    ToDevice,
    /// Running a kernel.
    Kernel,
    /// Waiting for a device's reply.
    Wait,
    /// Copying to the host.
    ToHost,
    /// Freeing a buffer.
    Release,
    /// Several of these.
    Mixed,
}

/// A stretch of time on a [`Track`], which shows one step or several consecutive ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bar {
    /// When the first step began.
    pub start: u64,
    /// When the last step ended.
    pub end: u64,
    /// What the steps were.
    pub activity: Activity,
    /// The row of the steps' directive, if they all have the same one.
    pub row: Option<usize>,
    /// The number of steps.
    pub count: u64,
    /// The bytes that the steps moved, made or freed.
    pub bytes: u64,
}

/// A device's allocated bytes, from one moment on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Level {
    /// The moment.
    pub at: u64,
    /// The most bytes within the [resolution](Timeline::resolution) after that moment.
    pub peak: u64,
    /// The bytes that are still allocated at the end of that time.
    pub bytes: u64,
}

impl Bar {
    pub(super) fn new(time: Range<u64>, activity: Activity, row: usize, bytes: u64) -> Self {
        Self { start: time.start, end: time.end, activity, row: Some(row), count: 1, bytes }
    }

    /// Joins `next` to this bar if the two are short, or if they overlap, as bars on a shared track may.
    fn absorb(&mut self, next: &Self, resolution: u64) -> bool {
        let is_close = next.start < self.end || next.end.saturating_sub(self.start) < resolution;
        if is_close {
            *self = Self {
                start: self.start,
                end: self.end.max(next.end),
                activity: if self.activity == next.activity {
                    next.activity
                } else {
                    Activity::Mixed
                },
                row: self.row.filter(|_| self.row == next.row),
                count: self.count + next.count,
                bytes: self.bytes.saturating_add(next.bytes),
            };
        }
        is_close
    }
}

impl Level {
    /// Joins `next` to this level if it comes soon after, or before: two threads may report out of order.
    fn absorb(&mut self, next: &Self, resolution: u64) -> bool {
        let is_close = next.at < self.at.saturating_add(resolution);
        if is_close {
            (self.peak, self.bytes) = (self.peak.max(next.peak), next.bytes);
        }
        is_close
    }
}

impl Timeline {
    /// The tracks of the threads and the pipelines, in the order of their first use.
    pub fn tracks(&self) -> &[Track] {
        &self.tracks
    }

    /// Each device's levels, in order.
    pub fn memory(&self) -> &BTreeMap<u32, Vec<Level>> {
        &self.memory
    }

    /// The time within which steps are joined. It is zero while each step has a bar of its own.
    pub fn resolution(&self) -> u64 {
        self.resolution
    }

    /// When the last bar ends.
    pub fn end(&self) -> u64 {
        self.tracks.iter().filter_map(|it| it.bars.last()).map(|it| it.end).max().unwrap_or(0)
    }

    /// Joins neighbours until there are at most `limit` entries, or each track and device has one.
    pub fn coarsen(&mut self, limit: usize) {
        while self.entries > limit && self.resolution < u64::MAX {
            let resolution = self.resolution.saturating_mul(2).max(1000);
            for track in &mut self.tracks {
                track.bars.dedup_by(|next, bar| bar.absorb(next, resolution));
            }
            for levels in self.memory.values_mut() {
                levels.dedup_by(|next, level| level.absorb(next, resolution));
            }
            let bars = self.tracks.iter().map(|track| track.bars.len());
            self.entries = bars.chain(self.memory.values().map(Vec::len)).sum();
            self.resolution = resolution;
        }
    }

    pub(super) fn add(&mut self, owner: Owner, bar: Bar) {
        let position = self.position(owner);
        let bars = &mut self.tracks[position].bars;
        if !bars.last_mut().is_some_and(|last| last.absorb(&bar, self.resolution)) {
            bars.push(bar);
            self.grow();
        }
    }

    pub(super) fn set_memory(&mut self, device: u32, at: u64, bytes: u64) {
        let (levels, level) =
            (self.memory.entry(device).or_default(), Level { at, peak: bytes, bytes });
        if !levels.last_mut().is_some_and(|last| last.absorb(&level, self.resolution)) {
            levels.push(level);
            self.grow();
        }
    }

    fn grow(&mut self) {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            self.coarsen(MAX_ENTRIES * 3 / 4);
        }
    }

    fn position(&mut self, owner: Owner) -> usize {
        let owner = match owner {
            _ if self.tracks.len() < MAX_TRACKS || self.positions.contains_key(&owner) => owner,
            Owner::Thread(_) => Owner::Thread(None),
            Owner::Pipeline { device, .. } => Owner::Pipeline { device, id: None },
        };
        *self.positions.entry(owner).or_insert_with(|| {
            self.tracks.push(Track { owner, bars: Vec::new() });
            self.tracks.len() - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_of_many_threads_keeps_its_sums_and_its_peak_in_bounded_space() {
        let mut timeline = Timeline::default();
        for step in 0..200_000 {
            let bar = Bar::new(step * 100..step * 100 + 50, Activity::ToDevice, 0, 3);
            timeline.add(Owner::Thread(Some(step / 20)), bar);
            timeline.set_memory(0, step * 100, if step == 777 { 1 << 30 } else { step % 2 });
        }
        let bars = || timeline.tracks().iter().flat_map(|track| &track.bars);
        assert_eq!(timeline.tracks().len(), MAX_TRACKS + 1);
        assert!(bars().count() + timeline.memory()[&0].len() <= MAX_ENTRIES);
        assert_eq!(bars().map(|bar| bar.count).sum::<u64>(), 200_000);
        assert_eq!(bars().map(|bar| bar.bytes).sum::<u64>(), 600_000);
        assert_eq!(timeline.memory()[&0].iter().map(|level| level.peak).max(), Some(1 << 30));
        assert_eq!(timeline.end(), 19_999_950);
        assert!(timeline.tracks().iter().all(|it| it.bars.is_sorted_by(|a, b| a.end <= b.start)));
    }
}
