//! The library's C symbols.
//!
//! The `unsafe` ones have the conditions that LLVM's interface or the OpenMP specification gives
//! them. Those whose names begin with `__tgt` are called by code that the compiler has emitted.

mod allocators;
mod constructs;
mod flang;
mod hooks;
mod information;
mod interop;
mod legacy;
mod pinning;
mod queries;
mod record;
mod registration;
mod routine;
mod uids;
