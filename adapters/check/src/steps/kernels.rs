//! The two edges of a kernel.

use offsim_domain::check::Remark;
use offsim_domain::{Address, DeviceAddr};
use offsim_ports::observer::Origin;

use super::origin::operation_of;
use crate::checker::Checker;
use crate::detectors::bounds::{self, Overrun};
use crate::detectors::unwritten;
use crate::log::Log;

impl Checker {
    pub(super) fn begin_kernel(&self, origin: Origin<'_>, addresses: &[DeviceAddr]) {
        let operation = operation_of(origin);
        self.remark_on_hooks(&operation);
        // An image's constructors run as kernels too, and belong to no operation.
        if origin.operation.is_some() {
            self.with_log(Log::note_launch);
        }
        let is_ordered = origin.operation.is_some() && self.running(origin).is_some();
        let inquiry = self.inquiry_about(origin, is_ordered);
        self.take_turn(origin.device, !inquiry.is_empty());
        let is_instrumented = self.with_state(|state| {
            let device = state.devices.entry(origin.device).or_default();
            let buffers = device.buffers_of(&operation, addresses);
            // The device is still idle, which makes its poison cheaper to change.
            if let Some(coherence) = &mut state.coherence {
                coherence.around_kernel(origin.device, &buffers);
            }
            let is_instrumented = device.start_kernel(operation, buffers).is_instrumented;
            device.inquire(inquiry, self.hooks().is_some());
            is_instrumented
        });
        if is_instrumented == Some(false) && self.hooks().is_some() {
            self.remark(Remark::KernelsNotInstrumented);
        }
    }

    pub(super) fn end_kernel(&self, origin: Origin<'_>) {
        let mut risky = Vec::new();
        let ended = self.with_state(|state| {
            let kernel = state.device(origin.device).end_kernel(origin.operation);
            kernel.iter().for_each(unwritten::follow_copies);
            if let Some(coherence) = &mut state.coherence {
                coherence.around_kernel(origin.device, &[]);
                let directive = kernel.as_ref().map(|kernel| &kernel.operation.directive);
                risky.extend(
                    directive
                        .into_iter()
                        .flat_map(|it| state.stale_reads.after_kernel(coherence, it)),
                );
            }
            let is_idle = state.device(origin.device).kernels.is_empty();
            let is_over = |it: &mut Overrun| is_idle && it.buffer.device == origin.device;
            Some((kernel?, state.overruns.extract_if(.., is_over).collect::<Vec<_>>()))
        });
        for finding in risky {
            self.with_log(|log| log.add_risky_update(finding));
        }
        let ended = ended.flatten().inspect(|(kernel, _)| self.conclude_inquiry(origin, kernel));
        self.end_turn(origin.device);
        let Some((kernel, overruns)) = ended else { return };
        for mut draft in kernel.buffers.iter().filter_map(|buffer| bounds::changed_canary(buffer)) {
            draft.finding.during = Some(kernel.operation.directive.clone());
            self.report(draft);
        }
        for overrun in overruns.iter().filter(|_| kernel.is_instrumented && self.hooks().is_some())
        {
            self.log_extent(overrun);
        }
    }

    /// Logs all that a kernel used of a buffer that it overran, if the host has that much to map.
    fn log_extent(&self, Overrun { finding, buffer, lead }: &Overrun) -> Option<()> {
        let used = bounds::used_bytes(buffer).filter(|_| buffer.is_guarded())?;
        let [start, end] = [used.start, used.end].map(DeviceAddr::new);
        let on_host = buffer.on_host(start)?.get()..buffer.on_host(end)?.get();
        self.early_end(&on_host).is_none().then_some(())?;
        let offset = |at: DeviceAddr| lead + at.offset_from(buffer.span.start());
        self.with_log(|log| log.add_reach(*finding, offset(start)..offset(end)))
    }
}
