//! The type that stands for every backend of this build.

#[cfg(feature = "coi")]
use offsim_coi::Coi;
#[cfg(feature = "sim")]
use offsim_sim_device::Simulator;

#[cfg(all(feature = "sim", feature = "coi"))]
type BuiltIn = offsim_ports::Either<Simulator, Coi>;
#[cfg(all(feature = "sim", not(feature = "coi")))]
type BuiltIn = Simulator;
#[cfg(all(feature = "coi", not(feature = "sim")))]
type BuiltIn = Coi;

/// The host's side of whichever backend was opened.
#[cfg(all(any(feature = "sim", feature = "coi"), not(feature = "external")))]
pub type Port = BuiltIn;
/// The host's side of whichever backend was opened.
#[cfg(all(any(feature = "sim", feature = "coi"), feature = "external"))]
pub type Port = offsim_ports::Either<BuiltIn, offsim_ports::DynPort>;
/// The host's side of whichever backend was opened.
#[cfg(not(any(feature = "sim", feature = "coi")))]
pub type Port = offsim_ports::DynPort;

#[cfg(feature = "sim")]
pub(crate) fn of_simulator(port: Simulator) -> Port {
    #[cfg(feature = "coi")]
    let port = BuiltIn::Left(port);
    of_built_in(port)
}

#[cfg(feature = "coi")]
pub(crate) fn of_coi(port: Coi) -> Port {
    #[cfg(feature = "sim")]
    let port = BuiltIn::Right(port);
    of_built_in(port)
}

#[cfg(any(feature = "sim", feature = "coi"))]
fn of_built_in(port: BuiltIn) -> Port {
    #[cfg(feature = "external")]
    let port = Port::Left(port);
    port
}

#[cfg(feature = "external")]
pub(crate) fn of_external(port: impl offsim_ports::CoiPort) -> Port {
    let port = offsim_ports::DynPort::new(port);
    #[cfg(any(feature = "sim", feature = "coi"))]
    let port = Port::Right(port);
    port
}
