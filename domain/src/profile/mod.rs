//! What profiling means: where the time and the bytes went, and which of them were wasted.
//!
//! A [`Ledger`] is told each [`Event`], and keeps an [`Account`]. Its size depends on the
//! program's text, and not on how long that runs: sums are exact, the [`Timeline`] grows coarser,
//! and the search for [`Waste`] forgets.

mod account;
mod ledger;
mod link;
mod timeline;
mod waste;

pub use self::account::{Account, Row, Tally};
pub use self::ledger::{Event, EventKind, Ledger};
pub use self::link::{BadLink, Link};
pub use self::timeline::{Activity, Bar, Level, Owner, Timeline, Track};
pub use self::waste::{SMALLEST_WASTE, Waste, WasteKind};

/// The environment variable with the folder in which each engine leaves its [`Account`].
pub const LOG_VARIABLE: &str = "OFFSIM_PROFILE_LOG";
