//! The backend keeps the contract of `CoiPort` on GCC's unedited emulator, and so does `Either`.

#![allow(clippy::unwrap_used)]

mod common;

use offsim_coi::Coi;
use offsim_ports::conformance::{Subject, functions};
use offsim_ports::{CoiPort, Either, SinkPort, SinkProgram, conformance_tests};
use offsim_sim_device::{Config, Simulator};

// SAFETY: only the conformance suite starts these sinks, and it sends valid inputs.
const FUNCTIONS: &[offsim_ports::RunFunction<'_>] = unsafe { functions() };

offsim_coi::sink_constructor!("conformance", |sink| sink.serve(FUNCTIONS));
offsim_sim_device::sink_constructor!("conformance", |sink| sink.serve(FUNCTIONS));

type Both = Either<Simulator, Coi>;

fn subject<P: CoiPort>(port: P) -> Subject<P> {
    Subject::new(port, SinkProgram::in_this_executable("conformance"), common::LIBRARY.clone())
}

mod alone {
    use super::*;

    conformance_tests!(subject(common::emulator()));
    offsim_ports::extended_conformance_tests!(subject(common::emulator()));
}

mod either_as_the_simulator {
    use super::*;

    conformance_tests!(subject(Both::Left(Simulator::new(
        Config::default().with_memory(64 << 20).unwrap()
    ))));
}

mod either_as_coi {
    use super::*;

    conformance_tests!(subject(Both::Right(common::emulator().with_memory(64 << 20))));
}

#[test]
#[should_panic = "a handle of another backend"]
fn either_refuses_a_handle_of_the_other_backend() {
    let _ = Both::Right(Coi::new()).engine_info(&Either::Left(0));
}
