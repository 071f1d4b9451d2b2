//! Intel's dialect: the variables of one `#pragma offload`.
//!
//! Unlike OpenMP, it copies whatever the reference counts are, and the user says when memory is
//! allocated and freed. One plan covers the whole offload.

mod cean;
mod dope_vector;
mod forwarding;
mod planner;
mod settings;
mod var_desc;

pub use self::cean::{CeanDim, cean_section};
pub use self::dope_vector::{DopeDim, DopeVector};
pub use self::forwarding::Forwarding;
pub use self::planner::offload;
pub use self::settings::{BadSetting, Environment, Init, Settings, Verbosity};
pub use self::var_desc::{Storage, VarDesc};
pub use crate::plan::Direction;
