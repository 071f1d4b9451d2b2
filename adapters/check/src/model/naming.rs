//! Choosing the variable by which a finding names a byte of a buffer.

use offsim_domain::check::{Alias, Basis, Kind};
use offsim_domain::openmp::{MapItem, Modifiers};
use offsim_domain::operation::{Item, Operation, Purpose};
use offsim_domain::source::Variable;
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};

use super::buffer::Buffer;
use crate::draft::Draft;

/// A name for a buffer.
struct Name {
    variable: Option<Variable>,
    basis: Basis,
    /// The offset of the buffer's start from where the variable's offsets count.
    lead: i64,
    /// An address in the module that has the variable.
    module: Option<HostAddr>,
}

impl Buffer {
    /// A finding about the byte at `at`, which may lie outside the buffer.
    pub(crate) fn draft(&self, kind: Kind, at: DeviceAddr) -> Draft {
        let made = &self.creation.operation;
        let name = self.name_in(made, self.creation.item, at);
        let kernel = self.history().last_kernel.clone();
        // A leak is mended where the data is unmapped, so a kernel's name is of no use for that.
        let kernel = kernel.filter(|it| it.directive.function() != made.directive.function());
        let at_kernel =
            kernel.filter(|_| kind != Kind::Leak).and_then(|it| self.name_at_kernel(&it));
        let is_in_allocator =
            made.directive.function().is_some_and(|name| name.to_lowercase().contains("alloc"));
        match at_kernel {
            // An allocator has one name for all that it maps, which tells the user nothing.
            Some(better) if name.variable.as_ref().is_none_or(is_callers) || is_in_allocator => {
                self.draft_with(better, kind, at)
            }
            other => {
                let alias = other.and_then(|it| {
                    let (offset, variable) = (name.lead - it.lead, it.variable?);
                    let bounds = variable.object.as_ref().and_then(|it| it.bounds().cloned());
                    Some(Alias { name: array_of(&variable)?.into(), offset, bounds })
                });
                let mut draft = self.draft_with(name, kind, at);
                draft.finding.alias = alias;
                draft
            }
        }
    }

    /// As [`draft`](Self::draft), with the name that a later `operation` has for the buffer.
    pub(crate) fn draft_named_by(
        &self,
        operation: &Operation,
        item: usize,
        kind: Kind,
        at: DeviceAddr,
    ) -> Draft {
        self.draft_with(self.name_in(operation, Some(item), at), kind, at)
    }

    fn draft_with(&self, name: Name, kind: Kind, at: DeviceAddr) -> Draft {
        let mut draft = Draft::new(kind, self.device);
        draft.module = name.module;
        draft.mapping_stack = self.creation.stack.as_deref().copied();
        (draft.finding.history, draft.history) = self.history().events.0.iter().cloned().unzip();
        let finding = &mut draft.finding;
        (finding.variable, finding.basis) = (name.variable, name.basis);
        finding.offset = Some(name.lead + at.offset_from(self.span.start()));
        finding.extent = Some(name.lead..name.lead + self.span.len().get().cast_signed());
        finding.mapped = Some(self.creation.operation.directive.clone());
        finding.is_mapped_from = self
            .item_near(&self.creation.operation, at)
            .or(self.first_item())
            .is_some_and(|item| item.modifiers().contains(Modifiers::FROM));
        finding.released = self.released.get().cloned();
        draft
    }

    /// The name that `operation` has for the byte at `at`. `first` is its first item in the buffer.
    fn name_in(&self, operation: &Operation, first: Option<usize>, at: DeviceAddr) -> Name {
        let first_item = first.and_then(|first| operation.items.get(first));
        let item = self.item_near(operation, at).or(first_item);
        let host = self.host.or_else(|| bytes_of(item?));
        let lead = item.zip(host).and_then(|(item, host)| item.offset_of(host.start()));
        let mut name = Name {
            variable: item.and_then(|item| item.variable.clone()),
            basis: Basis::Item,
            lead: lead.unwrap_or(0),
            module: operation.module,
        };
        // The compiler does not name the item that spans the listed members of a struct.
        if name.variable.is_none()
            && first_item.is_some_and(|item| item.modifiers().contains(Modifiers::STRUCT))
        {
            let member = first.and_then(|first| operation.items.get(first + 1)?.variable.as_ref());
            (name.variable, name.basis) =
                (member.and_then(enclosing_struct), Basis::UnlistedMember);
        }
        name
    }

