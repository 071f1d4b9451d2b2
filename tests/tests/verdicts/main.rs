//! A run passes only if it was seen whole, and its report reaches the tools that read it.

#![allow(clippy::unwrap_used)]

mod incomplete;
mod logs;
mod services;
mod signals;
mod suppressions;
mod workspace;
