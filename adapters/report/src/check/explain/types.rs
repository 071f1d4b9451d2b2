//! The variables and the types in a module's debug information.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use addr2line::gimli::{
    self, AttributeValue, DebuggingInformationEntry, DwAt, Dwarf, Unit, UnitOffset,
};

pub(super) type Reader = gimli::EndianSlice<'static, gimli::LittleEndian>;

/// Debug information may be malformed, and lead in a circle.
pub(super) const MAX_DEPTH: usize = 64;

/// A unit's position, and an entry in it.
type Reference = (usize, UnitOffset);
type Entry = DebuggingInformationEntry<Reader>;

pub(super) struct Types {
    dwarf: Arc<Dwarf<Reader>>,
    units: Vec<Unit<Reader>>,
    /// Those in which the compiler ran.
    pub(super) folders: Vec<PathBuf>,
    index: OnceCell<Index>,
}

#[derive(Default)]
struct Index {
    /// The line and the type of each variable that has a name.
    variables: HashMap<String, Vec<(u64, Reference)>>,
    functions: HashSet<String>,
}

/// A type, without its aliases and qualifiers.
#[derive(Clone)]
pub(super) enum Type {
    Pointer(Option<Reference>),
    /// Its element, and the length of each dimension, if that is constant.
    Array(Reference, Vec<Option<u64>>),
    Record(Reference),
    Scalar(u64),
}

impl Types {
    pub(super) fn new(dwarf: Arc<Dwarf<Reader>>) -> Self {
        let mut headers = dwarf.units();
        let units: Vec<_> = std::iter::from_fn(|| headers.next().ok()?)
            .filter_map(|it| dwarf.unit(it).ok())
            .collect();
        let mut folders: Vec<_> = units
            .iter()
            .filter_map(|it| Some(PathBuf::from(&*it.comp_dir?.to_string_lossy())))
            .collect();
        folders.dedup();
        Self { dwarf, units, folders, index: OnceCell::new() }
    }

    pub(super) fn has_function(&self, name: &str) -> bool {
        self.index().functions.contains(name)
    }

    /// The line and the type of each variable that has this name.
    pub(super) fn variables(&self, name: &str) -> Option<&[(u64, Reference)]> {
        self.index().variables.get(name).map(Vec::as_slice)
    }

    pub(super) fn member_named(&self, record: &Type, wanted: &str, depth: usize) -> Option<Type> {
        self.members(record).into_iter().find_map(|(name, of, _)| match name {
            Some(name) => (name == wanted).then_some(of),
            None => (depth < MAX_DEPTH).then(|| self.member_named(&of, wanted, depth + 1))?,
        })
    }

    /// Each one's name, type and offset. A base class has no name.
    pub(super) fn members(&self, record: &Type) -> Vec<(Option<String>, Type, i64)> {
        let &Type::Record(at) = record else { return Vec::new() };
        let member = |entry: Entry| {
            let offset = entry.attr_value(gimli::DW_AT_data_member_location)?.udata_value()?;
            let of = self.resolve(self.type_of(at.0, &entry)?)?;
            Some((self.text(at.0, &entry, gimli::DW_AT_name), of, offset.cast_signed()))
        };
        self.children(at).into_iter().filter_map(member).collect()
    }

    pub(super) fn element(&self, array: &Type) -> Option<Type> {
        match array {
            Type::Array(of, lengths) if lengths.len() > 1 => {
                Some(Type::Array(*of, lengths[1..].to_vec()))
            }
            Type::Array(of, _) => self.resolve(*of),
            _ => None,
        }
    }

    pub(super) fn size(&self, of: &Type) -> Option<u64> {
        let (mut of, mut count) = (of.clone(), 1u64);
        for _ in 0..MAX_DEPTH {
            match &of {
                Type::Pointer(_) => return count.checked_mul(8),
                Type::Scalar(size) => return count.checked_mul(*size),
                Type::Record(at) => {
                    return count.checked_mul(number(&self.entry(*at)?, gimli::DW_AT_byte_size)?);
                }
                Type::Array(_, lengths) => {
                    (count, of) = (count.checked_mul((*lengths.first()?)?)?, self.element(&of)?);
                }
            }
        }
        None
    }

    pub(super) fn resolve(&self, mut at: Reference) -> Option<Type> {
        for _ in 0..MAX_DEPTH {
            let entry = self.entry(at)?;
            let inner = self.type_of(at.0, &entry);
            match entry.tag() {
                gimli::DW_TAG_pointer_type => return Some(Type::Pointer(inner)),
                gimli::DW_TAG_array_type => {
                    let lengths =
                        self.children(at).iter().map(|it| number(it, gimli::DW_AT_count)).collect();
                    return Some(Type::Array(inner?, lengths));
                }
                gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => {
                    return Some(Type::Record(at));
                }
                _ => match number(&entry, gimli::DW_AT_byte_size) {
                    Some(size) => return Some(Type::Scalar(size)),
                    None => at = inner?,
                },
            }
        }
        None
    }

    fn entry(&self, (unit, offset): Reference) -> Option<Entry> {
        self.units[unit].entry(offset).ok()
    }

    fn children(&self, (unit, offset): Reference) -> Vec<Entry> {
        let list = || {
            let mut tree = self.units[unit].entries_tree(Some(offset)).ok()?;
            let mut children = tree.root().ok()?.children();
            Some(std::iter::from_fn(|| Some(children.next().ok()??.entry().clone())).collect())
        };
        list().unwrap_or_default()
    }

    fn type_of(&self, unit: usize, entry: &Entry) -> Option<Reference> {
        match entry.attr_value(gimli::DW_AT_type)? {
            AttributeValue::UnitRef(offset) => Some((unit, offset)),
            AttributeValue::DebugInfoRef(offset) => self
                .units
                .iter()
                .enumerate()
                .find_map(|(unit, it)| Some((unit, offset.to_unit_offset(&it.header)?))),
            _ => None,
        }
    }

    fn text(&self, unit: usize, entry: &Entry, attribute: DwAt) -> Option<String> {
        let text = self.dwarf.attr_string(&self.units[unit], entry.attr_value(attribute)?).ok()?;
        Some(text.to_string_lossy().into())
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            for (unit, mut entries) in self.units.iter().map(Unit::entries).enumerate() {
                while let Ok(Some(entry)) = entries.next_dfs() {
                    let names = [gimli::DW_AT_name, gimli::DW_AT_linkage_name].into_iter();
                    let names = names.filter_map(|attribute| self.text(unit, entry, attribute));
                    match (entry.tag(), self.type_of(unit, entry)) {
                        (gimli::DW_TAG_subprogram, _) => index.functions.extend(names),
                        (gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter, Some(of)) => {
                            let line = number(entry, gimli::DW_AT_decl_line).unwrap_or(0);
                            names.for_each(|name| {
                                index.variables.entry(name).or_default().push((line, of));
                            });
                        }
                        _ => {}
                    }
                }
            }
            index
        })
    }
}

fn number(entry: &Entry, attribute: DwAt) -> Option<u64> {
    entry.attr_value(attribute)?.udata_value()
}
