//! Intel's dialect: the variables of one `#pragma offload`.
//!
//! Unlike OpenMP, it copies whatever the reference counts are, and the user says when memory is
//! allocated and freed. One plan covers the whole offload.
//!
//! A front end reads each [`Kind`] once, into a [`Clause`]. From there on, all that matters is
//! which bytes move which way, and where they are kept. The host does all the looking up and
//! counting, so the sink is only told what to store in which of its variables.

mod allocation;
mod data;
mod dope_vector;
mod forwarding;
mod kind;
mod names;
mod parameter;
mod pattern;
mod planner;
mod pointer_array;
mod settings;
mod statics;
mod var_desc;

pub use self::dope_vector::{DopeDim, DopeVector};
pub use self::forwarding::Forwarding;
pub use self::kind::{Kind, Kinds};
pub use self::names::Names;
pub use self::parameter::{Parameter, Storage, call};
pub use self::pattern::{CeanDim, Pattern};
pub use self::planner::{Body, Offload, Rules, SinkAllocations, VarDescs, offload};
pub use self::pointer_array::{Each, List, Pointee, PointerArray, Range};
pub use self::settings::{BadSetting, Environment, Init, Settings, Verbosity};
pub use self::statics::{Found, Static, describe, pair};
pub use self::var_desc::{
    Clause, Extent, Home, Interval, Modifiers, Operand, Release, Sides, VarDesc,
};
pub use crate::plan::Direction;
pub use crate::table::Caller;
