//! The library's C symbols. Each has the conditions that LLVM's interface or OpenMP gives it.

mod constructs;
mod copies;
mod legacy;
mod memory;
mod queries;
mod registration;
