//! The variables that a function, a block or a file declares.

use addr2line::gimli;
use offsim_domain::fortran::offset_in_common_block;
use offsim_domain::source::Language;

use super::binary::Binary;
use super::debug_info::{Entry, Formula, MAX_DEPTH};
use super::types::{Form, Type, Types};

#[derive(Clone, Copy)]
pub(super) struct Declaration {
    pub(super) name: &'static str,
    pub(super) line: Option<u32>,
    pub(super) language: Language,
    pub(super) is_parameter: bool,
    /// The offset of its type's entry.
    pub(super) of: u64,
    pub(super) home: Home,
}

/// Where a variable is while some call is under way.
#[derive(Clone, Copy)]
pub(super) enum Home {
    /// The optimiser has kept no record.
    Lost,
    /// It has this address in the module's file.
    Fixed(u64),
    /// It is outside any frame.
    Static(Formula),
    Local(Locations),
}

/// The locations that a function's variable has around one of the function's calls.
#[derive(Clone, Copy)]
pub(super) struct Locations {
    /// GCC ends a location in memory at a call that may change it, but this call has not done so yet.
    pub(super) before: Option<Formula>,
    pub(super) during: Option<Formula>,
    /// If it is a parameter, where it was when its own function was called.
    pub(super) at_entry: Option<Formula>,
}

impl Declaration {
    /// The variable that `entry` describes, if it is one of the user's.
    pub(super) fn of(entry: &Entry, home: Home) -> Option<Self> {
        is_variable(entry).then_some(())?;
        let of = entry.origins().find_map(|it| it.reference(gimli::DW_AT_type))?;
        // gfortran's kernels have a pointer to the elements of an assumed-shape `a` as `a.0`.
        let may_point = of.tag() != gimli::DW_TAG_base_type;
        let name = entry.name()?;
        let name = name.strip_suffix(".0").filter(|_| may_point).unwrap_or(name);
        let is_users = !name.contains('.') && !name.starts_with("__");
        let line = entry.origins().find_map(|it| it.number(gimli::DW_AT_decl_line));
        let line = line.and_then(|line| line.try_into().ok());
        let is_parameter = entry.tag() == gimli::DW_TAG_formal_parameter;
        is_users.then(|| Self {
            name,
            line,
            is_parameter,
            language: entry.language(),
            of: of.offset(),
            home,
        })
    }

    /// Whether the two are one variable. GCC repeats a host's variable in each procedure that uses it.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        (self.name, self.line) == (other.name, other.line)
    }
}

pub(super) fn is_variable(entry: &Entry) -> bool {
    matches!(entry.tag(), gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter)
}

/// Where the variable of `entry` is, if it is one that other files can name.
pub(super) fn home_of_external(entry: &Entry, binary: &Binary) -> Option<Home> {
    entry.origins().any(|it| it.has(gimli::DW_AT_external)).then_some(())?;
    binary.global(entry.text(gimli::DW_AT_linkage_name).or_else(|| entry.name())?).map(Home::Fixed)
}

/// The variables of a common block. GCC often gives no locations for them, but they lie in order.
pub(super) fn in_common_block(block: &Entry, binary: &Binary, types: &Types) -> Vec<Declaration> {
    let mut next = block.text(gimli::DW_AT_linkage_name).and_then(|it| binary.global(it));
    let declare = |entry: &Entry| {
        let variable = Declaration::of(entry, Home::Lost)?;
        let of = types.get(variable.of);
        let start = next.and_then(|end| offset_in_common_block(end, element_size(of)?));
        next = start.zip(of.layout.size).and_then(|(start, size)| start.checked_add(size));
        let given = entry.formula(gimli::DW_AT_location).map(Home::Static);
        Some(Declaration { home: given.or(start.map(Home::Fixed))?, ..variable })
    };
    block.children().iter().filter_map(declare).collect()
}

fn element_size(of: Type) -> Option<u64> {
    match &of.layout.form {
        Form::Array(array) if array.elements.is_none() => array.element.layout.size,
        _ => of.layout.size,
    }
}

/// The variables of `unit` that are outside its functions.
pub(super) fn in_unit(unit: &Entry, binary: &Binary, types: &Types) -> Vec<Declaration> {
    let (mut found, mut open) = (Vec::new(), vec![(unit.clone(), 0)]);
    while let Some((parent, depth)) = open.pop() {
        for entry in parent.children() {
            match entry.tag() {
                gimli::DW_TAG_module | gimli::DW_TAG_namespace if depth < MAX_DEPTH => {
                    open.push((entry, depth + 1));
                }
                gimli::DW_TAG_common_block => found.extend(in_common_block(&entry, binary, types)),
                gimli::DW_TAG_variable => {
                    let given = entry.formula(gimli::DW_AT_location).map(Home::Static);
                    let home = given.or_else(|| home_of_external(&entry, binary));
                    found.extend(home.and_then(|home| Declaration::of(&entry, home)));
                }
                _ => {}
            }
        }
    }
    found
}
