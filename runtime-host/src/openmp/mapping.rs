//! OpenMP's four constructs on one device, each as one or two plans.
//!
//! Each method takes the [`Operation`] that describes the construct, if an observer is watching.

use std::sync::Arc;

use offsim_domain::DeviceAddr;
use offsim_domain::openmp::{self, Kernel, MapItem, Motion, Resolved};
use offsim_domain::operation::Operation;
use offsim_ports::CoiPort;

use crate::device::{Device, Workspace};
use crate::observers::Notifier;
use crate::{Error, RawMemory};

impl<P: CoiPort> Device<P> {
    /// Runs a target region. It takes two plans, because what comes back depends on the reference
    /// counts after the kernel.
    ///
    /// # Safety
    /// Each item's memory is valid for its map type, and the kernel is sound to run on the items.
    #[inline]
    pub unsafe fn target(
        &self,
        operation: Option<&Arc<Operation>>,
        kernel: Kernel,
        items: &[MapItem],
    ) -> Result<(), Error> {
        self.construct(operation, |notifier, workspace| {
            let Workspace { execution, pipeline, resolved } = workspace;
            // SAFETY: the planner reads only the items' pointers. The plans name only the items'
            // memory, in the ways that their map types say, and the kernel.
            unsafe {
                let memory = RawMemory::new();
                self.executor.execute(notifier, execution, pipeline, |planning| {
                    openmp::launch(planning, &memory, items, resolved, kernel)
                })?;
                self.leave_target(notifier, workspace, items)
            }
        })
    }

    /// Carries out the second plan of the target region whose first is in `workspace`.
    ///
    /// # Safety
    /// The items are the region's, and each one's memory is valid for its map type.
    #[inline]
    pub(super) unsafe fn leave_target(
        &self,
        notifier: &Notifier<'_>,
        Workspace { execution, pipeline, resolved }: &mut Workspace<P>,
        items: &[MapItem],
    ) -> Result<(), Error> {
        if execution.plan.slots().is_empty() {
            return Ok(());
        }
        // SAFETY: the plans have no kernel, and write only to the items that say `from`.
        unsafe {
            let left = self.executor.execute(notifier, execution, pipeline, |planning| {
                openmp::leave(planning, items, resolved)
            });
            // A failed plan keeps its references, and nobody else would drop the region's.
            left.inspect_err(|_| {
                let _ = self.executor.execute(notifier, execution, pipeline, |planning| {
                    openmp::discard(planning, items, resolved)
                });
            })
        }
    }

    /// Enters a data environment. `answer` is given the position and the device address of each
    /// item that asks for its address, as those of `use_device_ptr` do.
    ///
    /// # Safety
    /// Each item's memory is valid for its map type.
    pub unsafe fn enter_data(
        &self,
        operation: Option<&Arc<Operation>>,
        items: &[MapItem],
        answer: impl FnMut(usize, DeviceAddr),
    ) -> Result<(), Error> {
        // SAFETY: the items are passed on unchanged.
        unsafe { self.enter_with(operation, items, None, answer) }
    }

    /// Starts a data region as [`enter_data`](Self::enter_data) does. The result says which
    /// references it has taken, for [`end_region`](Self::end_region).
    ///
    /// # Safety
    /// Each item's memory is valid for its map type.
    pub unsafe fn start_region(
        &self,
        operation: Option<&Arc<Operation>>,
        items: &[MapItem],
        answer: impl FnMut(usize, DeviceAddr),
    ) -> Result<Resolved, Error> {
        let mut resolved = Resolved::default();
        // SAFETY: the items are passed on unchanged.
        unsafe { self.enter_with(operation, items, Some(&mut resolved), answer) }?;
        Ok(resolved)
    }

    /// Ends a data region, and drops exactly the references that its start has taken.
    ///
    /// # Safety
    /// Each item's memory is valid for its map type.
    pub unsafe fn end_region(
        &self,
        operation: Option<&Arc<Operation>>,
        items: &[MapItem],
        mut resolved: Resolved,
    ) -> Result<(), Error> {
        self.construct(operation, |notifier, Workspace { execution, pipeline, .. }| {
            // SAFETY: the plan has no kernel, and writes only to the items that say `from`.
            unsafe {
                self.executor.execute(notifier, execution, pipeline, |planning| {
                    openmp::leave(planning, items, &mut resolved)
                })
            }
        })
    }

    /// # Safety
    /// Each item's memory is valid for its map type.
    #[inline]
    unsafe fn enter_with(
        &self,
        operation: Option<&Arc<Operation>>,
        items: &[MapItem],
        kept: Option<&mut Resolved>,
        mut answer: impl FnMut(usize, DeviceAddr),
    ) -> Result<(), Error> {
        self.construct(operation, |notifier, Workspace { execution, pipeline, resolved }| {
            let resolved = kept.unwrap_or(resolved);
            // SAFETY: the planner reads only the items' pointers. The plan has no kernel, and
            // copies only the items' memory, in the ways that their map types say.
            unsafe {
                let memory = RawMemory::new();
                self.executor.execute(notifier, execution, pipeline, |planning| {
                    openmp::enter(planning, &memory, items, resolved)
                })?;
            }
            execution.answers().for_each(|(item, address)| answer(item, address));
            Ok(())
        })
    }

    /// Leaves a data environment.
    ///
    /// # Safety
    /// Each item's memory is valid for its map type.
    pub unsafe fn exit_data(
        &self,
        operation: Option<&Arc<Operation>>,
        items: &[MapItem],
    ) -> Result<(), Error> {
        self.construct(operation, |notifier, Workspace { execution, pipeline, resolved }| {
            // SAFETY: the plan has no kernel, and writes only to the items that say `from`.
            unsafe {
                self.executor.execute(notifier, execution, pipeline, |planning| {
                    openmp::exit(planning, items, resolved)
                })
            }
        })
    }

    /// Makes one side's copy of mapped data equal to the other side's.
    ///
    /// # Safety
    /// Each motion's memory is valid for its direction.
    pub unsafe fn update(
        &self,
        operation: Option<&Arc<Operation>>,
        motions: &[Motion],
    ) -> Result<(), Error> {
        self.construct(operation, |notifier, Workspace { execution, pipeline, .. }| {
            // SAFETY: the plan has no kernel, and copies only the motions, each in its direction.
            unsafe {
                self.executor.execute(notifier, execution, pipeline, |planning| {
                    openmp::update(planning, motions)
                })
            }
        })
    }

    #[inline]
    fn construct(
        &self,
        operation: Option<&Arc<Operation>>,
        body: impl FnOnce(&Notifier<'_>, &mut Workspace<P>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let notifier = self.notifier(operation);
        notifier.around_operation(|| self.with_workspace(|workspace| body(&notifier, workspace)))
    }
}
