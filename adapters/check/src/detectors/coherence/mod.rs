//! `stale-device`, `stale-host` and `uninitialized`: which copy of each mapped byte is current.
//!
//! A mapping is watched in *pieces* of up to 16 KiB, whose two copies are compared as a whole.
//! Nothing tells the checker of a kernel's stores. So after a kernel a piece is *closed*: all its
//! bytes are poisoned on the host. The host's first access then has the copies compared, and *opens*
//! the piece, which leaves poison only on what is stale. A launch compares and closes only the pieces
//! that were opened, so the cost follows what the host touches, and not what is mapped.

mod detector;
mod piece;
mod pieces;
mod routine_copies;
mod updates;

pub(crate) use self::detector::{Detector, Found, Transfer};
pub(crate) use self::pieces::may_have;
pub(crate) use self::updates::{StaleRead, StaleReads};
