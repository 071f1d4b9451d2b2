//! Following each buffer and each global from its start to its release.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::check::{Coherence, Remark, Variable, Verb};
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};

use crate::buffers::{Buffer, Fate};
use crate::{Checker, Item, Operation, Purpose};
use offsim_domain::source::Directive;
use offsim_ports::observer::{ImageId, Origin};

impl Checker {
    pub(crate) fn allocate(
        &self,
        Origin { device, operation }: Origin<'_>,
        span: Span<DeviceAddr>,
        host: Option<Span<HostAddr>>,
        item: Option<usize>,
        is_filled: bool,
    ) {
        let Some((id, inspector)) = self.with_state(|state| state.next_buffer(device)) else {
            return;
        };
        let room = inspector.as_ref().and_then(|it| it.red_zones(span.start()));
        if room.is_some_and(|room| !room.is_guarded) {
            self.remark(Remark::OutOfGuards);
        }
        let (made, fate) = (crate::or_routine(operation), Fate::default());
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

    pub(crate) fn add_global(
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
            clause: None,
        };
        let mut made = Operation::new(Directive::ROUTINE, vec![item]);
        made.module = Some(host.start());
        let made = Arc::new(made);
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

    pub(crate) fn unload(&self, device: u32, image: ImageId) {
        let globals = self.with_state(|state| {
            let globals = state.device(device).buffers.live().filter(|it| it.image == Some(image));
            globals.map(|buffer| buffer.span.start()).collect::<Vec<_>>()
        });
        globals
            .into_iter()
            .flatten()
            .for_each(|address| self.release(Origin { device, operation: None }, address));
        self.with_log(crate::Log::forget_modules);
    }

    /// A map finds a mapping whose memory was freed, and has a new owner. So it copies nothing.
    pub(crate) fn map_again(
        &self,
        Origin { device, operation }: Origin<'_>,
        item: usize,
        address: DeviceAddr,
    ) {
        let operation = crate::or_routine(operation);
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

    pub(crate) fn release(&self, Origin { device, operation }: Origin<'_>, address: DeviceAddr) {
        let buffer = self.with_state(|state| {
            let buffer = Arc::clone(state.device(device).buffers.holding(address)?);
            if let Some(watch) = &mut state.watch {
                watch.release(&buffer);
            }
            state
                .device(device)
                .buffers
                .release(&buffer, crate::or_routine(operation).directive.clone());
            Some(buffer)
        });
        let Some(buffer) = buffer.flatten() else { return };
        self.report(buffer.damage());
        if self.marks().is_some() {
            buffer.unmark();
        }
    }
}
