//! What the executor's steps mean to the checker.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::check::{Coherence, Kind, Remark, Variable, Verb};
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, MapError, Span};

use super::buffers::{Buffer, Fate};
use super::coherence::{Transfer, Watch};
use super::log::Draft;
use super::memory::Marks;
use super::{Checker, Item, Kernel, Operation, Purpose};
use crate::{Edge, Error, ImageId, Observer, Record, Step};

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

fn current() -> Arc<Operation> {
    Operation::current().unwrap_or_else(|| Operation::routine(Vec::new()))
}

/// A finding that `operation` itself is at fault for, by naming `wanted`.
fn of_item(
    kind: Kind,
    device: u32,
    operation: &Operation,
    item: Option<usize>,
    wanted: Span<HostAddr>,
    extent: Option<Span<HostAddr>>,
) -> Draft {
    let item = item.and_then(|item| operation.items.get(item));
    let offsets = |span: Span<HostAddr>| {
        let lead = item.and_then(|item| item.offset_of(wanted.start())).unwrap_or(0);
        lead + span.start().offset_from(wanted.start())
            ..lead + span.end().offset_from(wanted.start())
    };
    let mut draft = Draft { module: operation.module, ..Draft::new(kind, device) };
    draft.finding.variable = item.and_then(|item| item.variable.clone());
    (draft.finding.wanted, draft.finding.extent) = (Some(offsets(wanted)), extent.map(offsets));
    draft.finding.during = Some(operation.directive.clone());
    draft
}

fn refusal<'a>(
    device: u32,
    operation: &Operation,
    item: usize,
    cause: MapError,
    mut buffers: impl Iterator<Item = &'a Arc<Buffer>>,
) -> Option<Draft> {
    match cause {
        MapError::NotPresent(wanted) => {
            Some(of_item(Kind::NotPresent, device, operation, Some(item), wanted, None))
        }
        MapError::PartialOverlap { wanted, mapped } => {
            let mut draft =
                of_item(Kind::PartialOverlap, device, operation, Some(item), wanted, Some(mapped));
            let other = buffers.find(|buffer| buffer.host == Some(mapped));
            draft.finding.mapped = other.map(|buffer| buffer.made.directive.clone());
            Some(draft)
        }
        _ => None,
    }
}

impl Checker {
    /// The end of the host's object, if that comes before the end of `host`.
    fn early_end(&self, host: Span<HostAddr>) -> Option<HostAddr> {
        self.objects.early_end(self.marks()?, host)
    }

    /// Shows `body` the buffer at `address`, if the program is instrumented.
    fn watch(&self, device: u32, address: DeviceAddr, body: impl FnOnce(&mut Watch, &Arc<Buffer>)) {
        self.with_state(|state| {
            let buffer = state.device(device).buffers.holding(address).cloned();
            state.watch.as_mut().zip(buffer).map(|(watch, buffer)| body(watch, &buffer))
        });
    }

    /// A map finds a mapping whose memory was freed, and has a new owner. So it copies nothing.
    fn map_again(&self, device: u32, item: usize, address: DeviceAddr) {
        let operation = current();
        let names_bytes = operation
            .items
            .get(item)
            .is_some_and(|it| matches!(it.purpose, Purpose::Bytes(Some(_))));
        if names_bytes && operation.directive.verb != Verb::Exit {
            self.watch(device, address, |watch, buffer| {
                if buffer.fate.is_freed.swap(false, Relaxed) {
                    watch.compare_afresh(buffer);
                }
            });
        }
    }

    /// It comes before the allocation, which a wild length may fail, and the copy, which may crash.
    fn measure(&self, device: u32, item: Option<usize>, start: HostAddr, len: ByteLen) {
        let Ok(host) = Span::new(start, len) else { return };
        let extent = self
            .early_end(host)
            .and_then(|end| Span::new(start, ByteLen::new(end.get() - start.get())).ok());
        self.report(
            extent.map(|it| {
                of_item(Kind::OversizedSection, device, &current(), item, host, Some(it))
            }),
        );
    }

