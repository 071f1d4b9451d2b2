//! Buffers, the order among streams, futures and compound arguments, on the backend that
//! `OFFSIM_BACKEND` names. A test that needs faults or checks asks for the simulator.

#![allow(clippy::unwrap_used)]

mod arguments;
mod backends;
mod buffers;
mod futures;
mod harness;
mod model;
mod order;
