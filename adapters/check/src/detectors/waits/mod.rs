//! `missing-wait`: two uses of the same bytes, of which one writes, that the program has not ordered.
//!
//! The detector keeps a history of the uses that some later operation may not be ordered after. Each new
//! use is compared with that history, so a conflict is found whichever of the two comes first in time.
//! A program that has only one thread, and waits for all its work, has no history.

mod history;
mod operations;
mod uses;

pub(crate) use self::history::{History, has_history};
pub(crate) use self::operations::{Copy, Running, changed_runs};
pub(crate) use self::uses::{Author, Use};
