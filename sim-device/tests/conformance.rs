//! The simulator keeps the contract of `CoiPort`.

#![allow(clippy::unwrap_used)]

use std::process::Command;
use std::sync::LazyLock;

use offsim_ports::conformance::{LIBRARY_SOURCE, Subject, functions};
use offsim_ports::{SinkPort, SinkProgram, conformance_tests};
use offsim_sim_device::{Config, Simulator, sink_constructor};

sink_constructor!("conformance", |sink| {
    // SAFETY: only the conformance suite starts this sink, and it sends valid inputs.
    sink.serve(unsafe { functions() })
});

static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("library.c"), LIBRARY_SOURCE).unwrap();
    let flags = ["-shared", "-fPIC", "library.c", "-o", "library.so"];
    assert!(Command::new("cc").args(flags).current_dir(&folder).status().unwrap().success());
    std::fs::read(folder.path().join("library.so")).unwrap()
});

fn subject() -> Subject<Simulator> {
    Subject::new(
        Simulator::new(Config::default().with_memory(64 << 20).unwrap()),
        SinkProgram::in_this_executable("conformance"),
        LIBRARY.clone(),
    )
}

conformance_tests!(subject());
offsim_ports::extended_conformance_tests!(subject());
