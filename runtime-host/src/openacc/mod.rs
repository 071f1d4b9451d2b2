//! What OpenACC adds to [OpenMP's constructs](crate::openmp): queues, and routines of its own.
//!
//! OpenACC's directives are [`Construct`](crate::openmp::Construct)s whose items have a few
//! modifiers more. One with no `async` clause runs just as OpenMP's does. Any other goes to one of
//! the [`Queues`].

mod memory;
mod queues;

pub use self::queues::{Queue, Queues};
