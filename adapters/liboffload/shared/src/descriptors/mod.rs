//! The variable descriptors of Intel's offload ABI, as GCC 12's liboffloadmic lays them out.
//!
//! Every front end that takes raw descriptors reads them here: the host's into the domain's
//! clauses, with [`Descriptors`], and the sink's into its list of variables, with [`enter`].

mod arrays;
mod host;
mod layout;
mod sink;

pub use host::Descriptors;
pub use layout::{
    ArrayDesc, ArrayDim, DopeDim, DopeVector, ExtendedType, Flags, Interval, NonContiguous,
    PointerArray, VarDesc,
};
pub use offsim_domain::intel::Kind;
pub use sink::enter;