    fn allocate(
        &self,
        device: u32,
        span: Span<DeviceAddr>,
        host: Option<Span<HostAddr>>,
        item: Option<usize>,
        is_filled: bool,
    ) {
        let Some((id, inspector)) = self.with_state(|state| state.next_buffer(device)) else {
            return;
        };
        let room = inspector.as_ref().and_then(|it| it.room(span.start()));
        if room.is_some_and(|room| !room.is_guarded) {
            self.remark(Remark::OutOfGuards);
        }
        let (made, fate) = (current(), Fate::default());
        let buffer = Arc::new(Buffer {
            id,
            device,
            inspector,
            span,
            room,
            host,
            made,
            item,
            image: None,
            fate,
        });
        // Memory with no room may be the host's too. What is private to a kernel has no story.
        let has_marks = self.marks().is_some() && room.is_some();
        buffer.fence(has_marks, !is_filled && (host.is_some() || item.is_none()));
        let tracked = host
            .filter(|_| has_marks)
            .map(|host| host.start().get()..self.early_end(host).unwrap_or(host.end()).get());
        self.with_state(|state| {
            match state.watch.as_mut().zip(tracked) {
                Some((_, bytes)) if is_filled => *buffer.fate.awaited.lock() = Some(bytes),
                Some((watch, bytes)) => watch.pieces.add(&buffer, &bytes, Coherence::unwritten),
                None => {}
            }
            state.device(device).buffers.insert(buffer);
        });
    }

    fn add_global(
        &self,
        device: u32,
        image: ImageId,
        name: &[u8],
        host: Span<HostAddr>,
        address: DeviceAddr,
    ) {
        let variable =
            Variable { expression: String::from_utf8_lossy(name).into(), ..Variable::default() };
        let item = Item {
            variable: Some(variable),
            base: Some(host.start()),
            purpose: Purpose::Bytes(Some(host)),
        };
        let made = Arc::new(Operation {
            module: Some(host.start()),
            ..Arc::unwrap_or_clone(Operation::routine(vec![item]))
        });
        self.with_state(|state| {
            let ((id, inspector), span) =
                (state.next_buffer(device), Span::new(address, host.len()).ok()?);
            let (room, host, item, image, fate) =
                (None, Some(host), Some(0), Some(image), Fate::default());
            let buffer = Arc::new(Buffer {
                id,
                device,
                inspector,
                span,
                room,
                host,
                made,
                item,
                image,
                fate,
            });
            if let Some(watch) = state.watch.as_mut().filter(|_| buffer.inspector.is_some()) {
                watch.compare_afresh(&buffer);
            }
            state.device(device).buffers.insert(buffer);
            Some(())
        });
    }

    fn unload(&self, device: u32, image: ImageId) {
        let globals = self.with_state(|state| {
            let globals = state.device(device).buffers.live().filter(|it| it.image == Some(image));
            globals.map(|buffer| buffer.span.start()).collect::<Vec<_>>()
        });
        globals.into_iter().flatten().for_each(|address| self.release(device, address));
        self.with_log(super::Log::forget_modules);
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
            draft.finding.during = Some(current().directive.clone());
            Some(draft)
        });
        self.report(draft.flatten());
    }

    fn launch(&self, device: u32, addresses: &[DeviceAddr]) {
        let operation = current();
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

    fn release(&self, device: u32, address: DeviceAddr) {
        let buffer = self.with_state(|state| {
            let buffer = Arc::clone(state.device(device).buffers.holding(address)?);
            if let Some(watch) = &mut state.watch {
                watch.release(&buffer);
            }
            state.device(device).buffers.release(&buffer, current().directive.clone());
            Some(buffer)
        });
        let Some(buffer) = buffer.flatten() else { return };
        self.report(buffer.damage());
        if self.marks().is_some() {
            buffer.unmark();
        }
    }
}
