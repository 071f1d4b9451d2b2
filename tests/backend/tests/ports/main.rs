//! The socket backend's port, beyond what the guide shows.

#![allow(clippy::unwrap_used, reason = "a failure here fails a test")]

mod faulty;
mod helper;
#[path = "../subject/mod.rs"]
mod subject;

/// This is how the front ends see it.
mod with_its_type_hidden {
    use crate::subject::{port, subject};

    offsim_ports::conformance_tests!(subject(offsim_ports::DynPort::new(port())));
}
