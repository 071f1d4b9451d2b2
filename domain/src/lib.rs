//! What an offload means, with no I/O, no threads and no `unsafe`.
//!
//! This crate is internal to offsim, and any release may change it. Only the types in the signatures
//! of the backend traits of `offsim-ports` are stable.
//!
//! A *dialect* is a way to describe an offload: OpenMP's or Intel's. Its planner ([`openmp`],
//! [`intel`]) reads a description of the user's data, updates the [association table](table::Table)
//! and writes a [`Plan`](plan::Plan). Three choices shape the crate:
//!
//! - **A plan is data.** It names device memory by slot, so planning needs no device, and one
//!   executor carries out the plans of every dialect.
//! - **A plan is all or nothing.** Each change to the table is recorded in the plan, and is
//!   undone if the plan is refused or fails.
//! - **A [section] is a closed form.** Planning costs the same for ten runs as for ten million.
//!
//! Plans and tables keep their storage, so a warm offload allocates nothing.

#![forbid(unsafe_code)]

mod address;
pub mod check;
mod checked_span;
mod cpus;
mod error;
pub mod fortran;
pub mod intel;
mod memory;
mod names;
pub mod openmp;
pub mod operation;
pub mod order;
mod ordered;
pub mod plan;
pub mod profile;
mod quantity;
pub mod race;
mod random;
mod rank;
pub mod recording;
pub mod section;
pub mod shape;
pub mod source;
mod switch;
pub mod table;
pub mod variables;
pub mod wire;

pub use address::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
pub use cpus::{CpuMask, CpuPool};
pub use error::{MapError, PlanError};
pub use memory::HostMemory;
pub use ordered::OrderedMap;
pub use quantity::{read_count, read_size};
pub use random::SplitMix64;
pub use rank::Rank;
pub use switch::{BadSwitch, read_switch};
