//! The two traits between offsim and a device.
//!
//! [`CoiPort`] is the host's view of a device and [`SinkPort`] the device's view of the host.
//! Their nouns are those of Intel's COI. The design choices:
//!
//! - **Handles are associated types**, so dispatch is static and a backend picks their size.
//! - **Requests are validated once, above the port.** A backend reports what callers cannot
//!   foresee, such as a full or a dead device, and guards its own memory safety.
//! - **A backend states its [`Capabilities`]**, and shared code makes up for those that it lacks.
//! - **Work outlives the call that starts it**, so host memory crosses the port as addresses
//!   that stay valid until an event fires, never as borrowed slices.
//!
//! [`Either`] makes one port of two, for a build that chooses its backend at run time.
//! The `conformance` feature holds the contract as tests, which every backend passes.

#[cfg(feature = "conformance")]
pub mod conformance;
mod copy;
mod death;
mod either;
mod error;
mod host;
mod inspect;
mod sink;
mod stack;

pub use copy::copy_shaped;
pub use death::{Access, Blame, Cause, Death};
pub use either::Either;
pub use error::CoiError;
#[cfg(feature = "mock")]
pub use host::MockCoiPort;
pub use host::{Capabilities, CoiPort, EngineInfo, MAX_MESSAGE, PipelineOptions, SinkProgram};
pub use inspect::{Detection, Inspector, RedZones, SuspectAccess};
pub use sink::{RunFunction, SinkPort};
pub use stack::{Stack, with_module};
