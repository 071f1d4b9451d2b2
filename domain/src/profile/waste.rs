//! Finding work that could have been left undone.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use crate::plan::Way;
use crate::{DeviceAddr, HostAddr};

/// Anything smaller is a scalar or a descriptor, which programs rightly send with each kernel.
pub const SMALLEST_WASTE: u64 = 128;
/// The most ranges, and the most freed buffers, that are remembered.
const MAX_REMEMBERED: usize = 100_000;

/// The kinds of [`Waste`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WasteKind {
    /// The same bytes went to the device again.
    SentAgain,
    /// The same bytes came from the device again.
    FetchedAgain,
    /// Bytes came back from the device as they had gone there.
    DeviceRoundTrip,
    /// Bytes went back to the device as they had come from there.
    HostRoundTrip,
    /// A directive made a buffer just like one of its own that had been freed, time after time.
    AllocationInLoop,
}

/// All the waste of one kind that one directive has made of one variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waste {
    /// What was done in vain.
    pub kind: WasteKind,
    /// The directive's row.
    pub row: usize,
    /// The row of the one that had moved the same bytes before, or that freed the buffer.
    pub other: usize,
    /// As the user wrote it.
    pub variable: Option<String>,
    /// The copies or the allocations that were not needed.
    pub count: u64,
    /// All their bytes.
    pub bytes: u64,
}

/// What makes two copies ones of the same data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Copied {
    pub(super) device: u32,
    pub(super) host: HostAddr,
    /// Only if the host's address does not tell.
    pub(super) place: Option<DeviceAddr>,
    pub(super) bytes: u64,
}

/// What makes two buffers alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub(super) device: u32,
    pub(super) row: usize,
    pub(super) item: Option<usize>,
    pub(super) bytes: u64,
}

#[derive(Clone, Copy, Debug)]
struct LastCopy {
    digest: u64,
    /// The way of the first copy that had this digest.
    first_way: Way,
    row: usize,
}

#[derive(Debug, Default)]
pub(super) struct Search {
    copies: HashMap<Copied, LastCopy>,
    /// With the row that freed each.
    freed: HashMap<Origin, usize>,
    /// A directive has few variables.
    found: BTreeMap<(usize, WasteKind), Vec<Waste>>,
}

impl Search {
    pub(super) fn copy(
        &mut self,
        data: Copied,
        way: Way,
        digest: u64,
        row: usize,
        variable: Option<&str>,
    ) {
        let same = self.copies.get(&data).copied().filter(|last| last.digest == digest);
        let first_way = same.map_or(way, |last| last.first_way);
        remember(&mut self.copies, data, LastCopy { digest, first_way, row });
        let kind = match (first_way, way) {
            (Way::ToDevice, Way::ToDevice) => WasteKind::SentAgain,
            (Way::ToDevice, Way::ToHost) => WasteKind::DeviceRoundTrip,
            (Way::ToHost, Way::ToDevice) => WasteKind::HostRoundTrip,
            (Way::ToHost, Way::ToHost) => WasteKind::FetchedAgain,
        };
        if let Some(last) = same {
            self.add(kind, row, last.row, variable, data.bytes);
        }
    }

    pub(super) fn allocate(&mut self, origin: Origin, variable: Option<&str>) {
        if let Some(other) = self.freed.remove(&origin) {
            self.add(WasteKind::AllocationInLoop, origin.row, other, variable, origin.bytes);
        }
    }

    pub(super) fn release(&mut self, origin: Origin, row: usize) {
        if origin.bytes >= SMALLEST_WASTE {
            remember(&mut self.freed, origin, row);
        }
    }

    pub(super) fn found(&self) -> Vec<Waste> {
        // Twice is no loop yet.
        let matters = |it: &&Waste| it.kind != WasteKind::AllocationInLoop || it.count > 1;
        self.found.values().flatten().filter(matters).cloned().collect()
    }

    fn add(
        &mut self,
        kind: WasteKind,
        row: usize,
        other: usize,
        variable: Option<&str>,
        bytes: u64,
    ) {
        let alike = self.found.entry((row, kind)).or_default();
        if let Some(waste) = alike.iter_mut().find(|it| it.variable.as_deref() == variable) {
            (waste.count, waste.bytes) = (waste.count + 1, waste.bytes.saturating_add(bytes));
        } else {
            let variable = variable.map(str::to_owned);
            alike.push(Waste { kind, row, other, variable, count: 1, bytes });
        }
    }
}

/// Forgetting can only hide waste, and never makes any up.
fn remember<K: Eq + Hash, V>(memory: &mut HashMap<K, V>, key: K, value: V) {
    if memory.len() == MAX_REMEMBERED && !memory.contains_key(&key) {
        memory.clear();
    }
    memory.insert(key, value);
}
