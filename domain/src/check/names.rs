//! A finding's data as the user would write it.

use std::ops::Range;

use super::finding::Finding;
use crate::fortran::Bounds;
use crate::source::Language;

/// What the program's types add to a finding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names {
    /// The variable, such as `grid.cell`.
    pub variable: Option<String>,
    /// The part of it that is at fault, such as `grid.cell[7]`.
    pub element: Option<String>,
    /// The size of an element, if the variable is an array or a pointer.
    pub element_size: Option<u64>,
    /// The language that the names are in.
    pub language: Language,
    /// The variable's bounds, if it is a Fortran array.
    pub bounds: Option<Bounds>,
    /// Whether the variable is a pointer of C's, whose target has the data.
    pub is_pointer: bool,
    /// Whether the variable is a container of C++'s library.
    pub is_container: bool,
    /// Whether the variable points at constant data, which may lie in read-only memory.
    pub is_constant: bool,
    /// If the variable is a member of a struct that the map clause leaves out, the item that would
    /// map it: `s.n`, or `s.p[0:N]` for a pointer.
    pub missing_item: Option<String>,
    /// The function that a kernel tried to call.
    pub callee: Option<String>,
}

impl Names {
    /// The names of a finding whose types are unknown.
    pub fn plain(finding: &Finding) -> Self {
        let Some(variable) = &finding.variable else { return Self::default() };
        let object = variable.object.as_deref();
        let whole = object.filter(|it| it.name == variable.name() && finding.pointer.is_none());
        Self {
            variable: Some(variable.name().into()),
            language: object.map(|it| it.language).unwrap_or_default(),
            bounds: whole.and_then(|it| it.bounds().cloned()),
            ..Self::default()
        }
    }

    fn element_size(&self) -> Option<i64> {
        i64::try_from(self.element_size?).ok().filter(|&size| size > 0)
    }

    /// `bytes` as a section of the C array `name`, if they are whole elements.
    pub(super) fn section_of(&self, name: &str, bytes: &Range<i64>) -> Option<String> {
        let (size, len) = (self.element_size()?, bytes.end.checked_sub(bytes.start)?);
        let is_whole = bytes.start % size == 0 && len % size == 0;
        is_whole.then(|| format!("{name}[{}:{}]", bytes.start / size, len / size))
    }

    /// `bytes` as a section of the variable, if they are whole elements.
    pub(super) fn section(&self, bytes: &Range<i64>) -> Option<String> {
        let name = self.variable.as_ref()?;
        match self.language {
            Language::C => self.section_of(name, bytes),
            Language::Fortran => Some(format!("{name}{}", self.bounds.as_ref()?.section(bytes)?)),
        }
    }

    /// `bytes` as a quoted section if that is possible, and as numbers if not.
    pub(super) fn describe(&self, bytes: &Range<i64>) -> String {
        let in_bytes = || format!("bytes {} to {}", bytes.start, bytes.end);
        // The bare name of an array would not show where it ends.
        let with_bounds = |section: String| match &self.bounds {
            Some(bounds) if Some(&section) == self.variable.as_ref() => {
                format!("{section}{bounds}")
            }
            _ => section,
        };
        self.section(bytes).map(with_bounds).map_or_else(in_bytes, |section| format!("`{section}`"))
    }

    /// The smallest section that has both `a` and `b`, unless it would start before the variable.
    pub(super) fn section_around(&self, a: &Range<i64>, b: &Range<i64>) -> Option<String> {
        if let Some(bounds) = &self.bounds {
            return self.section(&bounds.around(&(a.start.min(b.start)..a.end.max(b.end)))?);
        }
        let size = self.element_size()?;
        let start = Some(a.start.min(b.start)).filter(|&start| start >= 0)?;
        let end = a.end.max(b.end).checked_add(size - 1)?;
        self.section(&(start / size * size..end / size * size))
    }
}
