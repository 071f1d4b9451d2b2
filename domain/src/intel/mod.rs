//! Intel's dialect: the variables of one `#pragma offload`.
//!
//! Unlike in OpenMP, a clause copies regardless of reference counts, and the user says when memory
//! is allocated and freed. One plan covers the whole offload.
//!
//! A front end reads each [`Kind`] once, into a [`Clause`]. From there on, all that matters is
//! which bytes move which way, and where they are kept. The host does all the looking up and
//! counting, so the sink is only told what to store in which of its variables.

mod allocation;
mod clauses;
mod data;
mod dope_vector;
mod environment;
mod expansion;
mod forwarding;
mod modifiers;
mod motion;
mod operand;
mod parameter;
mod pattern;
mod planner;
mod pointer_array;
mod settings;
mod statics;
mod var_desc;

pub use self::clauses::offload;
pub use self::dope_vector::{DopeDim, DopeVector};
pub use self::environment::{BadSetting, Environment};
pub use self::forwarding::Forwarding;
pub use self::modifiers::{Home, Interval, Modifiers, Release};
pub use self::operand::{Extent, Operand, Sides};
pub use self::parameter::{Parameter, Storage, allocate_target, call};
pub use self::pattern::{CeanDim, Pattern};
pub use self::planner::{Body, Offload, Rules, SinkAllocations};
pub use self::pointer_array::{Each, List, Pointee, PointerArray, Range};
pub use self::settings::{Init, Settings, Verbosity};
pub use self::statics::{Found, Static, describe, pair};
pub use self::var_desc::{Clause, VarDesc, VarDescs};
pub use crate::names::Names;
pub use crate::plan::{Direction, Kind, Kinds};
pub use crate::table::Caller;
