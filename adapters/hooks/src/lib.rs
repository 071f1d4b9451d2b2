//! What code from `offsim cc --check` calls, on the host and on a device.
//!
//! This crate is internal to offsim, and any release may change it.
//!
//! That code has AddressSanitizer's inline checks, and this library stands in for its runtime. Its
//! interface is its C symbols. The design choices:
//!
//! - **It decides nothing.** The checker sets the [marks](offsim_domain::check::shadow), and is
//!   asked about each use of them but the commonest: a store, which only clears them.
//! - **A correct access seldom comes here**, since only bytes that are in doubt are marked.
//! - **Ordinary memory bugs are not reported.** AddressSanitizer's own poison only tells where
//!   objects end.

mod access;
mod heap;
mod next;
mod shadow;
mod stack;
mod start;
mod unused;
mod writers;
