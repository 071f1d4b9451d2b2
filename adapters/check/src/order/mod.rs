//! The order among the host's threads, tasks and queues, as the program has asked for it.
//!
//! Under the check, a `nowait` construct or an `async` one runs as soon as it is issued, so the
//! program computes what it was meant to and no other detector sees the effects of a missing wait.
//! The clocks here still treat that work as pending until something waits for it.
//!
//! Threads can also be ordered by means that leave no trace here, such as the atomics of code that is
//! not instrumented. A thread of which that may be so is *lenient*: for it, work is over once any
//! thread has waited for it.

pub(crate) mod meetings;
pub(crate) mod strands;
pub(crate) mod threads;
