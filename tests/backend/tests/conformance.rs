//! The backend keeps every rule of the contract.

mod subject;

use subject::{port, subject};

offsim_ports::conformance_tests!(subject(port()));
offsim_ports::extended_conformance_tests!(subject(port()));
