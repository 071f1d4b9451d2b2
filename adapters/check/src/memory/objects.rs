//! Where the host's objects lie: its global variables, its heap blocks and its local variables.

use std::collections::HashMap;
use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolKind};
use offsim_linux::asan::{GRANULE, ShadowMemory, granules, object_end};

use crate::draft::frame_at;
use crate::lock::Lock;

/// The symbols of each module that has been asked about, by the module's path.
#[derive(Debug, Default)]
pub(crate) struct Objects(Lock<HashMap<String, Vec<Global>>>);

#[derive(Clone, Debug)]
struct Global {
    /// The addresses that the variable has in its module's file.
    bytes: Range<u64>,
    is_vtable: bool,
}

impl Objects {
    /// The end of the object in which `bytes` start, if that comes before their own end.
    pub(crate) fn early_end(&self, shadow: ShadowMemory, bytes: &Range<u64>) -> Option<u64> {
        let of_global =
            self.global_at(bytes.start).map(|(it, at)| bytes.start + (it.bytes.end - at));
        let end = of_global.or_else(|| end_by_shadow(shadow, bytes))?;
        (end < bytes.end).then_some(end.max(bytes.start))
    }

    /// Whether `address` lies in a C++ class's table of virtual functions.
    pub(crate) fn is_in_vtable(&self, address: u64) -> bool {
        self.global_at(address).is_some_and(|(global, _)| global.is_vtable)
    }

    /// The global variable that has `address`, and what that address is in the module's file.
    fn global_at(&self, address: u64) -> Option<(Global, u64)> {
        let place = frame_at(address)?;
        self.0.with(|modules| {
            let globals = modules.entry(place.module);
            let globals = globals.or_insert_with_key(|path| globals_of(path).unwrap_or_default());
            let before = &globals[..globals.partition_point(|it| it.bytes.start <= place.address)];
            let global = before.last().filter(|it| it.bytes.contains(&place.address))?;
            Some((global.clone(), place.address))
        })?
    }
}

/// A file's variables, by rising address. Those that overlap, as aliases do, are made into one.
fn globals_of(path: &str) -> Option<Vec<Global>> {
    let bytes = std::fs::read(path).ok()?;
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*bytes).ok()?;
    let symbols = file.symbols().chain(file.dynamic_symbols());
    let mut globals: Vec<_> = symbols
        .filter(|symbol| symbol.kind() == SymbolKind::Data && symbol.size() > 0)
        .map(|symbol| Global {
            bytes: symbol.address()..symbol.address() + symbol.size(),
            is_vtable: symbol.name_bytes().is_ok_and(|name| name.starts_with(b"_ZTV")),
        })
        .collect();
    globals.sort_by_key(|global| global.bytes.start);
    globals.dedup_by(|later, earlier| {
        let overlaps = later.bytes.start < earlier.bytes.end;
        earlier.bytes.end = earlier.bytes.end.max(if overlaps { later.bytes.end } else { 0 });
        overlaps
    });
    Some(globals)
}

/// A heap block's end is noted in the granule after it, so the search goes one granule further.
fn end_by_shadow(shadow: ShadowMemory, bytes: &Range<u64>) -> Option<u64> {
    let end = bytes.end.saturating_add(GRANULE).min(offsim_linux::mapping::USER_ADDRESS_END);
    let mut poisoned = shadow.poisoned(granules(&(bytes.start..end)));
    poisoned.find_map(|(granule, shadow)| object_end(granule, shadow))
}
