//! The checker, driven through the `Observer` port. The runtime, the device and the hooks are fakes.

#![allow(clippy::unwrap_used)]

mod bounds;
mod coherence;
mod concurrency;
mod crashes;
mod fake_device;
mod lifetimes;
mod pointers;
mod program;
mod sections;
