//! How the program's types lie in memory.

use addr2line::gimli::{self, AttributeValue, DwAt};
use offsim_domain::fortran::Bounds;
use offsim_domain::source::Language;
use offsim_linux::sync::Mutex;
use rustc_hash::FxHashMap;

use super::debug_info::{DebugInfo, Entry, Formula, MAX_DEPTH};

/// The most [links](Layout::links) that one type has, and that one array in it adds.
const MAX_LINKS: usize = 1024;
const MAX_LINKS_OF_ARRAY: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Type {
    /// The entry that has the type with all its qualifiers, which a report reads again.
    pub(super) offset: u64,
    pub(super) layout: &'static Layout,
}

pub(super) struct Layout {
    pub(super) size: Option<u64>,
    pub(super) form: Form,
    /// The offset and the type of each pointer, reference and array descriptor in a value.
    pub(super) links: Vec<(u64, Type)>,
}

pub(super) enum Form {
    Opaque,
    /// A pointer of C's, to the type with this offset. It may have many elements.
    Pointer(Option<u64>),
    /// A reference, or a pointer of Fortran's, to the type with this offset.
    Reference(u64),
    Record(Vec<Member>),
    Array(Array),
}

pub(super) struct Member {
    /// A base class has no name.
    pub(super) name: Option<&'static str>,
    pub(super) offset: u64,
    pub(super) of: Type,
}

pub(super) struct Array {
    pub(super) element: Type,
    pub(super) language: Language,
    pub(super) dimensions: Vec<Dimension>,
    /// How to find the elements, if a value of the type is only their descriptor.
    pub(super) elements: Option<Formula>,
}

pub(super) struct Dimension {
    pub(super) lower: Quantity,
    pub(super) upper: Quantity,
    pub(super) stride: Quantity,
}

#[derive(Clone, Copy)]
pub(super) enum Quantity {
    Unknown,
    Constant(i64),
    Computed(Formula),
    /// It is in the compiler's variable whose entry has this offset.
    Stored(u64),
}

impl Array {
    /// Whether this may be gfortran's own view of an array, as one row of elements that starts at 0.
    pub(super) fn is_flattened(&self) -> bool {
        matches!(&self.dimensions[..], [Dimension { lower: Quantity::Constant(0), upper, .. }]
            if self.elements.is_none() && !matches!(upper, Quantity::Constant(_)))
    }
}

impl Type {
    /// Whether the two differ at most in their names and qualifiers.
    pub(super) fn is_like(self, other: Self) -> bool {
        std::ptr::eq(self.layout, other.layout)
    }

    /// Whether a value of the type only leads to the data that its name stands for.
    pub(super) fn is_link(self) -> bool {
        matches!(
            self.layout.form,
            Form::Pointer(_) | Form::Reference(_) | Form::Array(Array { elements: Some(_), .. })
        )
    }

    /// The [links](Layout::links) in a value of the type, which may be one itself.
    pub(super) fn links(self) -> impl Iterator<Item = (u64, Self)> {
        self.is_link().then_some((0, self)).into_iter().chain(self.layout.links.iter().copied())
    }
}

/// The types of one module. Each is read once, and stays until the process ends.
pub(super) struct Types {
    info: &'static DebugInfo,
    layouts: Mutex<FxHashMap<u64, &'static Layout>>,
}

static UNKNOWN: Layout = Layout { size: None, form: Form::Opaque, links: Vec::new() };

impl Types {
    pub(super) fn new(info: &'static DebugInfo) -> Self {
        Self { info, layouts: Mutex::default() }
    }

    /// The type whose entry has this `offset`.
    pub(super) fn get(&self, offset: u64) -> Type {
        self.get_within(offset, MAX_DEPTH)
    }

    fn get_within(&self, offset: u64, depth: usize) -> Type {
        // A type that contains itself finds the stand-in.
        let known = self.layouts.lock().get(&offset).copied();
        let layout = known.unwrap_or_else(|| {
            self.layouts.lock().insert(offset, &UNKNOWN);
            let entry = self.info.at(offset).zip(depth.checked_sub(1));
            let layout = entry.and_then(|(it, depth)| self.read(&it, depth)).unwrap_or(&UNKNOWN);
            self.layouts.lock().insert(offset, layout);
            layout
        });
        Type { offset, layout }
    }

