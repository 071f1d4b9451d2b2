//! An executable or a library, as its file describes it.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use addr2line::Context;
use addr2line::gimli::{self, Dwarf, LittleEndian, SectionId};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache, SymbolKind};
use offsim_domain::source::{Language, Location};
use rustc_hash::FxHashMap;

use super::debug_info::{DebugInfo, Entry, Reader};

/// All addresses here are those of the file, and not those of the process.
pub(super) struct Binary {
    pub(super) info: &'static DebugInfo,
    /// The language to assume for code that has no debug information.
    pub(super) language: Language,
    /// Whether it was built with AddressSanitizer.
    pub(super) has_guards: bool,
    lines: Context<Reader>,
    /// The address of each variable that other files can name.
    globals: FxHashMap<Box<str>, u64>,
}

impl Binary {
    pub(super) fn read(path: &Path) -> Option<Self> {
        let cache = ReadCache::new(File::open(path).ok()?);
        let file = ElfFile64::<object::LittleEndian, _>::parse(&cache).ok()?;
        let section = |id: SectionId| {
            let bytes = file.section_by_name(id.name()).and_then(|it| it.uncompressed_data().ok());
            Ok::<_, ()>(Reader::new(bytes.unwrap_or_default().into_owned().leak(), LittleEndian))
        };
        let dwarf = Arc::new(Dwarf::load(section).ok()?);
        let globals = file
            .symbols()
            .filter(|it| it.kind() == SymbolKind::Data && it.is_global() && it.is_definition())
            .filter_map(|it| Some((it.name().ok()?.into(), it.address())));
        let calls =
            |part| file.dynamic_symbols().any(|it| it.name().is_ok_and(|it| it.contains(part)));
        Some(Self {
            info: DebugInfo::new(Arc::clone(&dwarf)),
            language: if calls("_gfortran_") { Language::Fortran } else { Language::C },
            has_guards: calls("__asan_"),
            lines: Context::from_arc_dwarf(dwarf).ok()?,
            globals: globals.collect(),
        })
    }

    /// The address of the variable that has this symbol.
    pub(super) fn global(&self, symbol: &str) -> Option<u64> {
        self.globals.get(symbol).copied()
    }

    /// The first entry of the unit that has the code at `address`.
    pub(super) fn unit_at(&self, address: u64) -> Option<Entry> {
        let header = &self.lines.find_dwarf_and_unit(address).skip_all_loads()?.unit.header;
        self.info.at(header.root_offset().to_debug_info_offset(header)?.0 as u64)
    }

    /// The line of the code at `address`. It has no column, since GCC's are not a directive's start.
    pub(super) fn line_at(&self, address: u64) -> Option<Location> {
        let place = self.lines.find_location(address).ok()??;
        let path = place.file?;
        // A unit's own file keeps the name that the compiler was given, which the user knows best.
        let as_given = self.unit_at(address).and_then(|unit| {
            let (folder, name) = (unit.text(gimli::DW_AT_comp_dir)?, unit.name()?);
            (Path::new(folder).join(name) == Path::new(path)).then_some(name)
        });
        Some(Location::new(as_given.unwrap_or(path), place.line.filter(|&line| line > 0)?))
    }
}
