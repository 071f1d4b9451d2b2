//! The variables and the types in a module's debug information.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use addr2line::gimli::{
    self, AttributeValue, DebuggingInformationEntry, DwAt, Dwarf, Unit, UnitOffset,
};
use offsim_domain::fortran::{Bounds, Dimension, offset_in_common_block};

pub(super) type Reader = gimli::EndianSlice<'static, gimli::LittleEndian>;

/// The most links that are followed between types. Malformed debug information may lead in a circle.
pub(super) const MAX_DEPTH: usize = 64;

/// A unit's position, and an entry in it.
type Reference = (usize, UnitOffset);
type Entry = DebuggingInformationEntry<Reader>;

pub(super) struct Types {
    dwarf: Arc<Dwarf<Reader>>,
    units: Vec<Unit<Reader>>,
    pub(super) sources: Vec<Source>,
    index: OnceCell<Index>,
}

/// A file that the compiler was given.
pub(super) struct Source {
    /// The folder in which the compiler ran.
    pub(super) folder: PathBuf,
    /// The file's path, as the compiler was given it.
    pub(super) name: String,
}

#[derive(Default)]
struct Index {
    /// The line and the type of each variable that has a name.
    variables: HashMap<String, Vec<(u64, Reference)>>,
    /// The common blocks, by their symbols.
    common_blocks: HashMap<String, Reference>,
    has_bit_fields: bool,
    struct_takers: StructTakers,
    main_program: Option<String>,
}

/// The functions that take a struct or a union by value.
#[derive(Default)]
pub(super) struct StructTakers {
    /// The addresses at which they start.
    pub(super) entries: HashSet<u64>,
    /// The line and the column of each call of one that is inlined.
    pub(super) inlined_at: HashSet<(u32, u32)>,
}

/// A type, without its aliases and qualifiers.
#[derive(Clone)]
pub(super) enum Type {
    Pointer(Option<Reference>),
    /// Its element, and the length of each dimension, if that is constant.
    Array(Reference, Vec<Option<u64>>),
    /// A Fortran array's element, and its bounds if they are known.
    Columns(Reference, Option<Bounds>),
    /// The descriptor of a Fortran array with this element and this rank.
    Descriptor(Reference, usize),
    Record(Reference),
    /// A union of this size.
    Union(u64),
    /// A floating-point number of this size.
    Real(u64),
    /// Any other number of this size.
    Scalar(u64),
}

impl Types {
    pub(super) fn new(dwarf: Arc<Dwarf<Reader>>) -> Self {
        let mut headers = dwarf.units();
        let units: Vec<_> = std::iter::from_fn(|| headers.next().ok()?)
            .filter_map(|it| dwarf.unit(it).ok())
            .collect();
        let source = |unit: &Unit<Reader>| {
            let folder = PathBuf::from(&*unit.comp_dir?.to_string_lossy());
            Some(Source { folder, name: unit.name?.to_string_lossy().into() })
        };
        let sources = units.iter().filter_map(source).collect();
        Self { dwarf, units, sources, index: OnceCell::new() }
    }

    /// Whether any struct has a bit-field. There is no answer if the module describes no variables.
    pub(super) fn has_bit_fields(&self) -> Option<bool> {
        Some(self.index()).filter(|it| !it.variables.is_empty()).map(|it| it.has_bit_fields)
    }

    /// Whether `record` itself has a bit-field.
    pub(super) fn has_bit_field(&self, record: &Type) -> bool {
        matches!(record, Type::Record(at) if self.children(*at).iter().any(is_bit_field))
    }

    pub(super) fn struct_takers(&self) -> &StructTakers {
        &self.index().struct_takers
    }

    /// The name of the Fortran main program.
    pub(super) fn main_program(&self) -> &str {
        // gfortran has only the symbol for a program that is itself called `main`.
        self.index().main_program.as_deref().filter(|&name| name != "MAIN__").unwrap_or("main")
    }

    /// The entry at `offset` in the section of all entries.
    pub(super) fn at(&self, offset: u64) -> Option<Reference> {
        let offset = gimli::DebugInfoOffset(offset as usize);
        let mut units = self.units.iter().enumerate();
        units.find_map(|(unit, it)| Some((unit, offset.to_unit_offset(&it.header)?)))
    }

    /// The line and the type of each variable that has this name.
    pub(super) fn variables(&self, name: &str) -> Option<&[(u64, Reference)]> {
        self.index().variables.get(name).map(Vec::as_slice)
    }

