//! The C symbols.
//!
//! Those that are `unsafe` require what `liboffloadmic.h` says of their parameters, or what OpenMP
//! or ORSL says for its own routines. The notes here call those rules "the ABI".

#![allow(
    non_snake_case,
    non_upper_case_globals,
    clippy::used_underscore_items,
    reason = "the ABI has the names"
)]

pub(crate) mod debugger;
mod memory;
mod offload;
pub(crate) mod orsl;
mod queries;
mod registration;
mod routines;
mod streams;
