//! The entries of one module's DWARF, and their attributes.
//!
//! What is read stays until the process ends, so that entries and expressions borrow from nothing.

use std::sync::{Arc, OnceLock};

use addr2line::gimli::{
    self, AttributeValue, DebugInfoOffset, DebuggingInformationEntry, DwAt, DwTag, Dwarf, Unit,
    UnitHeader, UnitOffset,
};
use offsim_domain::source::Language;

pub(super) type Reader = gimli::EndianSlice<'static, gimli::LittleEndian>;

/// How far a chain of entries is followed. Damaged information may have circles.
pub(super) const MAX_DEPTH: usize = 32;

/// An expression of DWARF's, which computes a place or a number.
#[derive(Clone, Copy, Debug)]
pub(super) struct Formula {
    pub(super) code: gimli::Expression<Reader>,
    pub(super) encoding: gimli::Encoding,
}

pub(super) struct DebugInfo {
    dwarf: Arc<Dwarf<Reader>>,
    /// The units, in the order of their offsets.
    units: Vec<LazyUnit>,
}

/// A unit's header, and the rest once it has been needed.
type LazyUnit = (UnitHeader<Reader>, OnceLock<Option<Unit<Reader>>>);

impl DebugInfo {
    pub(super) fn new(dwarf: Arc<Dwarf<Reader>>) -> &'static Self {
        let mut headers = dwarf.units();
        let units = std::iter::from_fn(|| Some((headers.next().ok()??, OnceLock::new()))).collect();
        Box::leak(Box::new(Self { dwarf, units }))
    }

    /// The first entry of each unit.
    pub(super) fn roots(&'static self) -> impl Iterator<Item = Entry> {
        (0..self.units.len()).filter_map(|at| self.entry(at, self.units[at].0.root_offset()))
    }

    /// The entry whose [offset](Entry::offset) this is.
    pub(super) fn at(&'static self, offset: u64) -> Option<Entry> {
        let offset = DebugInfoOffset(offset as usize);
        let after = self.units.partition_point(|(it, _)| it.debug_info_offset() <= Some(offset));
        let unit = after.checked_sub(1)?;
        self.entry(unit, offset.to_unit_offset(&self.units[unit].0)?)
    }

    fn entry(&'static self, unit: usize, offset: UnitOffset) -> Option<Entry> {
        let (header, unit) = &self.units[unit];
        let unit = unit.get_or_init(|| self.dwarf.unit(*header).ok()).as_ref()?;
        Some(Entry { info: self, unit, die: unit.entry(offset).ok()? })
    }
}

/// What DWARF has about one function, block, variable or type.
#[derive(Clone)]
pub(super) struct Entry {
    info: &'static DebugInfo,
    unit: &'static Unit<Reader>,
    die: DebuggingInformationEntry<Reader>,
}

impl Entry {
    /// The entry's place in the section of all entries, which identifies it.
    pub(super) fn offset(&self) -> u64 {
        self.die.offset().to_debug_info_offset(&self.unit.header).map_or(0, |it| it.0 as u64)
    }

    pub(super) fn tag(&self) -> DwTag {
        self.die.tag()
    }

    /// The first entry of this one's unit.
    pub(super) fn root(&self) -> Option<Self> {
        Some(self.sibling(self.unit.entry(self.unit.header.root_offset()).ok()?))
    }

    pub(super) fn children(&self) -> Vec<Self> {
        let list = || {
            let mut tree = self.unit.entries_tree(Some(self.die.offset())).ok()?;
            let mut children = tree.root().ok()?.children();
            let next = || Some(self.sibling(children.next().ok()??.entry().clone()));
            Some(std::iter::from_fn(next).collect())
        };
        list().unwrap_or_default()
    }

    /// Each function of this entry's unit, and the offset of the function that it is written in.
    pub(super) fn functions_of_unit(&self) -> Vec<(Self, Option<u64>)> {
        let (mut functions, mut open) = (Vec::new(), Vec::<(isize, u64)>::new());
        let mut cursor = self.unit.entries();
        while let Ok(Some(die)) = cursor.next_dfs() {
            while open.pop_if(|(depth, _)| *depth >= die.depth()).is_some() {}
            if die.tag() == gimli::DW_TAG_subprogram {
                let (function, around) = (self.sibling(die.clone()), open.last().map(|it| it.1));
                open.push((die.depth(), function.offset()));
                functions.push((function, around));
            }
        }
        functions
    }

