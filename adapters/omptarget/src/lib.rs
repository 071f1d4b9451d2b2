//! A drop-in `libomptarget.so`: LLVM's OpenMP offload interface, on any of offsim's backends.
//!
//! Its stable interface is its C symbols. The crate is internal to offsim. The design choices:
//!
//! - **This crate only translates.** It turns clang's tables into the domain's items, and errors
//!   into messages. What OpenMP means is in `offsim_runtime_host::openmp` and `offsim-domain`.
//! - **The library is also the device's program.** The dynamic loader runs it as an executable, so
//!   there is no second file to install or to find.
//! - **LLVM's own ways to watch a program are observers**: an OMPT tool, the information lines
//!   and the recorder. While all are off, they cost the test of three flags.
//! - **A failed construct ends the program**, because the ABI has no way to report one. A failed
//!   memory routine prints a warning, and returns its failure value.
//! - **No panic crosses the boundary**: one that reaches an `extern "C"` function aborts.

mod abi;
mod convention;
mod device_main;
mod directive;
mod elf;
mod exports;
mod fatal;
mod flang_source;
mod image;
mod indirect;
mod items;
mod kernels;
mod libomp;
mod library;
mod mapper;
mod nowait;
mod observers;
mod release;
mod replay;
mod runtime;
mod source;
mod stack;
mod start;
mod streams;
mod strided;
mod unified;

use offsim_openmp_shared::{activity, diagnostics, identity, problem};
