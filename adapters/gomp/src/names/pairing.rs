//! Naming the pointers that an optimised region uses for the last time.
//!
//! Such a pointer has no location at the directive, and the kernel has only a copy in a register. But
//! GCC lists a kernel's variables in the reverse order of its items. So if there are as many pointers
//! left over as there are items without a name, each has its item.

use offsim_domain::openmp::Modifiers;
use offsim_domain::source::Variable;

use super::kernel::{KernelVariable, Paired};
use super::types::{Form, Types};
use crate::abi::{Kind, LARGEST_SCALAR, RawItem};

/// Tells each pointer of the `kernel` that is not among the `names` of the `items` which item has its
/// value, if that can be known. The result is whether any has learnt that.
pub(super) fn pair(
    kernel: &mut [KernelVariable],
    types: &Types,
    items: &[RawItem],
    names: &[Option<Variable>],
) -> bool {
    let names: Vec<_> = names.iter().map(|it| it.as_ref().and_then(own_identifier)).collect();
    let is_left = |variable: &&mut KernelVariable| {
        matches!(types.get(variable.declaration.of).layout.form, Form::Pointer(_))
            && !names.contains(&Some(variable.declaration.name))
    };
    let pointers: Vec<_> = kernel.iter_mut().rev().filter(is_left).collect();
    let is_value = |at: usize| matches!(items[at].decode(), Some(Kind::Target(_)));
    let is_section = |at: usize| {
        matches!(items[at].decode(), Some(Kind::Data(_))) && items[at].size > LARGEST_SCALAR
    };
    // OpenACC passes a pointer that no clause lists as a copy, which looks like any 8-byte scalar.
    let is_copy =
        |at: usize| items[at].decode() == Some(Kind::Data(Modifiers::TO)) && items[at].size == 8;
    let nameless = |with_copies: bool| -> Vec<_> {
        let may_be_pointers = |at| is_value(at) || is_section(at) || with_copies && is_copy(at);
        (0..items.len()).filter(|&at| names[at].is_none() && may_be_pointers(at)).collect()
    };
    let Some(nameless) =
        [false, true].map(nameless).into_iter().find(|it| it.len() == pointers.len())
    else {
        return false;
    };
    // A section need not start where its pointer points, so its subscripts would be unknown.
    let mut has_paired = false;
    for (pointer, at) in pointers.into_iter().zip(nameless).filter(|&(_, at)| !is_section(at)) {
        (pointer.item, has_paired) = (Some(Paired { position: at, is_address: is_copy(at) }), true);
    }
    has_paired
}

/// The identifier with which `variable` starts, unless that is a caller's.
fn own_identifier(variable: &Variable) -> Option<&str> {
    variable.object.as_ref().filter(|it| it.is_in_scope)?.name.split(['[', '.', '-']).next()
}
