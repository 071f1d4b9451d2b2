//! What offsim knows of Linux and x86-64: the loader, signals, registers and other processes'
//! memory.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! The design choices:
//!
//! - **It knows nothing about offloading.** An address is a plain `u64`, because the same function
//!   serves the host's process and a device's.
//! - **A function is safe unless it runs foreign code or changes memory that it does not own.**
//! - **A function says if a signal handler may call it.** Such a function does not allocate.
//! - **A function says if it takes the loader's lock.** glibc holds that lock while it runs a
//!   library's constructors, and a constructor may offload. So a thread must not call such a
//!   function while it holds a lock that offloading needs.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
compile_error!("offsim needs x86-64 Linux with glibc");

pub mod asan;
pub mod call;
pub mod child;
pub mod constructors;
pub mod copy;
pub mod crash;
mod crash_mark;
mod entry;
pub mod frames;
mod instruction;
pub mod instrumented;
pub mod interpose;
pub mod job;
pub mod library;
pub mod loader_lock;
pub mod log_channel;
pub mod mailbox;
pub mod mapping;
pub mod memory;
pub mod modules;
pub mod process;
pub mod sampling;
pub mod signal;
pub mod signal_stack;
pub mod stack;
pub mod stdio;
pub mod supervision;
pub mod sync;
pub mod thread;
pub mod wrap;