    /// The name, the type and the offset of each variable in the common block with this `symbol`.
    pub(super) fn common_block(&self, symbol: &str) -> Option<Vec<(String, Type, i64)>> {
        let (block, mut end) = (*self.index().common_blocks.get(symbol)?, 0);
        let variable = |entry: Entry| {
            let of = self.resolve(self.type_of(block.0, &entry)?)?;
            let element_size = match &of {
                Type::Columns(element, _) => self.size(&self.resolve(*element)?)?,
                other => self.size(other)?,
            };
            let start = offset_in_common_block(end, element_size)?;
            end = start.checked_add(self.size(&of)?)?;
            Some((self.text(block.0, &entry, gimli::DW_AT_name)?, of, start.cast_signed()))
        };
        Some(self.children(block).into_iter().map_while(variable).collect())
    }

    pub(super) fn member_named(&self, record: &Type, wanted: &str, depth: usize) -> Option<Type> {
        self.members(record).into_iter().find_map(|(name, of, _)| match name {
            Some(name) => (name == wanted).then_some(of),
            None => (depth < MAX_DEPTH).then(|| self.member_named(&of, wanted, depth + 1))?,
        })
    }

    /// The name, the type and the offset of each member but the bit-fields. A base class has no name.
    pub(super) fn members(&self, record: &Type) -> Vec<(Option<String>, Type, i64)> {
        let &Type::Record(at) = record else { return Vec::new() };
        let member = |entry: Entry| {
            let offset = entry.attr_value(gimli::DW_AT_data_member_location)?.udata_value()?;
            let of = self.resolve(self.type_of(at.0, &entry)?)?;
            Some((self.text(at.0, &entry, gimli::DW_AT_name), of, offset.cast_signed()))
        };
        self.children(at).into_iter().filter(|it| !is_bit_field(it)).filter_map(member).collect()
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
                Type::Real(size) | Type::Scalar(size) | Type::Union(size) => {
                    return count.checked_mul(*size);
                }
                Type::Descriptor(_, rank) => {
                    return count.checked_mul(Bounds::descriptor_len(*rank));
                }
                Type::Columns(_, bounds) => {
                    return count.checked_mul(bounds.as_ref()?.size()?.cast_unsigned());
                }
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

    pub(super) fn resolve(&self, at: Reference) -> Option<Type> {
        self.resolve_within(at, MAX_DEPTH)
    }

    fn resolve_within(&self, mut at: Reference, links: usize) -> Option<Type> {
        for left in (0..links).rev() {
            let entry = self.entry(at)?;
            let inner = self.type_of(at.0, &entry);
            match entry.tag() {
                gimli::DW_TAG_pointer_type => return Some(Type::Pointer(inner)),
                gimli::DW_TAG_array_type if self.is_in_fortran(at) => {
                    let dimensions = self.children(at);
                    if entry.attr_value(gimli::DW_AT_data_location).is_some() {
                        return Some(Type::Descriptor(inner?, dimensions.len()));
                    }
                    let size = self.resolve_within(inner?, left).and_then(|it| self.size(&it));
                    let dimensions =
                        dimensions.iter().map(constant_dimension).collect::<Option<_>>();
                    let bounds =
                        size.zip(dimensions).and_then(|(size, all)| Bounds::new(size, all));
                    return Some(Type::Columns(inner?, bounds));
                }
                gimli::DW_TAG_array_type => {
                    return Some(Type::Array(
                        inner?,
                        self.children(at).iter().map(length).collect(),
                    ));
                }
                gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => {
                    return Some(Type::Record(at));
                }
                gimli::DW_TAG_union_type => {
                    return number(&entry, gimli::DW_AT_byte_size).map(Type::Union);
                }
                _ => match number(&entry, gimli::DW_AT_byte_size) {
                    Some(size) if is_real(&entry) => return Some(Type::Real(size)),
                    Some(size) => return Some(Type::Scalar(size)),
                    None => at = inner?,
                },
            }
        }
        None
    }

    pub(super) fn is_in_fortran(&self, (unit, _): Reference) -> bool {
        let root = self.entry((unit, self.units[unit].header.root_offset()));
        let language = root.and_then(|it| it.attr_value(gimli::DW_AT_language));
        matches!(language, Some(AttributeValue::Language(language)) if is_fortran(language))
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
        self.reference(unit, entry, gimli::DW_AT_type)
    }

    fn reference(&self, unit: usize, entry: &Entry, attribute: DwAt) -> Option<Reference> {
        match entry.attr_value(attribute)? {
            AttributeValue::UnitRef(offset) => Some((unit, offset)),
            AttributeValue::DebugInfoRef(offset) => self.at(offset.0 as u64),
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
                    self.add_to(&mut index, unit, entry);
                }
            }
            index
        })
    }

    fn add_to(&self, index: &mut Index, unit: usize, entry: &Entry) -> Option<()> {
        match entry.tag() {
            gimli::DW_TAG_member => index.has_bit_fields |= is_bit_field(entry),
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                let of = self.type_of(unit, entry)?;
                let line = number(entry, gimli::DW_AT_decl_line).unwrap_or(0);
                let names = [gimli::DW_AT_name, gimli::DW_AT_linkage_name].into_iter();
                for name in names.filter_map(|attribute| self.text(unit, entry, attribute)) {
                    index.variables.entry(name).or_default().push((line, of));
                }
            }
            gimli::DW_TAG_common_block => {
                let symbol = self.text(unit, entry, gimli::DW_AT_linkage_name)?;
                index.common_blocks.entry(symbol).or_insert((unit, entry.offset()));
            }
            gimli::DW_TAG_subprogram => {
                if entry.attr_value(gimli::DW_AT_main_subprogram).is_some() {
                    index.main_program = self.text(unit, entry, gimli::DW_AT_name);
                }
                let start = entry.attr_value(gimli::DW_AT_low_pc)?;
                let start = self.dwarf.attr_address(&self.units[unit], start).ok()??;
                index.struct_takers.entries.extend(self.takes_struct(unit, entry).then_some(start));
            }
            gimli::DW_TAG_inlined_subroutine if self.takes_struct(unit, entry) => {
                let place = [gimli::DW_AT_call_line, gimli::DW_AT_call_column];
                let place = place.map(|attribute| number(entry, attribute).unwrap_or(0) as u32);
                index.struct_takers.inlined_at.insert(place.into());
            }
            _ => {}
        }
        Some(())
    }

    /// Whether `function`, or the function of which it is a copy, takes a struct or a union by value.
    fn takes_struct(&self, unit: usize, function: &Entry) -> bool {
        let origin = self.reference(unit, function, gimli::DW_AT_abstract_origin);
        let at = origin.unwrap_or((unit, function.offset()));
        self.children(at).iter().filter(|it| it.tag() == gimli::DW_TAG_formal_parameter).any(|it| {
            let of = self.type_of(at.0, it).and_then(|of| self.resolve_value(of));
            matches!(of, Some(Type::Record(_) | Type::Union(_)))
        })
    }

    /// As [`resolve`](Self::resolve), except that a C++ reference has no answer.
    fn resolve_value(&self, at: Reference) -> Option<Type> {
        let is_reference =
            |tag| tag == gimli::DW_TAG_reference_type || tag == gimli::DW_TAG_rvalue_reference_type;
        self.resolve(at).filter(|_| !self.tags_from(at).any(is_reference))
    }

    /// Whether the type at `at` is itself `const`.
    pub(super) fn is_constant(&self, at: Reference) -> bool {
        let mut tags = self.tags_from(at).take_while(|&tag| tag != gimli::DW_TAG_pointer_type);
        tags.any(|tag| tag == gimli::DW_TAG_const_type)
    }

    /// The tag of the type at `at`, then that of the type which it is made from, and so on.
    fn tags_from(&self, at: Reference) -> impl Iterator<Item = gimli::DwTag> {
        let links = std::iter::successors(Some(at), |at| self.type_of(at.0, &self.entry(*at)?));
        links.take(MAX_DEPTH).filter_map(|at| Some(self.entry(at)?.tag()))
    }
}

