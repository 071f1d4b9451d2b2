//! The drop-in liboffloadmic, under the C++ programs in `tests/intel`.

#![allow(clippy::unwrap_used)]

mod build;
mod interface;
mod programs;
mod runtime;

use build::On;

const BACKENDS: [On; 3] = [On::Simulator, On::Coi, On::Socket];
