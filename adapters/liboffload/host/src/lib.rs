//! A drop-in `liboffloadmic_host.so`: the host's side of Intel's offload runtime.
//!
//! Its stable interface is its C symbols, which `liboffloadmic.h` declares. The crate is internal
//! to offsim. The design choices:
//!
//! - **This crate only translates.** What a descriptor means is decided in `offsim-domain`.
//! - **Only a mandatory offload with no status block ends the program**, as the ABI demands. Every
//!   other failure returns its failure value, and prints a warning, since that value cannot carry
//!   the cause.
//! - **No panic crosses the boundary**: one that reaches an `extern "C"` function aborts.

#[cfg(not(any(feature = "sim", feature = "coi", feature = "external")))]
compile_error!("the library needs a backend: turn on the feature `sim`, `coi` or `external`");

mod exports;
mod handle;
mod image;
mod problem;
mod request;
mod runtime;
mod sink_program;
mod statement;
