//! The two traits between offsim and a device.
//!
//! [`CoiPort`] is the host's view of a device and [`SinkPort`] the device's view of the host. A
//! *backend* implements both. Their nouns are those of COI, Intel's Coprocessor Offload
//! Infrastructure. The design choices:
//!
//! - **Handles are associated types**, so dispatch is static and a backend picks their size.
//! - **Requests are validated once, above the port.** A backend reports what callers cannot
//!   foresee, such as a full or a dead device, and guards its own memory safety.
//! - **A backend states its [`Capabilities`]**, and the runtime works around those that it lacks.
//! - **What only some backends can do is in small optional traits**, listed in [`Extensions`].
//! - **Work outlives the call that starts it**, so host memory crosses the port as addresses
//!   that stay valid until an event fires, never as borrowed slices.
//!
//! [`Either`] makes one port of two, for a build that chooses its backend at run time.
//! [`DynPort`] hides a port's type, for a backend that the front ends cannot name.
//! The `conformance` feature holds the contract as tests, which every backend passes.

#[cfg(feature = "conformance")]
pub mod conformance;
mod copy;
mod death;
mod dynamic;
mod either;
mod error;
mod extensions;
pub mod hooks;
mod host;
mod inspect;
#[cfg(feature = "mock")]
mod mock;
pub mod observer;
pub mod query;
mod sink;
pub mod tasking;

pub use copy::copy_shaped;
pub use death::{Access, Blame, Cause, Death};
pub use dynamic::{DynHandle, DynPipeline, DynPort};
pub use either::Either;
pub use error::CoiError;
pub use extensions::{Extensions, FaultInjection, Inspection, UnifiedMemory};
pub use host::{Capabilities, CoiPort, EngineInfo, MAX_MESSAGE, PipelineOptions, SinkProgram};
pub use inspect::{Detection, Inspector, RedZones, SuspectAccess};
#[cfg(feature = "mock")]
pub use mock::MockCoiPort;
pub use sink::{RunFunction, SinkPort};
