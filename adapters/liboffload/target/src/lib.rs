//! A drop-in `liboffloadmic_target.so`: the sink's side of Intel's offload runtime.
//!
//! Its stable interface is its C symbols, which `liboffloadmic.h` declares. The crate is internal
//! to offsim. The design choices:
//!
//! - **It talks only to offsim's host library.** The messages between the two are our own.
//! - **The library is also `offload_main`**, the sink for a host that has only library images.
//! - **An entry that cannot be entered ends the sink**, as the ABI demands: there is no way to keep
//!   its kernel from running. It says why first.
//! - **No panic crosses the boundary**: one that reaches an `extern "C"` function aborts.

#[cfg(not(any(feature = "sim", feature = "coi", feature = "external")))]
compile_error!("the library needs a backend: turn on the feature `sim`, `coi` or `external`");

mod exports;
mod kernels;
#[cfg(not(test))]
mod offload_main;
mod openmp;
mod run;
mod tables;
