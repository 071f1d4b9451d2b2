//! COI as C declares it: types, constants and tables of functions.

mod functions;
#[cfg(test)]
mod headers;
mod types;

pub use self::functions::LoadError;
pub(crate) use self::functions::{DeviceFunctions, HostFunctions};
pub(crate) use self::types::*;
