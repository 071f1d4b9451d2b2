//! OpenMP's constructs.

use offsim_domain::openmp::{self, Kernel, MapItem, Motion};
use offsim_domain::{Address, DeviceAddr};
use offsim_ports::CoiPort;

use crate::lane::Lane;
use crate::{Device, Error, RawMemory};

impl<P: CoiPort> Device<P> {
    /// Runs a target region.
    ///
    /// # Safety
    /// Each item's memory is valid for its map type, and the kernel is sound to run on the items.
    #[inline]
    pub unsafe fn target(&self, kernel: Kernel, items: &[MapItem]) -> Result<(), Error> {
        // SAFETY: the plans name only those items and that kernel.
        self.in_lane(|Lane { runner, resolved }| unsafe {
            let memory = RawMemory::new();
            self.execute(runner, |planning| {
                openmp::launch(planning, &memory, items, resolved, kernel)
            })?;
            if runner.execution.plan.slots().is_empty() {
                return Ok(());
            }
            self.execute(runner, |planning| openmp::leave(planning, items, resolved)).inspect_err(
                |_| {
                    // A failed plan keeps its references, and nobody else would drop the region's.
                    let _ =
                        self.execute(runner, |planning| openmp::discard(planning, items, resolved));
                },
            )
        })
    }

    /// Enters a data environment. `answer` gets the position and the device address of each item
    /// that asks for one.
    ///
    /// # Safety
    /// Each item's memory is valid for its map type.
    pub unsafe fn enter_data(
        &self,
        items: &[MapItem],
        mut answer: impl FnMut(usize, DeviceAddr),
    ) -> Result<(), Error> {
        self.in_lane(|Lane { runner, resolved }| {
            // SAFETY: the plan names only those items.
            unsafe {
                let memory = RawMemory::new();
                self.execute(runner, |planning| openmp::enter(planning, &memory, items, resolved))?;
            }
            for &(item, word) in runner.execution.plan.answers() {
                answer(item, DeviceAddr::new(word.resolve(&runner.execution.addresses)));
            }
            Ok(())
        })
    }

    /// Leaves a data environment.
    ///
    /// # Safety
    /// Each item's memory is valid for its map type.
    pub unsafe fn exit_data(&self, items: &[MapItem]) -> Result<(), Error> {
        // SAFETY: the plan names only those items.
        self.in_lane(|Lane { runner, resolved }| unsafe {
            self.execute(runner, |planning| openmp::exit(planning, items, resolved))
        })
    }

    /// Makes one side's copy of mapped data equal to the other's.
    ///
    /// # Safety
    /// Each item's memory is valid for its direction.
    pub unsafe fn update(&self, motions: &[Motion]) -> Result<(), Error> {
        // SAFETY: the plan names only those items.
        self.in_lane(|Lane { runner, .. }| unsafe {
            self.execute(runner, |planning| openmp::update(planning, motions))
        })
    }
}
