//! Writing a part of an object as a clause would.

use std::fmt::Write;

use offsim_domain::source::{Language, Shape};

use super::debug_info::MAX_DEPTH;
use super::objects::{Extent, Object, size_of_rows};
use super::stack::View;
use super::types::{Form, Type};

/// Writes the expressions of one variable.
#[derive(Clone, Copy)]
pub(super) struct Writer<'a> {
    pub(super) view: View<'a>,
    pub(super) variable: &'a str,
    pub(super) language: Language,
    /// What the variable leads to.
    pub(super) objects: &'a [Object],
}

/// Some bytes of an object.
#[derive(Clone, Copy)]
struct Part {
    address: u64,
    len: u64,
    /// Whether they are the start of a pointer, which is wanted even if a larger part has no more.
    is_link: bool,
}

impl Writer<'_> {
    /// The name of the object at `position`, such as `b(2)%u`.
    pub(super) fn name(self, position: usize) -> String {
        let Some(link) = self.objects[position].link else { return self.variable.into() };
        self.write(link.holder, Part { address: link.address, len: 1, is_link: true })
    }

    /// The expression for `len` bytes at `address` in the object at `position`, such as `a[2:8]`. If
    /// no expression is just those bytes, it is the nearest one around them.
    pub(super) fn expression(self, position: usize, address: u64, len: u64) -> String {
        self.write(position, Part { address, len, is_link: false })
    }

    fn write(self, position: usize, part: Part) -> String {
        let (mut text, mut whole) = (self.name(position), self.objects[position].extent.clone());
        for _ in 0..MAX_DEPTH {
            let offset = part.address.wrapping_sub(whole.start);
            let is_all = offset == 0 && whole.size == Some(part.len) && !part.is_link;
            if is_all || part.len == 0 {
                break;
            }
            match self.step(&mut text, &whole, offset, part) {
                Some(inner) => whole = inner,
                None => break,
            }
        }
        // No member may have the bytes.
        text.strip_suffix("->").map(String::from).unwrap_or(text)
    }

    /// Adds the next member, subscript or section to `text`. Gives what that selects, unless it is
    /// the last. `part` is at `offset` in `whole`.
    fn step(self, text: &mut String, whole: &Extent, offset: u64, part: Part) -> Option<Extent> {
        let value = |start: u64, of: Type| Extent::of_value(self.view, start, of);
        let is_inside = |within: u64, size: u64| {
            within.saturating_add(part.len) <= size && (part.len < size || part.is_link)
        };
        match &whole.shape {
            Shape::Single => {
                let Form::Record(members) = &whole.element?.layout.form else { return None };
                // An empty base class has the first byte too, so the last that has it counts.
                let member = members.iter().rfind(|it| {
                    let end = it.offset.saturating_add(it.of.layout.size.unwrap_or(0));
                    it.offset <= offset && offset.saturating_add(part.len) <= end
                })?;
                self.add_member(text, member.name);
                Some(value(whole.start.wrapping_add(member.offset), member.of))
            }
            Shape::Rows(lengths) => {
                let inner = lengths.get(1..)?;
                let size = size_of_rows(whole.element_size(), inner).filter(|&size| size > 0)?;
                let (index, within) = (offset / size, offset % size);
                if !is_inside(within, size) {
                    (within == 0 && part.len.is_multiple_of(size)).then_some(())?;
                    write!(text, "[{index}:{}]", part.len / size).ok();
                    return None;
                }
                let start = part.address.wrapping_sub(within);
                let element = match inner {
                    [] => value(start, whole.element?),
                    _ => Extent {
                        start,
                        size: Some(size),
                        shape: Shape::Rows(inner.into()),
                        ..*whole
                    },
                };
                let is_record = matches!(whole.element?.layout.form, Form::Record(_));
                if index == 0 && whole.size.is_none() && inner.is_empty() && is_record {
                    text.push_str("->");
                } else {
                    write!(text, "[{index}]").ok();
                }
                Some(element)
            }
            Shape::Columns(bounds) => {
                let offset = i64::try_from(offset).ok()?;
                let (subscripts, within) = bounds.element(offset)?;
                if !is_inside(within.cast_unsigned(), whole.element_size()?) {
                    text.push_str(
                        &bounds.section(&(offset..offset.checked_add_unsigned(part.len)?))?,
                    );
                    return None;
                }
                text.push_str(&subscripts);
                Some(value(part.address.wrapping_sub(within.cast_unsigned()), whole.element?))
            }
            Shape::Unknown => {
                let within = offset % whole.element_size()?;
                is_inside(within, whole.element_size()?).then(|| text.push_str("(?)"))?;
                Some(value(part.address.wrapping_sub(within), whole.element?))
            }
        }
    }

    fn add_member(self, text: &mut String, name: Option<&str>) {
        // gfortran keeps a polymorphic variable's value in a member of its own.
        let Some(name) = name.filter(|&it| self.language == Language::C || it != "_data") else {
            return;
        };
        if !text.ends_with("->") {
            text.push(self.language.member_operator());
        }
        text.push_str(name);
    }
}
