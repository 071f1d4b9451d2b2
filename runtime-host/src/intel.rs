//! The operations of Intel's dialect.

use offsim_domain::ByteLen;
use offsim_domain::intel::{self, VarDesc};
use offsim_domain::plan::Plan;
use offsim_ports::CoiPort;

use crate::lane::Lane;
use crate::{Device, Error, Site};

/// The user's bytes that an offload moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// To the device.
    pub sent: ByteLen,
    /// To the host.
    pub received: ByteLen,
}

impl Traffic {
    #[inline]
    pub(crate) fn of(plan: &Plan) -> Self {
        let (sent, received) = plan.traffic();
        Self { sent, received }
    }
}

impl<P: CoiPort> Device<P> {
    /// Runs the sink's `entry` on `vars`, or with no entry only moves them.
    ///
    /// # Safety
    /// Each variable is valid for its direction, and the entry is sound to run on them.
    #[inline]
    pub unsafe fn offload(
        &self,
        site: Option<Site>,
        entry: Option<u64>,
        vars: &[VarDesc<'_>],
    ) -> Result<Traffic, Error> {
        self.in_lane(|Lane { runner, .. }| {
            runner.execution.site = site;
            // SAFETY: the plan names only those variables and that entry.
            unsafe { self.execute(runner, |planning| intel::offload(planning, entry, vars)) }?;
            Ok(Traffic::of(&runner.execution.plan))
        })
    }
}
