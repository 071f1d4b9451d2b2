//! What the executor's steps mean to the checker, and what it does around copies and kernels.

use std::collections::HashSet;
use std::sync::Arc;

use offsim_domain::check::Remark;
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};

use crate::buffers::Buffer;
use crate::coherence::{Transfer, Watch};
use crate::memory::Marks;
use crate::sections::refusal;
use crate::{Checker, Kernel, Operation};
use offsim_domain::source::Directive;
use offsim_ports::observer::{Edge, Interest, Observer, Origin, Record, Refusal, Step};

thread_local! {
    /// The operation that this thread is working on. The cell has no destructor, so exit handlers
    /// can use it too.
    static CURRENT: std::cell::Cell<std::mem::ManuallyDrop<Option<Arc<Operation>>>> =
        const { std::cell::Cell::new(std::mem::ManuallyDrop::new(None)) };
}

fn replace_current(operation: Option<Arc<Operation>>) -> Option<Arc<Operation>> {
    std::mem::ManuallyDrop::into_inner(CURRENT.replace(std::mem::ManuallyDrop::new(operation)))
}

/// The directive that this thread is working on, if any.
pub(crate) fn current_directive() -> Option<Directive> {
    let operation = replace_current(None)?;
    let directive = operation.directive.clone();
    replace_current(Some(operation));
    Some(directive)
}

impl Observer for Checker {
    fn interest(&self) -> Interest {
        Interest::all()
    }

    fn operation(&self, _: u32, edge: Edge, operation: &Arc<Operation>) {
        replace_current((edge == Edge::Begin).then(|| Arc::clone(operation)));
    }

    fn plan(&self, origin: Origin<'_>, record: &Record<'_>) {
        let (Some(operation), Some(_)) = (origin.operation, record.error) else { return };
        self.report(
            self.with_state(|state| {
                let device = state.device(origin.device);
                device.kernels.retain(|kernel| !Arc::ptr_eq(&kernel.operation, operation));
                let Refusal { item, cause } = record.refusal?;
                refusal(origin.device, operation, item, cause, device.buffers.live())
            })
            .flatten(),
        );
    }

    fn step(&self, origin: Origin<'_>, edge: Edge, step: &Step<'_>) {
        let device = origin.device;
        match (*step, edge) {
            (Step::Start { inspector }, _) => self.start(device, inspector),
            (Step::Stop, _) => self.stop(device),
            (Step::Global { image, name, host, address }, _) => {
                self.add_global(device, image, name, host, address);
            }
            (Step::Unload { image }, _) => self.unload(device, image),
            (Step::Allocate { item, host: Some(host), len, .. }, Edge::Begin) => {
                self.measure(origin, item, host, len);
            }
            (Step::Allocate { item, host, len, address: Some(address), is_filled }, Edge::End) => {
                let host = host.and_then(|host| Span::new(host, len).ok());
                if let Ok(span) = Span::new(address, len) {
                    self.allocate(origin, span, host, item, is_filled);
                }
            }
            (Step::Copy { way, host, address, .. }, _) => {
                self.copy(origin, edge, way, host, address);
            }
            (Step::Attach { address, .. }, Edge::End) => {
                self.watch(device, address, |watch, buffer| {
                    buffer.on_host(address).inspect(|&at| watch.attach(buffer, at));
                });
            }
            (Step::Reference { item, address, is_new: false, .. }, _) => {
                self.map_again(origin, item, address);
            }
            (Step::Call { addresses, .. }, Edge::Begin) => self.launch(origin, addresses),
            (Step::Call { .. }, Edge::End) => self.land(origin),
            (Step::Release { address }, Edge::Begin) => self.release(origin, address),
            _ => {}
        }
    }
}

impl Checker {
    /// Shows `body` the buffer at `address`, if the program is instrumented.
    pub(crate) fn watch(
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
        Origin { device, operation }: Origin<'_>,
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
            draft.finding.during = Some(crate::or_routine(operation).directive.clone());
            Some(draft)
        });
        self.report(draft.flatten());
    }

    fn launch(&self, Origin { device, operation }: Origin<'_>, addresses: &[DeviceAddr]) {
        let operation = crate::or_routine(operation);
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

    fn land(&self, Origin { device, operation }: Origin<'_>) {
        let kernel = self.with_state(|state| {
            if let Some(watch) = &mut state.watch {
                watch.around_kernel(device, &[]);
            }
            let kernels = &mut state.device(device).kernels;
            let is_ours = |it: &Kernel| {
                operation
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
