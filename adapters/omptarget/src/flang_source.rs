//! What flang's strings say about the user's source, where they differ from clang's.

use offsim_domain::operation::Operation;
use offsim_domain::source::{Language, Object, Shape, Variable};
use offsim_domain::{Address, HostAddr};

/// What flang gives as the file of every directive.
pub(crate) const NO_FILE: &str = "FIRModule";

/// An item's name, which has the form `;file;expression;line;column;;`. Clang's starts with the
/// expression. The place is mostly that of the variable's declaration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name<'a> {
    file: &'a str,
    expression: &'a str,
    line_and_column: &'a str,
}

impl<'a> Name<'a> {
    /// Reads `text`, unless it is clang's.
    pub(crate) fn parse(text: &'a [u8]) -> Option<Self> {
        let (file, rest) = str::from_utf8(text).ok()?.strip_prefix(';')?.split_once(';')?;
        let (expression, line_and_column) = rest.split_once(';')?;
        // Clang has a file here, and so a dot or a slash, which no designator of Fortran's has
        // before its subscripts.
        let designator = expression.split('(').next()?;
        let is_fortran =
            designator.bytes().all(|it| it.is_ascii_alphanumeric() || b"_%$".contains(&it));
        (is_fortran && file.contains('.')).then_some(Self { file, expression, line_and_column })
    }

    /// The item as the user wrote it. flang names neither implicit items nor an array's elements.
    pub(crate) fn expression(self) -> Option<&'a str> {
        Some(self.expression).filter(|&it| it != "unknown")
    }

    /// Whether both items come from one variable, as an array's descriptor and its elements do.
    pub(crate) fn is_of_same_variable(self, other: Self) -> bool {
        (self.file, self.line_and_column) == (other.file, other.line_and_column)
    }
}

/// Adds to `operation` what follows from flang's `names` for its items: its file, and that reports
/// are to speak Fortran. An operation of clang's has no such names, and stays as it is.
pub(crate) fn complete(operation: &mut Operation, names: &[Name<'_>]) {
    if names.is_empty() {
        return;
    }
    operation.directive.language = Language::Fortran;
    if let Some(place) = operation.directive.location.as_mut().filter(|it| it.file.is_empty()) {
        place.file = directive_file(names.iter().copied()).unwrap_or_default().into();
    }
    for item in &mut operation.items {
        if let Some((variable, base)) = item.variable.as_mut().zip(item.base) {
            variable.object = Some(object_of(variable, base).into());
            variable.label = Some(variable.name().into());
        }
    }
}

/// The object that has `variable`, and starts at `start`. flang tells neither its type nor its shape.
fn object_of(variable: &Variable, start: HostAddr) -> Object {
    Object {
        name: variable.expression.split('(').next().unwrap_or_default().into(),
        start: start.get(),
        language: Language::Fortran,
        type_offset: None,
        shape: Shape::Unknown,
        is_in_scope: true,
        is_kernels_only: false,
    }
}

/// The file of a directive whose items have these names. A variable from another source file is
/// said to be in its module's `.mod` file, so any name that is in a source file tells.
fn directive_file<'a>(names: impl Iterator<Item = Name<'a>>) -> Option<&'a str> {
    const SUFFIXES: [&str; 9] = ["f", "f77", "f90", "f95", "f03", "f08", "f18", "for", "fpp"];
    let is_source = |file: &&str| {
        let suffix = file.rsplit('.').next().unwrap_or_default();
        SUFFIXES.iter().any(|it| it.eq_ignore_ascii_case(suffix))
    };
    let mut files = names.map(|name| name.file).filter(is_source);
    files.next().filter(|&first| files.all(|file| file == first))
}

/// A procedure's name in the source, if `symbol` is in flang's form, such as `_QMstatePscale`.
pub(crate) fn procedure(symbol: &str) -> Option<&str> {
    // A capital letter starts each part, and the names themselves are in lower case.
    symbol.strip_prefix("_Q")?.rsplit(|it: char| it.is_ascii_uppercase()).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> Name<'_> {
        Name::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn flangs_names_are_told_from_clangs() {
        assert_eq!(name(";/a/b.f90;t%u(1:n/2);3;7;;").expression(), Some("t%u(1:n/2)"));
        assert_eq!(name(";b.f90;unknown;3;7;;").expression(), None);
        for clangs in [";s.f;a.c;3;7;;", ";s.f;lib/Core;3;7;;", ";unknown;unknown;0;0;;", "grid"] {
            assert_eq!(Name::parse(clangs.as_bytes()), None, "{clangs}");
        }
    }

    #[test]
    fn a_directive_is_in_the_one_source_file_that_its_items_name() {
        let [module, first, second] =
            [";m.mod;u;1;1;;", ";a.F90;v;1;1;;", ";b.f;w;1;1;;"].map(name);
        assert_eq!(directive_file([module, first, first].into_iter()), Some("a.F90"));
        assert_eq!(directive_file([module].into_iter()), None);
        assert_eq!(directive_file([first, second].into_iter()), None);
    }

    #[test]
    fn a_procedure_loses_its_scopes() {
        assert_eq!(
            ["_QMstatePscale", "_QQmain", "main"].map(procedure),
            [Some("scale"), Some("main"), None]
        );
    }
}
