//! The device's copies of host functions' local variables, which Intel's dialect calls stack
//! buffers. Each host thread has a stack of such frames.

use std::collections::BTreeMap;

use crate::HostAddr;
use crate::plan::AssociationId;

/// The call of a host function that offloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    /// Identifies the thread's stack. A new thread may get the stack of one that has ended.
    pub stack: u64,
    /// Identifies the thread. No other thread ever has the same number.
    pub thread: u64,
    /// The call's place on its stack.
    pub position: HostAddr,
    /// Identifies the function, since several may run at one position in turn.
    pub routine: i32,
    /// Whether the locals may belong to a call on another thread, as in an OpenMP team.
    pub may_be_shared: bool,
}

/// The frames of all threads. The record of an association that has ended is removed when it is
/// next seen, so a failed plan has nothing to undo here.
#[derive(Debug, Default)]
pub(super) struct Frames(pub(super) BTreeMap<Key, (Caller, AssociationId)>);

/// The stack, the position and the association's index. The index is needed because a plan that
/// fails while it replaces a frame leaves two records at one position.
type Key = (u64, HostAddr, usize);
