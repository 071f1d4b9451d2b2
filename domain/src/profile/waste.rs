//! Finding work that could have been left undone.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use crate::plan::Way;
use crate::{DeviceAddr, HostAddr};

/// The fewest bytes that count as waste. Anything smaller is a scalar or a descriptor, which
/// programs rightly send with each kernel.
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
    /// What was done needlessly.
    pub kind: WasteKind,
    /// The position of the directive's row in the account.
    pub row: usize,
    /// The row of the directive that had moved the same bytes before, or that freed the buffer.
    pub other: usize,
    /// The variable, as the user wrote it.
    pub variable: Option<String>,
    /// The number of copies or allocations that were not needed.
    pub count: u64,
    /// The bytes of all of them together.
    pub bytes: u64,
}

/// Two copies that agree in all of this are copies of the same data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Copied {
    pub(super) device: u32,
    pub(super) host: HostAddr,
    /// The address on the device. It is given only if the host's address does not identify the data.
    pub(super) place: Option<DeviceAddr>,
    pub(super) bytes: u64,
}

/// Two buffers that agree in all of this could have been one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Allocation {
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

/// Compares each copy and each allocation with the earlier ones.
#[derive(Debug, Default)]
pub(super) struct WasteSearch {
    copies: HashMap<Copied, LastCopy>,
    /// The buffers that were freed, each with the row of the directive that freed it.
    freed: HashMap<Allocation, usize>,
    /// The waste of each row and kind. A directive has few variables, so a list of them will do.
    found: BTreeMap<(usize, WasteKind), Vec<Waste>>,
}

impl WasteSearch {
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

    pub(super) fn allocate(&mut self, allocation: Allocation, variable: Option<&str>) {
        if let Some(other) = self.freed.remove(&allocation) {
            self.add(
                WasteKind::AllocationInLoop,
                allocation.row,
                other,
                variable,
                allocation.bytes,
            );
        }
    }

    pub(super) fn release(&mut self, allocation: Allocation, row: usize) {
        if allocation.bytes >= SMALLEST_WASTE {
            remember(&mut self.freed, allocation, row);
        }
    }

    pub(super) fn found(&self) -> Vec<Waste> {
        // A buffer that is made only twice is no sign of a loop.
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

/// Inserts a value, and first forgets all others if there are too many. Forgetting can only hide
/// waste, and never invents any.
fn remember<K: Eq + Hash, V>(memory: &mut HashMap<K, V>, key: K, value: V) {
    if memory.len() == MAX_REMEMBERED && !memory.contains_key(&key) {
        memory.clear();
    }
    memory.insert(key, value);
}
