//! What the executor's steps mean to the checker, and what it does around copies and kernels.

use std::collections::HashSet;
use std::sync::Arc;

use offsim_domain::check::Remark;
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};

use super::buffers::Buffer;
use super::coherence::{Transfer, Watch};
use super::memory::Marks;
use super::sections::refusal;
use super::{Checker, Kernel, Operation};
use crate::{Edge, Error, Observer, Record, Step};

impl Observer for Checker {
    fn observe(&self, record: &Record<'_>) {
        let (Some(operation), Some(error)) = (Operation::current(), record.error) else { return };
        self.report(
            self.with_state(|state| {
                let device = state.device(record.device);
                device.kernels.retain(|kernel| !Arc::ptr_eq(&kernel.operation, &operation));
                let &Error::Map { item, cause } = error else { return None };
                refusal(record.device, &operation, item, cause, device.buffers.live())
            })
            .flatten(),
        );
    }

    fn wants_steps(&self) -> bool {
        true
    }

    fn step(&self, device: u32, edge: Edge, step: &Step<'_>) {
        match (*step, edge) {
            (Step::Start, _) => self.start(device, None),
            (Step::Inspect(inspector), _) => self.start(device, Some(inspector)),
            (Step::Stop, _) => self.stop(device),
            (Step::Global { image, name, host, address }, _) => {
                self.add_global(device, image, name, host, address);
            }
            (Step::Unload { image }, _) => self.unload(device, image),
            (Step::Allocate { item, host: Some(host), len, .. }, Edge::Begin) => {
                self.measure(device, item, host, len);
            }
            (Step::Allocate { item, host, len, address: Some(address), is_filled }, Edge::End) => {
                let host = host.and_then(|host| Span::new(host, len).ok());
                if let Ok(span) = Span::new(address, len) {
                    self.allocate(device, span, host, item, is_filled);
                }
            }
            (Step::Copy { way, host, address, .. }, _) => {
                self.copy(device, edge, way, host, address);
            }
            (Step::Attach { address, .. }, Edge::End) => {
                self.watch(device, address, |watch, buffer| {
                    buffer.on_host(address).inspect(|&at| watch.attach(buffer, at));
                });
            }
            (Step::Reference { item, address, is_new: false, .. }, _) => {
                self.map_again(device, item, address);
            }
            (Step::Call { addresses, .. }, Edge::Begin) => self.launch(device, addresses),
            (Step::Call { .. }, Edge::End) => self.land(device),
            (Step::Release { address }, Edge::Begin) => self.release(device, address),
            _ => {}
        }
    }
}

impl Checker {
    /// Shows `body` the buffer at `address`, if the program is instrumented.
    pub(super) fn watch(
        &self,
        device: u32,
        address: DeviceAddr,
        body: impl FnOnce(&mut Watch, &Arc<Buffer>),
    ) {
        self.with_state(|state| {
            let buffer = state.device(device).buffers.holding(address).cloned();
            state.watch.as_mut().zip(buffer).map(|(watch, buffer)| body(watch, &buffer))
        });
    }

    fn copy(
        &self,
        device: u32,
        edge: Edge,
        way: Way,
        section: &Section<HostAddr>,
        address: DeviceAddr,
    ) {
        let draft = self.with_state(|state| {
            let buffer = state.device(device).buffers.holding(address).cloned();
            let twin = buffer.as_ref().filter(|it| it.on_host(address) == Some(section.start()));
            if edge == Edge::End && twin.is_some_and(|it| it.span.len() == section.shape().bytes())
            {
                twin.inspect(|buffer| buffer.fate.kernels.lock().clear());
            }
            let (watch, transfer) = (state.watch.as_mut()?, Transfer { way, section, twin });
            if way == Way::ToDevice && twin.is_none() {
                // To the device's bytes, it is as a kernel.
                watch.around_kernel(device, &[]);
                let (start, len) = (address.get(), section.shape().run().get());
                let inspector = buffer
                    .as_ref()
                    .and_then(|it| it.inspector.as_deref())
                    .filter(|_| edge == Edge::End);
                inspector.inspect(|&it| Marks::Device(it).set(&(start..start + len), &[]));
            }
            if edge == Edge::End {
                watch.after_copy(transfer);
                return None;
            }
            let mut draft = watch.before_copy(transfer, self.is_strict)?;
            draft.finding.during = Some(Operation::current_or_routine().directive.clone());
            Some(draft)
        });
        self.report(draft.flatten());
    }

    fn launch(&self, device: u32, addresses: &[DeviceAddr]) {
        let operation = Operation::current_or_routine();
        let is_isolated = self.with_state(|state| {
            let on_device = state.device(device);
            let buffers: Vec<_> =
                addresses.iter().filter_map(|&it| on_device.buffers.holding(it).cloned()).collect();
            for buffer in &buffers {
                buffer.note_kernel(&operation.directive);
            }
            let is_isolated = on_device.inspector.is_some();
            on_device.kernels.push(Kernel {
                operation: Arc::clone(&operation),
                buffers: buffers.clone(),
                found: HashSet::new(),
            });
            if let Some(watch) = &mut state.watch {
                watch.around_kernel(device, &buffers);
                watch.last_kernel = Some(operation.directive.clone());
            }
            is_isolated
        });
        if is_isolated == Some(false) {
            self.remark(Remark::NotIsolated);
        } else if self.marks().is_none() && operation.module.is_some() {
            self.remark(Remark::NotInstrumented);
        }
    }

    fn land(&self, device: u32) {
        let operation = Operation::current();
        let kernel = self.with_state(|state| {
            if let Some(watch) = &mut state.watch {
                watch.around_kernel(device, &[]);
            }
            let kernels = &mut state.device(device).kernels;
            let is_ours = |it: &Kernel| {
                operation
                    .as_ref()
                    .map_or(it.operation.items.is_empty(), |own| Arc::ptr_eq(own, &it.operation))
            };
            kernels.iter().position(is_ours).map(|position| kernels.remove(position))
        });
        let Some(Kernel { operation, buffers, .. }) = kernel.flatten() else { return };
        for mut draft in buffers.iter().filter_map(|buffer| buffer.damage()) {
            draft.finding.during = Some(operation.directive.clone());
            self.report(Some(draft));
        }
    }
}
