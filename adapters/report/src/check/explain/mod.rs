//! Turning a logged finding, which has only addresses and offsets, into one in the user's terms.

mod code;
mod compiler_loads;
mod copying;
mod directives;
mod findings;
mod modules;
mod naming;
mod shared_variables;
mod symbols;
mod types;

pub(super) use self::directives::sites_in;
pub(super) use self::findings::explain_all;
