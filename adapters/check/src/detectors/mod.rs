//! The rules that make findings, one module for each family of bugs.
//!
//! A new detector is a module here. If it has state, that is a field of `State`. `steps` and
//! `accesses` then call it for the events that it needs.

pub(crate) mod bounds;
pub(crate) mod coherence;
pub(crate) mod crashes;
pub(crate) mod lifetimes;
pub(crate) mod pointers;
pub(crate) mod races;
pub(crate) mod sections;
pub(crate) mod undeclared;
pub(crate) mod unwritten;
pub(crate) mod waits;
