//! Naming a byte of a variable as the user would, from the types in the debug information.

use std::ops::Range;

use offsim_domain::check::{Basis, Finding, Kind, Names, STRUCT_IN_REGISTERS};
use offsim_domain::fortran::Bounds;
use offsim_domain::source::{Language, Object, Shape};

use super::symbols::demangled;
use super::types::{MAX_DEPTH, Type, Types};

/// An expression, and its type.
#[derive(Clone)]
struct Named {
    text: String,
    of: Type,
    language: Language,
    /// The expression stops at an object of C++'s library, somewhere inside which the type is.
    is_container: bool,
}

impl Types {
    /// The names for a finding about one of this module's variables.
    pub(super) fn names(&self, finding: &Finding) -> Option<Names> {
        if let Some(names) = self.names_in_common_block(finding) {
            return Some(names);
        }
        let (mut names, mut object) = (Names::plain(finding), self.object_of(finding)?);
        let variable = finding.variable.as_ref()?;
        let (_, steps) = split_name(&variable.expression);
        if let Some(offset) = finding.pointer {
            let pointer = self.descend(object, offset)?;
            // No source can name the member in which an object keeps its vtable's address.
            let text = pointer.text.split("._vptr").next().unwrap_or_default();
            (names.variable, names.is_container) = (Some(text.into()), pointer.is_container);
            if finding.kind == Kind::HostCall {
                return Some(names);
            }
            object = self.pointee(pointer, finding.bounds.as_ref())?;
        } else if steps.is_empty() && variable.object.is_none() {
            names.variable = Some(object.text.clone());
        }
        names.language = object.language;
        if names.variable.as_ref() == Some(&object.text) {
            if let Type::Columns(_, bounds) = &object.of {
                names.bounds.clone_from(bounds);
            }
            names.element_size = self.element(&object.of).and_then(|it| self.size(&it));
            names.is_pointer =
                matches!(&object.of, Type::Array(_, lengths) if lengths.first() == Some(&None));
            names.is_constant = matches!(object.of, Type::Array(of, _) if self.is_constant(of));
        }
        let offset = finding.offset.filter(|_| finding.kind != Kind::HostCall);
        let element = offset.and_then(|offset| self.descend(object, offset));
        if let Some(element) = element.as_ref().filter(|it| is_unlisted(finding, it)) {
            let member = without_last_subscripts(&element.text).replacen("[0].", "->", 1);
            let is_pointer =
                matches!((&element.of, element.language), (Type::Pointer(_), Language::C))
                    && !element.text.ends_with(']');
            names.missing_item = Some(format!("{member}{}", if is_pointer { "[0:N]" } else { "" }));
            names.variable = Some(member);
        }
        names.element = element.map(|it| it.text);
        Some(names)
    }

    /// The names for a finding about a declared common block, which is one variable to the runtime.
    fn names_in_common_block(&self, finding: &Finding) -> Option<Names> {
        let symbol = &finding.variable.as_ref().filter(|it| it.object.is_none())?.expression;
        let (offset, language) = (finding.offset?, Language::Fortran);
        let (text, of, start) =
            self.common_block(symbol)?.into_iter().rfind(|it| it.2 <= offset)?;
        let variable = Named { text: text.clone(), of, language, is_container: false };
        let element = self.descend(variable, offset - start).map(|it| it.text);
        Some(Names { variable: Some(text), element, language, ..Names::default() })
    }

    /// Whether the first byte that is at fault in `finding` belongs to bit-fields. There is no answer
    /// for the types through which a program may reach any other: unions and characters.
    pub(super) fn is_bit_field(&self, finding: &Finding) -> Option<bool> {
        match self.descend(self.object_of(finding)?, finding.offset?)?.of {
            Type::Union(_) | Type::Scalar(1) => None,
            innermost => Some(self.has_bit_field(&innermost)),
        }
    }

    /// Whether the first byte that is at fault in `finding` belongs to a floating-point number.
    pub(super) fn is_real(&self, finding: &Finding) -> bool {
        let innermost = || self.descend(self.object_of(finding)?, finding.offset?);
        innermost().is_some_and(|it| matches!(it.of, Type::Real(_)))
    }

