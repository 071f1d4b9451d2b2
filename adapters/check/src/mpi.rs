//! Handing MPI's uses of a device's memory to the detectors. They count much as a kernel's do.

use std::sync::Arc;

use offsim_domain::check::shadow::{Intent, Usage};
use offsim_domain::check::{Deed, Kind, Touch};
use offsim_domain::order::Ranges;
use offsim_domain::{Address, ByteLen, DeviceAddr, Span};
use offsim_linux::stack::Stack;
use offsim_ports::hooks::Message;

use crate::checker::Checker;
use crate::detectors::{bounds, lifetimes, pointers, unwritten};
use crate::draft::Draft;
use crate::model::{Buffer, Place};
use crate::state::State;

impl Checker {
    /// Takes in that a GPU-aware MPI uses memory of `device`.
    pub fn mpi_access(&self, device: u32, &Message { bytes, intent, caller }: &Message<'_>) {
        let (Some(span), stack) = (span_of(&bytes.hull()), Stack::of_call(caller)) else { return };
        let nearest =
            self.with_state(|it| it.device(device).buffers.nearest(span.start()).cloned());
        let Some(buffer) = nearest.flatten() else { return };
        let is_unordered = self.order_mpi_use(&buffer, bytes, intent.mode(), &stack);
        self.detect(|state| {
            if let Some(coherence) = &mut state.coherence {
                coherence.around_kernel(device, std::slice::from_ref(&buffer));
            }
            let draft = match (lifetimes::use_after_unmap(&buffer, span.start()), intent) {
                (Some(draft), _) => draft,
                // A receive may offer more room than there is, for as long as no message needs it.
                (None, Intent::Reserve) => return None,
                (None, _) if !buffer.span.contains(span) => bounds::overrun(&buffer, span),
                (None, Intent::Read) => state.mpi_read(&buffer, bytes).filter(|_| !is_unordered)?,
                (None, Intent::Write) => {
                    state.mpi_write(&buffer, bytes, &stack);
                    return None;
                }
            };
            Some(by_mpi(draft, intent, &stack))
        });
    }

    /// Reports that an MPI which is not GPU-aware is given memory of `device`.
    pub fn refuse_mpi_access(&self, device: u32, &Message { bytes, intent, caller }: &Message<'_>) {
        let (start, stack) = (DeviceAddr::new(bytes.hull().start), Stack::of_call(caller));
        self.detect(|state| {
            let named = pointers::of_host(&state.device(device).buffers, start);
            Some(by_mpi(
                named.unwrap_or_else(|| Draft::new(Kind::DeviceAccess, device)),
                intent,
                &stack,
            ))
        });
    }
}

fn span_of(bytes: &std::ops::Range<u64>) -> Option<Span<DeviceAddr>> {
    Span::new(DeviceAddr::new(bytes.start), ByteLen::new(bytes.end - bytes.start)).ok()
}

fn by_mpi(mut draft: Draft, intent: Intent, stack: &Stack) -> Draft {
    draft.finding.touch = Some(Touch { is_write: intent != Intent::Read, is_on_host: true });
    draft.finding.is_by_mpi = true;
    Draft { frames: Some(*stack), ..draft }
}

impl State {
    /// A message is a finding if any of it is stale, or if nothing has written any of it.
    fn mpi_read(&mut self, buffer: &Arc<Buffer>, bytes: &Ranges) -> Option<Draft> {
        let (coherence, runs) = (self.coherence.as_mut()?, bytes.runs().iter().filter_map(span_of));
        let stale = runs.clone().find_map(|run| {
            let start = buffer.on_host(run.start())?.get();
            coherence.device_read(buffer, &(start..start + run.len().get()), Usage::Copy)
        });
        stale.or_else(|| {
            let mut drafts = runs.map(|run| unwritten::message(buffer, run));
            let mut first = drafts.next()??;
            first.finding.copied_from.clone_from(&buffer.history().copied_from);
            drafts.all(|it| it.is_some()).then_some(first)
        })
    }

    /// The evidence of a store is the poison that it takes away.
    fn mpi_write(&self, buffer: &Buffer, bytes: &Ranges, stack: &Stack) {
        stack
            .addresses()
            .first()
            .inspect(|&&call| buffer.note(Deed::WrittenByMpi, Place::Code(call)));
        if let Some(view) = buffer.view.as_ref().filter(|_| self.coherence.is_some()) {
            bytes.runs().iter().for_each(|run| view.shadow().unpoison(run));
            buffer.history().routine_write = Some((bytes.hull(), Box::new(*stack)));
        }
    }
}
