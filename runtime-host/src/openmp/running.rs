//! A target region that its thread waits for only if the kernel is short.

use std::fmt;
use std::time::Duration;

use offsim_domain::openmp::{self, MapItem};
use offsim_ports::{CoiError, CoiPort};

use super::Launch;
use crate::device::{Device, Workspace};
use crate::executor::Process;
use crate::{Error, RawMemory};

/// A target region whose kernel has started. Any thread may finish it.
#[must_use = "the region's data comes back only when it is finished"]
pub struct RunningRegion<'a, P: CoiPort> {
    device: &'a Device<P>,
    workspace: Box<Workspace<P>>,
    call: P::Event,
    items: Vec<MapItem>,
}

impl<P: CoiPort> Device<P> {
    /// Runs a target region as [`target`](Self::target) does, while nobody observes. If the kernel takes more
    /// than `patience`, the region is returned unfinished, unless the device has no pipeline to spare.
    ///
    /// # Safety
    /// The kernel is sound to run on the items. A region that is returned gets [finished](RunningRegion::finish),
    /// and until then each item's memory is valid for its map type.
    #[inline]
    pub unsafe fn start_target(
        &self,
        launch: Launch,
        items: &[MapItem],
        patience: Duration,
    ) -> Result<Option<RunningRegion<'_, P>>, Error> {
        let kernel = launch.kernel_on(self)?;
        self.with_workspace(|workspace| {
            let Workspace { execution, pipeline, resolved } = workspace;
            // SAFETY: the planner reads only the items' pointers. Its plan names only the items' memory, in the ways
            // that their map types say, and the kernel. It is finished below, or by the caller.
            let call = unsafe {
                let memory = RawMemory::new();
                self.executor.start(&self.notifier(None), execution, pipeline, |planning| {
                    openmp::launch(planning, &memory, items, resolved, kernel)
                })
            }?;
            let Process { port, handle, .. } = self.process();
            let mut outcome = Ok(());
            if let Some(call) = call {
                let early = port.wait_briefly(handle, &call, patience);
                if early.is_none()
                    && let Some(workspace) = self.workspaces.keep(workspace)
                {
                    let items = items.to_vec();
                    return Ok(Some(RunningRegion { device: self, workspace, call, items }));
                }
                outcome = early.unwrap_or_else(|| port.wait(handle, &call));
            }
            // SAFETY: the wait is over, and the items are the region's.
            unsafe { self.finish_target(workspace, items, outcome) }.map(|()| None)
        })
    }

    /// # Safety
    /// `outcome` is that of the wait for the kernel that was started in `workspace`, on these valid items.
    #[inline]
    unsafe fn finish_target(
        &self,
        workspace: &mut Workspace<P>,
        items: &[MapItem],
        outcome: Result<(), CoiError>,
    ) -> Result<(), Error> {
        let notifier = self.notifier(None);
        // SAFETY: the wait is over, and both plans name only the items' memory.
        unsafe {
            self.executor.finish(&notifier, &mut workspace.execution, outcome)?;
            self.leave_target(&notifier, workspace, items)
        }
    }
}

impl<P: CoiPort> RunningRegion<'_, P> {
    /// Waits for the kernel, and brings the region's data back.
    pub fn finish(self) -> Result<(), Error> {
        let Self { device, mut workspace, call, items } = self;
        let outcome = device.process().wait(Some(&call));
        // SAFETY: the wait is over, and the caller of `start_target` keeps the items valid until now.
        let outcome = unsafe { device.finish_target(&mut workspace, &items, outcome) };
        device.workspaces.put_back(workspace);
        outcome
    }
}

impl<P: CoiPort> fmt::Debug for RunningRegion<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningRegion").field("device", self.device).finish_non_exhaustive()
    }
}