    /// The offsets of the largest value that fits in registers, and has the first byte at fault in
    /// `finding`. There is no answer for characters, which a program may take for any other type.
    pub(super) fn value_around(&self, finding: &Finding) -> Option<Range<i64>> {
        let size = |of: &Type| self.size(of).filter(|&size| size <= STRUCT_IN_REGISTERS as u64);
        let is_value =
            |of: &Type| !matches!(of, Type::Array(..) | Type::Columns(..)) && size(of).is_some();
        let offset = finding.offset?;
        let (value, within) = self.descend_until(self.object_of(finding)?, offset, is_value)?;
        let size = size(&value.of).filter(|&size| size > 1)?;
        Some(offset - within..offset - within + size.cast_signed())
    }

    /// The object from whose start the offsets of `finding` count.
    fn object_of(&self, finding: &Finding) -> Option<Named> {
        let variable = finding.variable.as_ref()?;
        if let Some(object) = &variable.object {
            return self.found_object(object);
        }
        let (root, steps) = split_name(&variable.expression);
        let mut candidates = self.variables(root)?.to_vec();
        candidates.sort_by_key(|(line, _)| line.abs_diff(variable.line.unwrap_or(0).into()));
        let is_bare = finding.basis == Basis::Pointer
            || (finding.extent.is_none() && finding.pointer.is_none());
        candidates.into_iter().find_map(|(_, of)| {
            let language = if self.is_in_fortran(of) { Language::Fortran } else { Language::C };
            let (text, of) = (demangled(root), self.resolve(of)?);
            self.object(Named { text, of, language, is_container: false }, steps, is_bare)
        })
    }

    /// An object that the running program has described.
    fn found_object(&self, object: &Object) -> Option<Named> {
        let element = self.at(object.type_offset?)?;
        let of = match &object.shape {
            Shape::Single => self.resolve(element)?,
            Shape::Rows(lengths) => Type::Array(element, lengths.clone()),
            Shape::Columns(bounds) => Type::Columns(element, Some(bounds.clone())),
            Shape::Unknown => Type::Columns(element, None),
        };
        Some(Named {
            text: object.name.clone(),
            of,
            language: object.language,
            is_container: false,
        })
    }

    /// What an item's offsets count from: the target of the last pointer that `steps` follow, or
    /// else the variable itself. With `is_bare`, a pointer at the end of the steps is followed too.
    fn object(&self, root: Named, mut steps: &str, is_bare: bool) -> Option<Named> {
        let (mut object, mut current) = (root.clone(), root);
        while !steps.is_empty() {
            if matches!(current.of, Type::Pointer(_)) {
                current = self.pointee(current, None)?;
                object = current.clone();
            }
            let rest = if let Some(member) =
                steps.strip_prefix("->").or_else(|| steps.strip_prefix('.'))
            {
                let ((name, rest), record) =
                    (split_name(member), self.element(&current.of).unwrap_or(current.of));
                current.of = self.member_named(&record, name, 0)?;
                rest
            } else {
                current.of = self.element(&current.of)?;
                after_subscript(steps)?
            };
            current.text += &steps[..steps.len() - rest.len()];
            steps = rest;
        }
        if is_bare && matches!(current.of, Type::Pointer(_)) {
            self.pointee(current, None)
        } else {
            Some(object)
        }
    }

    /// What a pointer points at, which in C is an array of unknown length. A descriptor has `bounds`.
    fn pointee(&self, pointer: Named, bounds: Option<&Bounds>) -> Option<Named> {
        let of = match (&pointer.of, pointer.language) {
            (&Type::Descriptor(element, _), _) => Type::Columns(element, bounds.cloned()),
            (&Type::Pointer(target), Language::Fortran) => self.resolve(target?)?,
            (&Type::Pointer(target), Language::C) => {
                self.resolve(target?).and(Some(Type::Array(target?, vec![None])))?
            }
            _ => return None,
        };
        Some(Named { of, is_container: false, ..pointer })
    }

