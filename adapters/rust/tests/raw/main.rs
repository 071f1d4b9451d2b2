//! The raw level on a device: every kind and modifier, with the bytes checked on both sides.
//!
//! Kernels check the device's side with assertions, whose panics come back as errors.

#![allow(clippy::unwrap_used, clippy::cast_possible_wrap)]
#![allow(clippy::borrow_as_ptr, clippy::many_single_char_names, clippy::wildcard_imports)]
#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each descriptor names the test's own locals"
)]

#[macro_use]
mod harness;

mod control;
mod fortran;
mod frames;
mod hooks;
mod kinds;
mod mistakes;
mod model;
mod modifiers;
mod openmp;
mod pointer_arrays;
