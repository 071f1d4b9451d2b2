//! What the front ends of Intel's dialect share: the Rust API, and the two drop-in libraries.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! The C layouts are those of GCC 12's liboffloadmic on x86-64.

pub mod descriptors;
pub mod libc_support;
pub mod routines;
pub mod tables;
