//! The checker: an observer of the runtime that finds mapping bugs, missing waits and races.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! The [`Checker`] has three sources. The runtime tells it of each allocation, copy and kernel. A
//! backend's [`Inspector`](offsim_ports::Inspector) tells it of a kernel's *suspect accesses*: those
//! that fault, or that touch bytes which the checker has poisoned. And the hooks of an instrumented
//! program tell it of the host's uses of poisoned bytes, and of each `free`.
//!
//! | Module | Job |
//! |---|---|
//! | `steps`, `accesses`, `host_faults` | take events in, and hand each to the detectors that need it |
//! | `detectors` | one module for each family of bugs. A detector reads the model, may keep state of its own, and returns drafts of findings. It knows neither the checker nor another detector |
//! | `model` | what is on each device: buffers with their histories, and running kernels |
//! | `memory` | the bytes and the shadow memory of both sides |
//! | `tasking`, `order` | follow the host's tasks and threads, and keep what each has waited for |
//! | `pending`, `inquiries` | hand operations, and what their kernels have accessed, to the detectors of missing waits and races |
//! | [`device`] | runs on a device, where it notes a kernel's accesses and searches it for races |
//! | `draft`, `log` | turn addresses into places in files, and keep the findings |
//!
//! The design choices:
//!
//! - **A thread waits while its access is judged**, so a finding is in the log before it can crash.
//! - **All rules run on the host.** A device only says what it has touched. The exception is the search
//!   for races, which needs every access.
//! - **Nothing here needs the loader's lock once the checker is made.** A library's constructor holds
//!   that lock, and may be waiting for a kernel. Under its own locks the checker does not even walk
//!   the list of modules, because the loader calls `free` while it changes that list.

mod accesses;
mod checker;
mod coverage;
mod detectors;
pub mod device;
mod draft;
mod host_faults;
mod inquiries;
mod libraries;
mod lock;
mod log;
mod memory;
mod model;
mod mpi;
mod order;
mod pending;
mod state;
mod steps;
mod tasking;

pub use self::checker::Checker;
pub use self::detectors::undeclared::Undeclared;
pub use self::host_faults::{host_crashed, host_faulted};
pub use self::libraries::recover_from_fault;
