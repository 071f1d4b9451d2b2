//! Counting the user's bytes.

use offsim_domain::ByteLen;
use offsim_domain::plan::Plan;

/// The user's bytes that an offload moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// To the device.
    pub sent: ByteLen,
    /// To the host.
    pub received: ByteLen,
}

impl Traffic {
    pub(crate) const NONE: Self = Self { sent: ByteLen::ZERO, received: ByteLen::ZERO };

    #[inline]
    pub(crate) fn of(plan: &Plan) -> Self {
        let (sent, received) = plan.traffic();
        Self { sent, received }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        let sum = |ours: ByteLen, theirs: ByteLen| ByteLen::new(ours.get() + theirs.get());
        Self { sent: sum(self.sent, other.sent), received: sum(self.received, other.received) }
    }
}
