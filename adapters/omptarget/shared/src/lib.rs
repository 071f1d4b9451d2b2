//! What the stand-ins for LLVM's libomptarget and for GCC's libgomp have in common.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! Both are C libraries that export OpenMP's device routines, and that must end the program when a
//! construct fails. Each links its own copy of this crate, and describes itself to it as a
//! [`fatal::Host`] and a [`routines::FrontEnd`].

pub mod activity;
pub mod diagnostics;
pub mod fatal;
pub mod identity;
mod kernel_accesses;
pub mod listeners;
mod mpi;
pub mod problem;
pub mod routines;
pub mod shape;
pub mod tasking;
