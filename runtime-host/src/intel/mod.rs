//! Intel's offload model: a program's devices, with its tables, signal tags and stream handles.

mod clauses;
mod describe;
mod host;
mod offload;
mod parameters;
mod queues;
mod report;
mod statics;
mod streams;

pub use self::clauses::Clauses;
pub use self::describe::{describe_parameters, describe_variables};
pub use self::host::{Host, Options, read_settings};
pub use self::offload::{Lease, Started};
pub use self::parameters::Transfer;
pub use self::report::Reporter;
pub use self::statics::{HostTables, TablesId};
pub use self::streams::Streams;
pub use crate::error::StreamId;
