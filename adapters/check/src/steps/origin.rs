//! The operation that a step belongs to.

use std::sync::Arc;

use offsim_domain::check::Remark;
use offsim_domain::operation::Operation;
use offsim_domain::source::{Directive, Verb};
use offsim_ports::observer::Origin;

use crate::checker::Checker;

/// The origin of a step, if that is an operation of OpenMP's or OpenACC's.
pub(super) fn of_directive(origin: Origin<'_>) -> Option<Origin<'_>> {
    origin.operation.is_some_and(|it| it.directive.verb != Verb::Offload).then_some(origin)
}

/// The operation that a step belongs to. The steps of most routines belong to none.
pub(super) fn operation_of(origin: Origin<'_>) -> Arc<Operation> {
    let of_routine = || Arc::new(Operation::new(Directive::ROUTINE, Vec::new()));
    origin.operation.map_or_else(of_routine, Arc::clone)
}

impl Checker {
    /// Says what the check cannot see of `operation`'s data for want of hooks.
    pub(super) fn remark_on_hooks(&self, operation: &Operation) {
        match self.hooks() {
            None if operation.directive.verb == Verb::Offload => self.remark(Remark::NotOpenMp),
            None if operation.module.is_some() => self.remark(Remark::NotInstrumented),
            Some(hooks) if !hooks.sees_free => self.remark(Remark::OwnAllocator),
            _ => {}
        }
    }
}
