//! The memory that the host and the device share.
//!
//! The file starts with a [`Header`], and the device's memory (the *arena*) follows. Every field
//! of the header is an atomic or an `UnsafeCell`, and is valid with any bits, so neither side's
//! writes can make the other's references unsound. A fresh file, all zeros, is the initial state.

pub(crate) mod addresses;
mod channel;
mod control;
mod doorbell;
mod header;
mod report;
mod spin_budget;
mod sync;

pub(crate) use self::channel::{Channel, Corrupted, DEPTH, Dependency, MAX_DEPENDENCIES, Ticket};
pub(crate) use self::control::{
    Answer, GuardChange, MAX_PAYLOAD, Operation, PROTECT_ON_PIPELINE, Request,
};
pub(crate) use self::header::{
    ARENA_OFFSET, CHANNELS, CONTROL_CHANNEL, CrashRecord, FIRST_PIPELINE, Header, HeaderView,
    INSPECTION_CHANNEL, MAX_PIPELINES, SINK_VARIABLE,
};
pub(crate) use self::report::{Incident, IncidentKind, ReportSlot};
pub(crate) use self::spin_budget::SpinBudget;