    fn read(&self, entry: &Entry, depth: usize) -> Option<&'static Layout> {
        let inner = entry.reference(gimli::DW_AT_type).map(|it| it.offset());
        let size = entry.number(gimli::DW_AT_byte_size);
        let plain = |size, form| Layout { size, form, links: Vec::new() };
        let layout = match entry.tag() {
            gimli::DW_TAG_pointer_type if entry.language() == Language::C => {
                plain(Some(8), Form::Pointer(inner))
            }
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => {
                plain(Some(8), inner.map_or(Form::Opaque, Form::Reference))
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => self.record(entry, depth),
            gimli::DW_TAG_array_type => array(entry, self.get_within(inner?, depth)),
            _ => match inner.filter(|_| size.is_none()) {
                Some(inner) => return Some(self.get_within(inner, depth).layout),
                None => plain(size, Form::Opaque),
            },
        };
        Some(Box::leak(Box::new(layout)))
    }

    fn record(&self, entry: &Entry, depth: usize) -> Layout {
        let member = |entry: &Entry| {
            let offset = entry.number(gimli::DW_AT_data_member_location)?;
            let of = self.get_within(entry.reference(gimli::DW_AT_type)?.offset(), depth);
            // No directive names what belongs to a compiler or to C++'s library.
            let is_hidden =
                |name: &str| ["_M_", "__", "_vptr"].iter().any(|it| name.starts_with(it));
            let name = entry.name();
            (!name.is_some_and(is_hidden)).then_some(Member { name, offset, of })
        };
        let members: Vec<_> = entry.children().iter().filter_map(member).collect();
        let links = members.iter().flat_map(|it| links_from(it.offset, it.of)).take(MAX_LINKS);
        let (size, links) = (entry.number(gimli::DW_AT_byte_size), links.collect());
        Layout { size, form: Form::Record(members), links }
    }
}

fn array(entry: &Entry, element: Type) -> Layout {
    let language = entry.language();
    let first = Quantity::Constant((language == Language::Fortran).into());
    let dimension = |entry: &Entry| Dimension {
        lower: quantity(entry, gimli::DW_AT_lower_bound).unwrap_or(first),
        upper: quantity(entry, gimli::DW_AT_upper_bound).unwrap_or(Quantity::Unknown),
        stride: quantity(entry, gimli::DW_AT_byte_stride).unwrap_or(Quantity::Unknown),
    };
    let dimensions: Vec<_> = entry.children().iter().map(dimension).collect();
    let elements = entry.formula(gimli::DW_AT_data_location);
    let count = dimensions.iter().try_fold(1u64, |count, it| match (it.lower, it.upper) {
        (Quantity::Constant(lower), Quantity::Constant(upper)) if elements.is_none() => {
            count.checked_mul(upper.checked_sub(lower)?.checked_add(1)?.try_into().ok()?)
        }
        _ => None,
    });
    let (size, links) = match count.zip(element.layout.size) {
        Some((count, size)) => {
            let starts = (0..count).take(MAX_LINKS_OF_ARRAY).map(|at| at.wrapping_mul(size));
            let links = starts.flat_map(|start| links_from(start, element));
            (count.checked_mul(size), links.take(MAX_LINKS_OF_ARRAY).collect())
        }
        None => (elements.map(|_| Bounds::descriptor_len(dimensions.len())), Vec::new()),
    };
    Layout { size, form: Form::Array(Array { element, language, dimensions, elements }), links }
}

fn links_from(start: u64, of: Type) -> impl Iterator<Item = (u64, Type)> {
    of.links().map(move |(offset, link)| (start.wrapping_add(offset), link))
}

fn quantity(entry: &Entry, attribute: DwAt) -> Option<Quantity> {
    let constant = match entry.value(attribute)? {
        AttributeValue::Sdata(number) => Some(number),
        other => other.udata_value().map(u64::cast_signed),
    };
    let found = (constant.map(Quantity::Constant))
        .or_else(|| entry.formula(attribute).map(Quantity::Computed))
        .or_else(|| entry.reference(attribute).map(|it| Quantity::Stored(it.offset())));
    Some(found.unwrap_or(Quantity::Unknown))
}
