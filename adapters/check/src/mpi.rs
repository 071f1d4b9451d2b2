//! Handing MPI's uses of a device's memory to the detectors. They count much as a kernel's do.

use std::ops::Range;
use std::sync::Arc;

use offsim_domain::check::shadow::{Mode, Usage};
use offsim_domain::check::{Deed, Kind, Touch};
use offsim_domain::{Address, ByteLen, DeviceAddr, Span};
use offsim_linux::stack::Stack;

use crate::checker::Checker;
use crate::detectors::{bounds, lifetimes, pointers};
use crate::draft::Draft;
use crate::model::{Buffer, Place};
use crate::state::State;

impl Checker {
    /// Takes in that a GPU-aware MPI uses the `bytes` of `device`, in the call that returns to `caller`.
    pub fn mpi_access(&self, device: u32, bytes: &Range<u64>, mode: Mode, caller: u64) {
        let start = DeviceAddr::new(bytes.start);
        let Ok(span) = Span::new(start, ByteLen::new(bytes.end - bytes.start)) else { return };
        let nearest = self.with_state(|it| it.device(device).buffers.nearest(start).cloned());
        let Some(buffer) = nearest.flatten() else { return };
        let stack = Stack::of_call(caller);
        let is_unordered = self.order_mpi_use(&buffer, bytes, mode, stack);
        self.detect(|state| {
            let misplaced = lifetimes::use_after_unmap(&buffer, start)
                .or_else(|| (!buffer.span.contains(span)).then(|| bounds::overrun(&buffer, span)));
            let draft = match misplaced {
                Some(draft) => draft,
                None if mode.is_write() => return state.mpi_write(&buffer, bytes, stack),
                None => state.mpi_read(&buffer, span).filter(|_| !is_unordered)?,
            };
            Some(by_mpi(draft, mode, stack))
        });
    }

    /// Reports that an MPI which is not GPU-aware is given the `bytes` of `device`.
    pub fn refuse_mpi_access(&self, device: u32, bytes: &Range<u64>, mode: Mode, caller: u64) {
        let stack = Stack::of_call(caller);
        self.detect(|state| {
            let named =
                pointers::of_host(&state.device(device).buffers, DeviceAddr::new(bytes.start));
            Some(by_mpi(
                named.unwrap_or_else(|| Draft::new(Kind::DeviceAccess, device)),
                mode,
                stack,
            ))
        });
    }
}

fn by_mpi(mut draft: Draft, mode: Mode, stack: Stack) -> Draft {
    draft.finding.touch = Some(Touch { is_write: mode.is_write(), is_on_host: true });
    draft.finding.is_by_mpi = true;
    Draft { frames: Some(stack), ..draft }
}

impl State {
    fn mpi_read(&mut self, buffer: &Arc<Buffer>, bytes: Span<DeviceAddr>) -> Option<Draft> {
        let (coherence, start) = (self.coherence.as_mut()?, buffer.on_host(bytes.start())?.get());
        coherence.around_kernel(buffer.device, std::slice::from_ref(buffer));
        coherence.device_read(buffer, &(start..start + bytes.len().get()), Usage::Copy)
    }

    /// A store is never a finding. Its evidence is the poison that it takes away.
    fn mpi_write(
        &mut self,
        buffer: &Arc<Buffer>,
        bytes: &Range<u64>,
        stack: Stack,
    ) -> Option<Draft> {
        buffer.note(Deed::WrittenByMpi, Place::Code(*stack.addresses().first()?));
        self.coherence.as_mut()?.around_kernel(buffer.device, std::slice::from_ref(buffer));
        buffer.view.as_ref()?.shadow().unpoison(bytes);
        buffer.history().routine_write = Some((bytes.clone(), Box::new(stack)));
        None
    }
}
