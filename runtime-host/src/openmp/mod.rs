//! OpenMP's offloading, as every compiler's ABI needs it.

mod copies;
mod mapping;

pub use self::copies::{Array, Pointer};