    /// The innermost part of `whole` that has the byte at `offset`.
    fn descend(&self, whole: Named, offset: i64) -> Option<Named> {
        Some(self.descend_until(whole, offset, |_| false)?.0)
    }

    /// The outermost part of `whole` that has the byte at `offset` and `is_wanted`, or else the
    /// innermost. With it comes the byte's offset in that part.
    fn descend_until(
        &self,
        mut whole: Named,
        mut offset: i64,
        is_wanted: impl Fn(&Type) -> bool,
    ) -> Option<(Named, i64)> {
        for _ in 0..MAX_DEPTH {
            if is_wanted(&whole.of) {
                break;
            }
            let (step, of, start) = if let Type::Columns(element, bounds) = &whole.of {
                let (subscripts, within) = bounds.as_ref()?.element(offset)?;
                (subscripts, self.resolve(*element).unwrap_or(Type::Scalar(0)), offset - within)
            } else if let Some(element) = self.element(&whole.of) {
                let size = i64::try_from(self.size(&element)?).ok().filter(|&size| size > 0)?;
                (format!("[{}]", offset.div_euclid(size)), element, offset.div_euclid(size) * size)
            } else {
                let has_it = |(_, of, start): &(_, Type, i64)| {
                    offset >= *start
                        && self.size(of).is_none_or(|size| (offset - start).cast_unsigned() < size)
                };
                // An empty base class has the first byte too, so the last that has it counts.
                let Some((name, of, start)) = self.members(&whole.of).into_iter().rfind(has_it)
                else {
                    break;
                };
                whole.is_container |=
                    name.as_ref().is_some_and(|it| it.starts_with("_M_") || it.starts_with("__"));
                // gfortran keeps a polymorphic variable's value in a member of its own.
                let name = name.filter(|it| whole.language == Language::C || it != "_data");
                let operator = whole.language.member_operator();
                (name.map(|name| format!("{operator}{name}")).unwrap_or_default(), of, start)
            };
            whole.text += if whole.is_container { "" } else { &step };
            (whole.of, offset) = (of, offset - start);
        }
        whole.text = whole.text.replacen("this[0].", "this->", 1);
        Some((whole, offset))
    }
}

/// Whether `element` is a member of a struct of which the finding's clause lists only other members.
fn is_unlisted(finding: &Finding, element: &Named) -> bool {
    let (Some(variable), Kind::OutOfBounds | Kind::Uninitialized) =
        (&finding.variable, finding.kind)
    else {
        return false;
    };
    let (listed, used) = (member_names(&variable.expression), member_names(&element.text));
    match finding.basis {
        Basis::UnlistedMember => used.len() > listed.len(),
        _ => listed.iter().zip(&used).any(|(listed, used)| listed != used),
    }
}

/// The members that `expression` selects, in order: `a` and `b` for `p->a[i.j].b[0:n]`.
fn member_names(expression: &str) -> Vec<&str> {
    let (mut names, mut rest) = (Vec::new(), split_name(expression).1);
    loop {
        if let Some(member) = rest.strip_prefix("->").or_else(|| rest.strip_prefix(['.', '%'])) {
            let (name, after) = split_name(member);
            names.push(name);
            rest = after;
        } else if let Some(after) = after_subscript(rest) {
            rest = after;
        } else {
            return names;
        }
    }
}

/// `s.a` for `s.a[1][2]`. The subscripts are numbers.
fn without_last_subscripts(mut element: &str) -> &str {
    while let Some((array, _)) =
        element.strip_suffix([']', ')']).and_then(|it| it.rsplit_once(['[', '(']))
    {
        element = array;
    }
    element
}

/// The identifier with which `text` starts, and the rest.
fn split_name(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|it: char| !(it.is_alphanumeric() || it == '_' || it == '$'))
            .unwrap_or(text.len()),
    )
}

fn after_subscript(text: &str) -> Option<&str> {
    let mut depth = 0;
    let end = text.strip_prefix(['[', '(']).and(text.find(|symbol| {
        depth += i32::from(matches!(symbol, '[' | '(')) - i32::from(matches!(symbol, ']' | ')'));
        depth == 0
    }))?;
    Some(&text[end + 1..])
}
