//! A profile's waste, grouped by the edit that would end it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use offsim_domain::profile::{Link, WasteKind};
use offsim_domain::source::Location;

use super::figures::{Profile, Waste};
use super::units::{bytes, count, time};
use super::wording;

/// All the waste of one kind on one line, whatever its variables.
pub(super) struct Cause<'a> {
    /// There is at least one, and the one with the most bytes is the first.
    parts: Vec<&'a Waste>,
    /// The time that it would take on a real link, in nanoseconds.
    estimate: u64,
}

impl Profile {
    /// The causes of the waste, the dearest first.
    pub(super) fn causes(&self) -> Vec<Cause<'_>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for waste in &self.waste {
            groups.entry((&waste.location, waste.kind)).or_default().push(waste);
        }
        let link = self.link_or_typical();
        let estimate = |it: &&Waste| {
            // An allocation moves no bytes, and is taken to cost as much as starting a transfer.
            link.estimate(
                it.count,
                if it.kind == WasteKind::AllocationInLoop { 0 } else { it.bytes },
            )
        };
        let cause = |parts: Vec<_>| Cause { estimate: sum(parts.iter().map(estimate)), parts };
        let mut causes: Vec<_> = groups.into_values().map(cause).collect();
        causes.sort_by_key(|cause| Reverse(cause.estimate));
        causes
    }

    /// The link by which costs are ranked.
    pub(super) fn link_or_typical(&self) -> Link {
        self.link.clone().unwrap_or_else(Link::typical)
    }
}

impl Cause<'_> {
    pub(super) fn kind(&self) -> WasteKind {
        self.parts[0].kind
    }

    pub(super) fn location(&self) -> Option<&Location> {
        self.parts[0].location.as_ref()
    }

    pub(super) fn help(&self) -> &str {
        &self.parts[0].help
    }

    pub(super) fn message(&self) -> String {
        let variables: Vec<_> = self.parts.iter().filter_map(|it| it.variable.as_deref()).collect();
        wording::waste(self.kind(), &variables)
    }

    /// Says how much was wasted, and names by `place` the other line that has a part in it.
    pub(super) fn extent(&self, link: &Link, place: impl Fn(&Location) -> String) -> String {
        let (what, other) = match self.kind() {
            WasteKind::AllocationInLoop => (["allocation", "allocations"], "released"),
            _ => (["copy", "copies"], "the same bytes had moved"),
        };
        let [times, len] = [|it: &&Waste| it.count, |it: &&Waste| it.bytes]
            .map(|of| sum(self.parts.iter().map(of)));
        let related = self.parts[0].related.as_ref().filter(|&it| Some(it) != self.location());
        format!(
            "{} needless {}, {} in all, an estimated {} on {}{}",
            count(times),
            what[usize::from(times != 1)],
            bytes(len),
            time(self.estimate),
            link.name,
            related.map(|it| format!("; {other} at {}", place(it))).unwrap_or_default()
        )
    }
}

fn sum(numbers: impl Iterator<Item = u64>) -> u64 {
    numbers.fold(0, u64::saturating_add)
}
