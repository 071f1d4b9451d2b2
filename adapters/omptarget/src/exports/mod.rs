//! The library's C symbols. Each has the conditions that LLVM's interface or OpenMP gives it.

mod allocators;
mod constructs;
mod copies;
mod flang;
mod information;
mod interop;
mod legacy;
mod memory;
mod pinning;
mod queries;
mod record;
mod registration;
