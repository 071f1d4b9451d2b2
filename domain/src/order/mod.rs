//! Happens-before: the order that a program has asked for, whatever its timing.
//!
//! Each event that matters gets a *stamp*, which is a number that no other event has. On the host
//! such an event is an operation, and in a kernel it is a stretch of one thread's work. A [`Clock`]
//! is the set of the stamps that come before some moment. Stamps are given out in sequence, so a
//! wait for many events leaves one range of them, and a clock stays small.
//!
//! A [`Task`] carries a clock through OpenMP's constructs. The host and a kernel use the same rules.

mod clock;
mod dependences;
mod ranges;
mod task;

pub use self::clock::{Clock, Point};
pub use self::dependences::{Dependence, DependenceKind};
pub use self::ranges::Ranges;
pub use self::task::{Awaited, Task, TaskId, Team};