pub(super) fn is_fortran(language: gimli::DwLang) -> bool {
    language.static_string().is_some_and(|name| name.contains("Fortran"))
}

/// The length of a C array's dimension. clang gives that, and GCC gives the last index.
fn length(dimension: &Entry) -> Option<u64> {
    let from_last = || number(dimension, gimli::DW_AT_upper_bound)?.checked_add(1);
    number(dimension, gimli::DW_AT_count).or_else(from_last)
}

/// A Fortran array's dimension, if its bounds are constant.
fn constant_dimension(dimension: &Entry) -> Option<Dimension> {
    let bound = |value: AttributeValue<Reader>| match value {
        AttributeValue::Sdata(bound) => Some(bound),
        _ => value.udata_value().map(u64::cast_signed),
    };
    let lower = dimension.attr_value(gimli::DW_AT_lower_bound).map_or(Some(1), bound)?;
    let upper = bound(dimension.attr_value(gimli::DW_AT_upper_bound)?)?;
    Some(Dimension { lower, upper: Some(upper), stride: None })
}

fn is_real(of: &Entry) -> bool {
    of.attr_value(gimli::DW_AT_encoding) == Some(AttributeValue::Encoding(gimli::DW_ATE_float))
}

fn is_bit_field(member: &Entry) -> bool {
    member.attr_value(gimli::DW_AT_bit_size).is_some()
}

fn number(entry: &Entry, attribute: DwAt) -> Option<u64> {
    entry.attr_value(attribute)?.udata_value()
}
