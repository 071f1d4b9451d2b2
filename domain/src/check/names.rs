//! A finding's data as the user would write it.

use std::ops::Range;

use super::finding::Finding;

/// What the program's types add to a finding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names {
    /// The variable, such as `grid.cell`.
    pub variable: Option<String>,
    /// The part of it that is at fault, such as `grid.cell[7]`.
    pub element: Option<String>,
    /// The size of an element, if the variable is an array or a pointer.
    pub element_size: Option<u64>,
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
        let variable = finding.variable.as_ref().map(|it| without_sections(&it.expression).into());
        Self { variable, ..Self::default() }
    }

    fn element_size(&self) -> Option<i64> {
        i64::try_from(self.element_size?).ok().filter(|&size| size > 0)
    }

    /// `bytes` as a section of the array `name`, if they are whole elements.
    pub(super) fn section_of(&self, name: &str, bytes: &Range<i64>) -> Option<String> {
        let (size, len) = (self.element_size()?, bytes.end.checked_sub(bytes.start)?);
        let is_whole = bytes.start % size == 0 && len % size == 0;
        is_whole.then(|| format!("{name}[{}:{}]", bytes.start / size, len / size))
    }

    /// `bytes` as a section of the variable, if they are whole elements.
    pub(super) fn section(&self, bytes: &Range<i64>) -> Option<String> {
        self.section_of(self.variable.as_ref()?, bytes)
    }

    /// `bytes` as a quoted section if that is possible, and as numbers if not.
    pub(super) fn describe(&self, bytes: &Range<i64>) -> String {
        let in_bytes = || format!("bytes {} to {}", bytes.start, bytes.end);
        self.section(bytes).map_or_else(in_bytes, |section| format!("`{section}`"))
    }

    /// The smallest section that has both `a` and `b`, unless it would start before the variable.
    pub(super) fn section_around(&self, a: &Range<i64>, b: &Range<i64>) -> Option<String> {
        let size = self.element_size()?;
        let start = Some(a.start.min(b.start)).filter(|&start| start >= 0)?;
        let end = a.end.max(b.end).checked_add(size - 1)?;
        self.section(&(start / size * size..end / size * size))
    }
}

/// The array of which `expression` is a section: `rows[i]` for `rows[i][0:n]`.
fn without_sections(expression: &str) -> &str {
    let (mut depth, mut open) = (0, 0);
    for (at, symbol) in expression.char_indices() {
        match symbol {
            '[' if depth == 0 => (depth, open) = (1, at),
            '[' | '(' => depth += 1,
            ']' | ')' => depth -= 1,
            ':' if depth == 1 && open > 0 => return &expression[..open],
            _ => {}
        }
    }
    expression
}
