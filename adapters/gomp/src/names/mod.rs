//! The lines and the variables of a directive, from the program's debug information.

use offsim_domain::source::{Location, Variable};

use crate::abi::RawItem;

/// What the debug information says of one directive.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    pub(crate) location: Option<Location>,
    /// One for each item.
    pub(crate) variables: Vec<Option<Variable>>,
}

/// The directive that returns to `caller`, and that has this `kernel` and these `items`.
pub(crate) fn describe(caller: u64, kernel: Option<u64>, items: &[RawItem]) -> Source {
    Source { location: locate(caller, kernel).0, variables: vec![None; items.len()] }
}

/// The place of the directive that returns to `caller`, which is zero if that is not known.
pub(crate) fn locate(_caller: u64, _kernel: Option<u64>) -> (Option<Location>, ()) {
    (None, ())
}
