//! The variables of a namelist, which a statement lists before it says whether it reads or writes.

use std::cell::RefCell;

use super::call::{Call, stand_in};
use super::effects::load_elements;
use crate::access::store_block;
use crate::shadow::bytes_at;

/// The code of a derived type, whose components are listed after it.
const DERIVED: u8 = 5;

/// A variable whose elements have no gaps between them.
struct Variable {
    start: u64,
    element_len: u64,
    count: u64,
}

thread_local! {
    /// The variables of the statement that is about to start.
    static LISTED: RefCell<Vec<Variable>> = const { RefCell::new(Vec::new()) };
}

fn add_variable(call: &Call) {
    // SAFETY: the routine's last argument is a type's description of two words, on the stack.
    let [element_len, description] = unsafe { call.on_stack() };
    let count = u64::from(description.to_ne_bytes()[5] != DERIVED);
    let variable = Variable { start: call.arguments[1], element_len, count };
    LISTED.with_borrow_mut(|it| it.push(variable));
}

fn add_dimension(call: &Call) {
    let [_, _, stride, lower, upper, _] = call.arguments;
    let extent = upper.wrapping_sub(lower).wrapping_add(1).cast_signed().try_into().unwrap_or(0);
    LISTED.with_borrow_mut(|listed| {
        // A pointer's target may have gaps, and then only the part before the first one counts.
        if let Some(variable) = listed.last_mut().filter(|it| it.count == stride) {
            variable.count = variable.count.saturating_mul(extent);
        }
    });
}

fn start_statement(call: &Call, is_input: bool) {
    for Variable { start, element_len, count } in LISTED.take() {
        let len = element_len.saturating_mul(count);
        if is_input {
            store_block(start, len, call.caller);
        } else if len > 0 {
            let _ = load_elements(&bytes_at(start, len), element_len, call.caller);
        }
    }
}

stand_in!("_gfortran_st_set_nml_var", |call| add_variable(call));
stand_in!("_gfortran_st_set_nml_var_dim", |call| add_dimension(call));
stand_in!("_gfortran_st_read", |call| start_statement(call, true));
stand_in!("_gfortran_st_write", |call| start_statement(call, false));
