//! Running a program to its end, in a process that is still there afterwards to report on it.
//!
//! ```text
//! front ──fork──▶ supervisor ──spawn──▶ program
//! ```
//!
//! The *front* is the process that the user has started. It only passes signals on, and then ends
//! as the supervisor does. The program stays in the front's process group, where the terminal and
//! any launcher expect it. The *supervisor* moves to a group of its own. So it survives a `SIGKILL`
//! to the front or to that whole group, which is how MPI's launchers end a job. It then ends the
//! program, and goes on to write its report.

mod descendants;
mod signals;
mod supervisor;

pub use self::signals::exit_as;
pub use self::supervisor::{Ending, Supervisor};
