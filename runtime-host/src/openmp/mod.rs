//! OpenMP's offloading, as any compiler's ABI needs it, on any backend.
//!
//! A front end reads its compiler's tables into the domain's items, and calls on three things:
//!
//! - a [`Runtime`] knows the devices, the images and what the program `requires`;
//! - a [`Construct`] is a target region or a data directive, ready to run on one device;
//! - a [`Caller`] has the device routines, such as `omp_target_alloc`, for the host or a kernel.
//!
//! Threads and tasks on the host belong to the compiler's own library, libomp or libgomp. The front
//! end presents that library as [`HostSettings`].

mod construct;
mod copies;
mod host_library;
mod mapping;
mod reorder;
mod requirements;
mod routines;
mod running;
mod runtime;

pub use self::construct::{Action, Construct, Launch};
pub use self::copies::{Array, Pointer};
pub use self::host_library::{HostSettings, Policy};
pub use self::reorder::Reorder;
pub use self::requirements::{Memory, Requirements, Requires};
pub use self::routines::{Caller, DeviceIdentity, MemoryKind};
pub use self::running::RunningRegion;
pub use self::runtime::Runtime;
