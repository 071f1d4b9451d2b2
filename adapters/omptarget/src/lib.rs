//! A drop-in `libomptarget.so`: LLVM's OpenMP offload interface, on offsim's simulated device.
//!
//! Its stable interface is its C symbols. The crate is internal to offsim. The design choices:
//!
//! - **This crate only translates.** It turns the compiler's tables into the domain's items, and
//!   errors into messages. What a map means is decided in `offsim-domain`.
//! - **The library is also the device's program.** The loader runs it as an executable, so there
//!   is no second file to install or to find.
//! - **Everything that watches is one observer of the executor**: a tool, the information lines,
//!   the profile and the recorder. While all are off, a construct only tests four flags.
//! - **A failed construct ends the program**, as the ABI demands: it has no way to report one. A
//!   failed memory routine warns, and returns its failure value.
//! - **No panic crosses the boundary**: one that reaches an `extern "C"` function aborts.

mod abi;
mod activity;
mod check;
mod construct;
mod convention;
mod device;
mod diagnostics;
mod elf;
mod exports;
mod fatal;
mod image;
mod items;
mod libomp;
mod loader;
mod mapper;
mod nowait;
mod reorder;
mod replay;
mod requirements;
mod runtime;
mod source;
mod stack;
mod streams;
mod unified;
mod watch;
