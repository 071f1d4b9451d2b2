//! Building with GCC.

mod accesses;
pub(super) mod flags;
pub(super) mod instrument;
