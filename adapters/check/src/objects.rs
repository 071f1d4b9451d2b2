//! Where the host's objects end, in an instrumented program.

use std::collections::HashMap;
use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolKind};
use offsim_domain::check::shadow::{GRANULE, object_end};
use offsim_domain::{Address, HostAddr, Span};
use parking_lot::Mutex;

use crate::draft::frame_at;
use crate::memory::{HostMarks, Marks, addresses};

/// The variables of each module that has had one mapped, by the addresses that they have there.
#[derive(Debug, Default)]
pub(crate) struct Objects(Mutex<HashMap<String, Vec<Range<u64>>>>);

impl Objects {
    /// The end of the object in which `span` starts, if that comes before its own.
    pub(crate) fn early_end(&self, marks: HostMarks, span: Span<HostAddr>) -> Option<HostAddr> {
        let bytes = addresses(span);
        let end = self.end_of_global(bytes.start).or_else(|| end_by_traps(marks, &bytes))?;
        (end < bytes.end).then(|| HostAddr::new(end.max(bytes.start)))
    }

    fn end_of_global(&self, address: u64) -> Option<u64> {
        let place = frame_at(address)?;
        let mut modules = self.0.lock();
        let variables = modules
            .entry(place.module)
            .or_insert_with_key(|path| variables_of(path).unwrap_or_default());
        let before = &variables[..variables.partition_point(|it| it.start <= place.address)];
        let variable = before.last().filter(|it| it.contains(&place.address))?;
        Some(address + (variable.end - place.address))
    }
}

/// In order. Of several that overlap, as aliases do, one range has them all.
fn variables_of(path: &str) -> Option<Vec<Range<u64>>> {
    let bytes = std::fs::read(path).ok()?;
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*bytes).ok()?;
    let symbols = file.symbols().filter(|it| it.kind() == SymbolKind::Data && it.size() > 0);
    let mut variables: Vec<_> = symbols.map(|it| it.address()..it.address() + it.size()).collect();
    variables.sort_by_key(|variable| variable.start);
    variables.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        earlier.end = earlier.end.max(if overlaps { later.end } else { 0 });
        overlaps
    });
    Some(variables)
}

/// A heap block's end is told by the granule after it, so the search goes one further.
fn end_by_traps(marks: HostMarks, bytes: &Range<u64>) -> Option<u64> {
    const STEP: u64 = 1 << 20;
    let (start, end) = (bytes.start / GRANULE * GRANULE, bytes.end.saturating_add(GRANULE));
    (start..end).step_by(STEP as usize).find_map(|from| {
        let traps = Marks::Host(marks).traps(&(from..end.min(from + STEP)));
        let is_clear = traps.iter().fold(0, |any, trap| any | trap) == 0;
        (from / GRANULE..)
            .zip(traps)
            .take_while(|_| !is_clear)
            .find_map(|(at, trap)| object_end(at, trap))
    })
}
