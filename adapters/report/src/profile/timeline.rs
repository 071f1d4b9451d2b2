//! Putting the timelines of all processes on one clock, and naming their tracks and bars.

use offsim_domain::profile::{Account, Activity, Bar, Owner, Track};

use super::wording;

/// One process's account, placed on the clock that all processes share.
pub(super) struct Placed<'a> {
    pub(super) account: &'a Account,
    /// When the shared clock starts, in nanoseconds since 1970.
    origin: u64,
}

/// Puts the accounts on a clock that starts with the earliest step in any of them.
pub(super) fn place(accounts: &[Account]) -> Vec<Placed<'_>> {
    let starts = accounts.iter().flat_map(|account| {
        let firsts = account.timeline.tracks().iter().filter_map(|track| track.bars.first());
        firsts.map(|bar| account.began + bar.start)
    });
    let origin = starts.min().unwrap_or(0);
    accounts.iter().map(|account| Placed { account, origin }).collect()
}

impl Placed<'_> {
    /// Converts one of the account's own times to the shared clock.
    pub(super) fn time(&self, own: u64) -> u64 {
        (self.account.began + own).saturating_sub(self.origin)
    }

    /// The account's tracks with their names. Those of the host's threads come first.
    pub(super) fn tracks(&self) -> Vec<(String, &Track)> {
        let device_of = |track: &&Track| match track.owner {
            Owner::Thread(_) => None,
            Owner::Pipeline { device, .. } => Some(device),
        };
        let mut tracks: Vec<_> = self.account.timeline.tracks().iter().collect();
        tracks.sort_by_key(device_of);
        let groups = tracks.chunk_by(|first, second| device_of(first) == device_of(second));
        let named = groups.flat_map(|group| group.iter().enumerate());
        named.map(|(number, &track)| (track_name(track.owner, number), track)).collect()
    }

    /// The source line of the directive that a bar belongs to.
    pub(super) fn line(&self, bar: &Bar) -> String {
        match bar.row.and_then(|row| self.account.rows.get(row)) {
            Some(row) => wording::place(row.directive.location.as_ref()),
            None => "several lines".into(),
        }
    }
}

fn track_name(owner: Owner, number: usize) -> String {
    match owner {
        Owner::Thread(Some(id)) => format!("host thread {id}"),
        Owner::Thread(None) => "other host threads".into(),
        Owner::Pipeline { device, id: Some(_) } => format!("device {device}, pipeline {number}"),
        Owner::Pipeline { device, id: None } => format!("device {device}, other pipelines"),
    }
}

pub(super) fn activity_name(activity: Activity) -> &'static str {
    match activity {
        Activity::Allocate => "allocate",
        Activity::ToDevice => "copy to device",
        Activity::Kernel => "kernel",
        Activity::Wait => "wait for device",
        Activity::ToHost => "copy to host",
        Activity::Release => "release",
        Activity::Mixed => "mixed steps",
    }
}