    /// Of the named items that `operation` has in the buffer, the smallest that is nearest to `at`.
    fn item_near<'a>(&self, operation: &'a Operation, at: DeviceAddr) -> Option<&'a Item> {
        let (host, at) = (self.host?, self.on_host(at)?);
        let rank = |item: &Item| {
            let span = bytes_of(item).filter(|&it| item.variable.is_some() && host.contains(it))?;
            let distance = span.start().offset_from(at).max(at.offset_from(span.end()) + 1).max(0);
            Some((distance, span.len()))
        };
        let ranked = operation.items.iter().filter_map(|item| Some((rank(item)?, item)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, item)| item)
    }

    /// The pointer or the array through which `kernel` was given the buffer.
    fn name_at_kernel(&self, kernel: &Operation) -> Option<Name> {
        kernel.items.iter().find_map(|item| {
            let (variable, base) = (item.variable.as_ref()?, item.origin()?);
            array_of(variable)?;
            let (base, basis) = match (item.map_item(), item.purpose) {
                (Some(MapItem::Literal(bits)), _) => (DeviceAddr::new(*bits), Basis::Pointer),
                (_, Purpose::Word) => (self.on_device(base)?, Basis::Pointer),
                (_, Purpose::Bytes(Some(span))) if self.host?.contains(span) => {
                    (self.on_device(base)?, Basis::Item)
                }
                _ => return None,
            };
            let is_inside = (self.span.start()..self.span.end()).contains(&base);
            (is_inside || basis == Basis::Item).then(|| Name {
                variable: Some(variable.clone()),
                basis,
                lead: self.span.start().offset_from(base),
                module: kernel.module,
            })
        })
    }
}

/// Whether the directive's own name for `variable` is unknown, so that a caller's stands in.
fn is_callers(variable: &Variable) -> bool {
    variable.object.as_ref().is_some_and(|object| !object.is_in_scope)
}

fn bytes_of(item: &Item) -> Option<Span<HostAddr>> {
    match item.purpose {
        Purpose::Bytes(span) => span,
        Purpose::Word | Purpose::Frame => None,
    }
}

/// The array or the pointer of which `variable` is all or a section, if its directive can name that.
fn array_of(variable: &Variable) -> Option<&str> {
    if let Some(object) = &variable.object {
        return (object.is_in_scope && object.name == variable.name()).then_some(&object.name);
    }
    let (name, rest) = variable.expression.split_at(identifier(&variable.expression).len());
    (rest.is_empty() || (rest.starts_with('[') && !rest.contains(['.', '>']))).then_some(name)
}

/// The identifier with which `expression` starts.
fn identifier(expression: &str) -> &str {
    let is_part = |symbol: char| symbol.is_alphanumeric() || symbol == '_' || symbol == '$';
    expression.split(|symbol| !is_part(symbol)).next().unwrap_or_default()
}

/// The outermost struct that has `member`: `s` for `s.a[0:n]`, and `p[0:1]` for `p->a[0:n]`.
fn enclosing_struct(member: &Variable) -> Option<Variable> {
    if let Some(object) = &member.object {
        return Some(Variable::found(object.name.clone(), (**object).clone()));
    }
    let mut depth = 0;
    let (at, _) = member.expression.char_indices().find(|&(at, symbol)| {
        depth += i32::from(matches!(symbol, '[' | '(')) - i32::from(matches!(symbol, ']' | ')'));
        depth == 0 && (symbol == '.' || member.expression[at..].starts_with("->"))
    })?;
    let (root, access) = member.expression.split_at(at);
    let expression = if access.starts_with('.') { root.into() } else { format!("{root}[0:1]") };
    Some(Variable { expression, ..member.clone() })
}
