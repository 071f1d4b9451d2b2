//! What profiling means: where the time and the bytes went, and which of them were wasted.
//!
//! A [`Ledger`] is told of each [`Event`], and keeps an [`Account`]. An account's size depends on the
//! number of directives in the program, and not on how long the program runs. Its sums stay exact,
//! its [`Timeline`] grows coarser, and the search for [`Waste`] forgets old copies.

mod account;
mod event;
mod ledger;
mod link;
mod timeline;
mod waste;

pub use self::account::{Account, Row, Tally};
pub use self::event::{Event, EventKind};
pub use self::ledger::Ledger;
pub use self::link::{BadLink, Link};
pub use self::timeline::{Activity, Bar, Level, Owner, Timeline, Track};
pub use self::waste::{SMALLEST_WASTE, Waste, WasteKind};

/// The environment variable that tells each process where to send its [`Account`].
pub const LOG_VARIABLE: &str = "OFFSIM_PROFILE_LOG";
