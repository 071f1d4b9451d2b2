//! What debug information says of one call: the variables around it, and what it passes.

use std::sync::OnceLock;

use addr2line::gimli;
use offsim_domain::source::Language;
use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::debug_info::{Entry, Formula, MAX_DEPTH};
use super::declarations::{
    Declaration, Home, Locations, home_of_external, in_common_block, is_variable,
};
use super::guarded::Guarded;
use super::types::Types;

#[derive(Default)]
pub(super) struct Scope {
    /// The function that has the call in the source.
    pub(super) function: Option<&'static str>,
    pub(super) language: Option<Language>,
    /// The variables that the call could name, apart from those of files and modules.
    pub(super) visible: Vec<Declaration>,
    /// The other variables in the frame: those of the functions that this one is inlined in.
    pub(super) outer: Vec<Declaration>,
    /// The compiler's own variables, which hold the bounds of arrays, by the offsets of their entries.
    pub(super) bounds: FxHashMap<u64, Bound>,
    /// The function that owns the frame, and the one that is called.
    pub(super) owner: Option<&'static str>,
    pub(super) callee: Option<&'static str>,
    /// Where the owner's code starts in the module's file.
    pub(super) start: Option<u64>,
    /// The owner's guarded variables, which only a running frame can show.
    pub(super) guarded: OnceLock<Option<Guarded>>,
    /// The registers that the call passes, where their values can still be found.
    pub(super) arguments: Vec<(u16, Formula)>,
}

#[derive(Clone, Copy)]
pub(super) enum Bound {
    Constant(i64),
    /// Where it is, and the offset of its type's entry.
    Stored(Home, u64),
}

/// Reads the [`Scope`] of one call.
pub(super) struct Reader<'a> {
    pub(super) binary: &'a Binary,
    pub(super) types: &'a Types,
    /// The address in the module's file to which the call returns.
    pub(super) return_address: u64,
}

impl Reader<'_> {
    /// The scope of the call, which is in the code of `function`. `host_of` gives the function that
    /// another is written in.
    pub(super) fn read(
        &self,
        function: &Entry,
        host_of: impl Fn(&Entry) -> Option<Entry>,
    ) -> Scope {
        let start = function.code().next().map(|it| it.begin);
        let mut scope = Scope { owner: function.name(), start, ..Scope::default() };
        let (mut innermost, mut block) = (function.clone(), function.clone());
        for depth in 0..MAX_DEPTH * 4 {
            let children = block.children();
            let mut declared = self.declared(&children, start.filter(|_| depth == 0));
            // A copy of a function does not repeat the static variables.
            if let Some(original) = block.reference(gimli::DW_AT_abstract_origin) {
                self.add_static(&original, &mut declared);
            }
            if block.tag() == gimli::DW_TAG_inlined_subroutine {
                scope.outer.splice(..0, std::mem::take(&mut scope.visible));
                innermost = block;
            }
            scope.visible.retain(|hidden| declared.iter().all(|it| it.name != hidden.name));
            scope.visible.extend(declared);
            for child in &children {
                self.note_bound(child, &mut scope);
                self.note_call(child, &mut scope);
            }
            let is_around = |it: &Entry| {
                it.tag() != gimli::DW_TAG_subprogram && it.has_code_at(self.instruction())
            };
            let Some(inner) = children.into_iter().find(is_around) else { break };
            block = inner;
        }

        let hosts: Vec<_> =
            std::iter::successors(host_of(&innermost), &host_of).take(MAX_DEPTH).collect();
        for host in &hosts {
            self.add_static(host, &mut scope.visible);
        }
        // A parallel region is a function of the compiler's, whose name has a dot.
        let mut names = std::iter::once(&innermost).chain(&hosts).filter_map(Entry::name);
        let name = names.find(|name| !name.contains('.'));
        // gfortran has only the symbol for a program that is itself called `main`.
        scope.function = name.map(|name| if name == "MAIN__" { "main" } else { name });
        scope.language = Some(innermost.language());
        scope
    }

    /// An address within the call, since the next instruction may be in another scope.
    fn instruction(&self) -> u64 {
        self.return_address.wrapping_sub(1)
    }

    /// The variables among `entries`. If those are a function's, its code has this `start`.
    fn declared(&self, entries: &[Entry], start: Option<u64>) -> Vec<Declaration> {
        let mut declared = Vec::new();
        for entry in entries {
            if entry.tag() == gimli::DW_TAG_common_block {
                declared.extend(in_common_block(entry, self.binary, self.types));
            } else if is_variable(entry) {
                let start = start.filter(|_| entry.tag() == gimli::DW_TAG_formal_parameter);
                declared.extend(Declaration::of(entry, self.home(entry, start)));
            }
        }
        declared
    }

    /// Where the variable of `entry` is. If it is a parameter, its function's code has this `start`.
    fn home(&self, entry: &Entry, start: Option<u64>) -> Home {
        if !entry.has(gimli::DW_AT_location) {
            return home_of_external(entry, self.binary).unwrap_or(Home::Lost);
        }
        let only = entry.formula(gimli::DW_AT_location);
        only.filter(|it| it.is_static()).map_or_else(
            || {
                Home::Local(Locations {
                    before: entry.location_at(self.instruction().wrapping_sub(1)),
                    during: entry.location_at(self.instruction()),
                    at_entry: start.and_then(|start| entry.location_at(start)),
                })
            },
            Home::Static,
        )
    }

    /// Adds the variables of a `block` that has no frame here, of which only the static can be found.
    fn add_static(&self, block: &Entry, visible: &mut Vec<Declaration>) {
        for mut variable in self.declared(&block.children(), None) {
            if matches!(variable.home, Home::Local(_)) {
                variable.home = Home::Lost;
            }
            match visible.iter_mut().find(|it| it.name == variable.name) {
                Some(own) if own.is_same(&variable) && matches!(own.home, Home::Lost) => {
                    *own = variable;
                }
                Some(_) => {}
                None => visible.push(variable),
            }
        }
    }

    fn note_bound(&self, entry: &Entry, scope: &mut Scope) -> Option<()> {
        is_variable(entry).then_some(())?;
        let bound = match entry.value(gimli::DW_AT_const_value) {
            Some(gimli::AttributeValue::Sdata(number)) => Bound::Constant(number),
            Some(other) => Bound::Constant(other.udata_value()?.cast_signed()),
            None => {
                let of = entry.origins().find_map(|it| it.reference(gimli::DW_AT_type))?;
                Bound::Stored(self.home(entry, None), of.offset())
            }
        };
        scope.bounds.extend(entry.origins().map(|it| (it.offset(), bound)));
        Some(())
    }

    fn note_call(&self, entry: &Entry, scope: &mut Scope) -> Option<()> {
        let (address, callee, value) = match entry.tag() {
            gimli::DW_TAG_call_site => {
                (gimli::DW_AT_call_return_pc, gimli::DW_AT_call_origin, gimli::DW_AT_call_value)
            }
            gimli::DW_TAG_GNU_call_site => (
                gimli::DW_AT_low_pc,
                gimli::DW_AT_abstract_origin,
                gimli::DW_AT_GNU_call_site_value,
            ),
            _ => return None,
        };
        (entry.address(address)? == self.return_address).then_some(())?;
        let argument =
            |it: &Entry| Some((it.formula(gimli::DW_AT_location)?.register()?, it.formula(value)?));
        scope.arguments = entry.children().iter().filter_map(argument).collect();
        scope.callee = entry.reference(callee).and_then(|it| it.name());
        Some(())
    }
}
