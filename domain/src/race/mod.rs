//! Finding the accesses of one kernel that race, given the order among them.
//!
//! The kernel's threads run one at a time, and each runs as far as it can. In that order it is enough to
//! remember one write and one read of each byte: the last write, and the first read since then that no
//! later one follows. If the order comes only from forks, joins and barriers, no racing byte is missed.

mod cells;
mod moment;
mod sites;
mod table;

pub use self::cells::{Cells, Clash, Full, Touch};
pub use self::moment::Moment;
pub use self::sites::{Precedence, SiteId};
