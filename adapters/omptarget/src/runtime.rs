//! The OpenMP runtime's types, for this build's backends and for libomp.

use offsim_backend::Port;
use offsim_runtime_host::openmp;

use crate::libomp::Settings;

pub(crate) type Runtime = openmp::Runtime<Port, Settings>;
pub(crate) type Caller = openmp::Caller<'static, Port, Settings>;
pub(crate) type Device = offsim_runtime_host::Device<Port>;
pub(crate) type RunningRegion = openmp::RunningRegion<'static, Port>;
