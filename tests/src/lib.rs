//! What the tests and the benchmarks share: they build and run C programs with the `offsim`
//! command, as a user would.
//!
//! `tests/run` and its scripts steer the tests with these environment variables:
//!
//! | Variable | Effect |
//! |---|---|
//! | `OFFSIM` | names the command under test, in place of a build of this checkout |
//! | `PROPTEST_CASES` | makes each sweep run in full; see [`is_full`] |
//! | `TEST_CLANG` | is the prefix of the clang that builds the programs, in place of clang 19 |
//! | `TEST_EXCEPT` | lists the programs that [`fixtures`] leaves out, as they do not suit that clang |

#![allow(clippy::missing_panics_doc, clippy::unwrap_used, reason = "a failure here fails a test")]

mod browser;
mod command;
mod files;
mod process;
mod program;
mod socket;

pub use browser::document;
pub use command::{llvm_libdir, offsim, plain};
pub use files::{fixture, fixtures, header, is_full, marked_line, sample, test_each};
pub use process::{Outcome, eventually, finish, members_of, run, start};
pub use program::Program;
pub use socket::socket_libdir;
