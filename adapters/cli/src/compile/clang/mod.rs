//! Building with LLVM's compilers.

mod accesses;
pub(super) mod build;
pub(super) mod flags;
pub(super) mod instrument;
mod jobs;
mod marks;
