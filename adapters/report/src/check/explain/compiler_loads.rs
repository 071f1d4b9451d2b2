//! Loads of unwritten bytes that the compiler has made out of correct code, or that only copy them.
//!
//! The debug information and the machine code decide. The source text is never read.

use offsim_domain::check::{Finding, Kind};

use super::modules::{Module, Modules};
use crate::check::logged::Logged;

/// Whose doing a reported load is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Author {
    /// The program uses the value, so the finding stands.
    Program,
    /// The compiler loads the bytes only to pass them on.
    Compiler,
    /// It may be either, and the module has no types to tell by.
    Unknown,
}

pub(super) fn author(Logged { finding, rewrite, .. }: &Logged, modules: &mut Modules) -> Author {
    let load = finding.frames.first().filter(|_| finding.kind == Kind::Uninitialized);
    let Some((load, code)) = load.and_then(|it| Some((it, modules.get(&it.module)?))) else {
        return Author::Program;
    };
    let data = finding.variable.as_ref().and_then(|it| modules.get(it.module.as_ref()?));
    // C loads a struct that is passed by value straight from where it lies, unused members and all.
    if is_in_written_struct(finding, data.as_deref()) && code.is_at_call_with_struct(load.address) {
        return Author::Compiler;
    }
    // An assignment to a bit-field loads its neighbours, and stores them back.
    let Some(store) = rewrite else { return Author::Program };
    let place = |address| code.places(address).into_iter().next();
    let is_one_expression =
        store.module == load.module && place(load.address) == place(store.address);
    match (code.types.has_bit_fields(), data.and_then(|it| it.types.is_bit_field(finding))) {
        (_, Some(true)) => Author::Compiler,
        (Some(true), None) if is_one_expression => Author::Compiler,
        (None, None) if is_one_expression => Author::Unknown,
        _ => Author::Program,
    }
}

/// Whether `finding` is about a kernel's load of an unwritten value with which it can do nothing but copy it.
pub(super) fn is_only_copied(finding: &Finding, modules: &mut Modules) -> Option<bool> {
    let is_kernels = finding.kind == Kind::Uninitialized && !finding.touch?.is_on_host;
    let load = finding.frames.first().filter(|_| is_kernels)?;
    let data = modules.get(finding.variable.as_ref()?.module.as_ref()?)?;
    Some(data.types.is_real(finding) && modules.get(&load.module)?.only_moves_reals(load.address))
}

/// Whether the load may be from a struct that fits in registers, and of which some part is written.
/// `data` is the module that has the variable's type.
fn is_in_written_struct(finding: &Finding, data: Option<&Module>) -> bool {
    /// The size of a register. The rest of a struct is in the one before the load, or the one after.
    const WORD: i64 = 8;
    let Some((unwritten, at)) = finding.unwritten.as_ref().zip(finding.offset) else { return true };
    let whole =
        data.and_then(|it| it.types.value_around(finding)).unwrap_or(at - WORD..at + 2 * WORD);
    whole.start < unwritten.start || unwritten.end < whole.end
}
