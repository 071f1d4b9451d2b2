//! The functions that code from `offsim cc --check` calls, on the host and on a device.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! That code has AddressSanitizer's inline checks: before each access it looks at
//! [shadow memory](offsim_linux::asan), and calls a hook if the bytes are poisoned. This library
//! takes the place of AddressSanitizer's runtime, so its interface is its C symbols. The design
//! choices:
//!
//! - **The checker makes the findings.** It poisons the bytes that it has doubts about, and the hooks
//!   tell it of each use of them. The exception is the commonest use, a store, which only unpoisons.
//! - **A correct access seldom comes here**, since few bytes are poisoned.
//! - **The host's ordinary memory bugs are not reported.** There, AddressSanitizer's own poison only
//!   tells the checker where objects end.
//! - **Every symbol is looked up as the library starts.** The checker frees memory and reads files
//!   under its locks, and a look-up would then wait for the loader's lock. The exceptions are
//!   libgfortran's routines, which the checker never calls.
//! - **Code from GCC calls a hook for every access,** and the hook looks at shadow memory for it. So
//!   does a kernel from clang in a build for races, whose hooks also pass each access on to the search.

mod access;
mod array;
mod atomics;
mod checker;
mod copies;
mod gcc;
mod globals;
mod heap;
mod interface;
mod libraries;
mod locked;
mod marks;
mod mpi;
mod next;
mod protection;
mod readers;
mod replace;
mod shadow;
mod stack;
mod start;
mod temporaries;
mod writers;
