//! A stand-in for `libgomp.so.1`: GCC's OpenMP and OpenACC offloading, on offsim's backends.
//!
//! Its stable interface is its C symbols. The crate is internal to offsim. The design choices:
//!
//! - **It stands in front of GCC's library, and not in its place.** It defines only what has to do
//!   with devices. Threads, tasks and regions that fall back to the host stay with GCC's code.
//! - **The kernels are the host's own functions.** GCC without an offload compiler emits no device
//!   image. So a device is a second process of the same executable, which this library's constructor
//!   takes over before the program's own code can run. A kernel is known by its place in its file.
//! - **This crate only translates.** Each of GCC's map kinds becomes one of the domain's items, and
//!   both programming models share the planner that clang's programs use.
//! - **Nothing happens until the first offload**, so a program that only uses threads pays for no
//!   more than the loading of this file.
//! - **A failed directive ends the program**, because the ABI has no way to report one.
//! - **No panic crosses the boundary**: one that reaches an `extern "C"` function aborts.

mod abi;
mod binaries;
mod current_device;
mod depend;
mod device;
mod directive;
mod empty_updates;
mod exports;
mod items;
mod libgomp;
mod library;
mod names;
mod regions;
mod snapshot;
mod survey;
mod target_tasks;
mod task_wrappers;
mod undeclared;
mod wrappers;