    pub(super) fn value(&self, attribute: DwAt) -> Option<AttributeValue<Reader>> {
        self.die.attr_value(attribute)
    }

    pub(super) fn has(&self, attribute: DwAt) -> bool {
        self.die.attr(attribute).is_some()
    }

    pub(super) fn number(&self, attribute: DwAt) -> Option<u64> {
        self.value(attribute)?.udata_value()
    }

    pub(super) fn address(&self, attribute: DwAt) -> Option<u64> {
        self.info.dwarf.attr_address(self.unit, self.value(attribute)?).ok()?
    }

    pub(super) fn reference(&self, attribute: DwAt) -> Option<Self> {
        match self.value(attribute)? {
            AttributeValue::UnitRef(offset) => Some(self.sibling(self.unit.entry(offset).ok()?)),
            AttributeValue::DebugInfoRef(offset) => self.info.at(offset.0 as u64),
            _ => None,
        }
    }

    /// This entry, and the declarations of which it is an instance or the definition.
    pub(super) fn origins(&self) -> impl Iterator<Item = Self> + use<> {
        let origin = |entry: &Self| {
            (entry.reference(gimli::DW_AT_abstract_origin))
                .or_else(|| entry.reference(gimli::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), origin).take(MAX_DEPTH)
    }

    /// An attribute that this entry or one of its [origins](Self::origins) has.
    pub(super) fn text(&self, attribute: DwAt) -> Option<&'static str> {
        self.origins().find_map(|it| {
            let text = it.info.dwarf.attr_string(it.unit, it.value(attribute)?).ok()?;
            str::from_utf8(text.slice()).ok()
        })
    }

    pub(super) fn name(&self) -> Option<&'static str> {
        self.text(gimli::DW_AT_name)
    }

    pub(super) fn language(&self) -> Language {
        // After link-time optimisation, only an entry's origin is in a unit of its own language.
        let root = self.origins().last().and_then(|it| it.root());
        match root.and_then(|it| it.value(gimli::DW_AT_language)) {
            Some(AttributeValue::Language(language))
                if language.static_string().is_some_and(|it| it.contains("Fortran")) =>
            {
                Language::Fortran
            }
            _ => Language::C,
        }
    }

    /// The addresses of the entry's code. The first is where a function starts.
    pub(super) fn code(&self) -> impl Iterator<Item = gimli::Range> + use<> {
        let mut ranges = self.info.dwarf.die_ranges(self.unit, &self.die).ok();
        std::iter::from_fn(move || ranges.as_mut()?.next().ok()?)
    }

    pub(super) fn has_code_at(&self, address: u64) -> bool {
        self.code().any(|range| (range.begin..range.end).contains(&address))
    }

    pub(super) fn formula(&self, attribute: DwAt) -> Option<Formula> {
        Some(Formula {
            code: self.value(attribute)?.exprloc_value()?,
            encoding: self.unit.encoding(),
        })
    }

    /// Each location of a variable, and the addresses of the code for which it holds.
    pub(super) fn locations(&self) -> impl Iterator<Item = (gimli::Range, Formula)> + use<> {
        let always = gimli::Range { begin: 0, end: u64::MAX };
        let only = self.formula(gimli::DW_AT_location).map(|formula| (always, formula));
        let list = self.value(gimli::DW_AT_location).filter(|_| only.is_none());
        let mut list = list.and_then(|it| self.info.dwarf.attr_locations(self.unit, it).ok()?);
        let encoding = self.unit.encoding();
        only.into_iter().chain(std::iter::from_fn(move || {
            let next = list.as_mut()?.next().ok()??;
            Some((next.range, Formula { code: next.data, encoding }))
        }))
    }

    pub(super) fn location_at(&self, address: u64) -> Option<Formula> {
        Some(self.locations().find(|(range, _)| (range.begin..range.end).contains(&address))?.1)
    }

    fn sibling(&self, die: DebuggingInformationEntry<Reader>) -> Self {
        Self { info: self.info, unit: self.unit, die }
    }
}
