//! Buffers and globals as they come and go.

use std::sync::Arc;

use offsim_domain::check::Remark;
use offsim_domain::operation::{Item, Operation, Purpose};
use offsim_domain::source::{Directive, Variable, Verb};
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};
use offsim_linux::stack::Stack;
use offsim_ports::observer::{ImageId, Origin};

use super::origin::operation_of;
use crate::checker::Checker;
use crate::detectors::{bounds, unwritten, waits};
use crate::log::Log;
use crate::memory::addresses;
use crate::memory::shadow::Shadow;
use crate::model::{Buffer, Creation};

impl Checker {
    /// A new buffer, which the model does not have yet.
    fn new_buffer(
        &self,
        device: u32,
        span: Span<DeviceAddr>,
        host: Option<Span<HostAddr>>,
        creation: Creation,
    ) -> Option<Arc<Buffer>> {
        let (id, view) = self.with_state(|state| {
            state.buffer_count += 1;
            (state.buffer_count, state.device(device).view.clone())
        })?;
        Some(Arc::new(Buffer::new(id, device, view, span, host, creation)))
    }

    pub(super) fn allocate(
        &self,
        origin: Origin<'_>,
        item: Option<usize>,
        span: Span<DeviceAddr>,
        host: Option<Span<HostAddr>>,
        is_filled: bool,
    ) {
        let operation = operation_of(origin);
        self.remark_on_hooks(&operation);
        let outlives_call = matches!(operation.directive.verb, Verb::Enter | Verb::Routine);
        let stack = outlives_call.then(Stack::of_caller).flatten().map(Box::new);
        let creation = Creation { operation, item, stack, image: None };
        let Some(buffer) = self.new_buffer(origin.device, span, host, creation) else { return };
        if buffer.red_zones.is_some() && !buffer.is_guarded() {
            self.remark(Remark::OutOfGuards);
        }
        // Memory with no red zones may be the host's too.
        let has_shadow = self.hooks().is_some() && buffer.red_zones.is_some();
        bounds::prepare(&buffer, has_shadow);
        let is_private_to_kernel = host.is_none() && item.is_some();
        if has_shadow && !is_filled && !is_private_to_kernel {
            unwritten::prepare(&buffer);
        }
        // What lies past the host's object belongs to others.
        let watched = host.filter(|_| has_shadow).map(addresses);
        let watched = watched.map(|bytes| bytes.start..self.early_end(&bytes).unwrap_or(bytes.end));
        self.with_state(|state| {
            if let Some((coherence, bytes)) = state.coherence.as_mut().zip(watched) {
                coherence.add_mapping(&buffer, bytes, is_filled);
            }
            state.device(origin.device).add_buffer(buffer);
        });
    }

    pub(super) fn add_global(
        &self,
        device: u32,
        image: ImageId,
        name: &[u8],
        host: Span<HostAddr>,
        address: DeviceAddr,
    ) {
        let item = Item {
            variable: Some(Variable::named(String::from_utf8_lossy(name))),
            base: Some(host.start()),
            purpose: Purpose::Bytes(Some(host)),
            ..Item::default()
        };
        let mut operation = Operation::new(Directive::ROUTINE, vec![item]);
        operation.module = Some(host.start());
        let creation = Creation {
            operation: Arc::new(operation),
            item: Some(0),
            stack: None,
            image: Some(image),
        };
        let span = Span::new(address, host.len()).ok();
        let Some(buffer) = span.and_then(|it| self.new_buffer(device, it, Some(host), creation))
        else {
            return;
        };
        if let Some(hooks) = self.hooks() {
            bounds::copy_red_zone_of_global(&buffer, Shadow::Host(hooks.memory), host.end().get());
        }
        self.with_state(|state| {
            if let Some(coherence) = state.coherence.as_mut().filter(|_| buffer.view.is_some()) {
                coherence.add_global(&buffer);
            }
            state.device(device).add_buffer(buffer);
        });
    }

    pub(super) fn unload(&self, origin: Origin<'_>, image: ImageId) {
        let globals = self.with_state(|state| {
            let live = state.device(origin.device).buffers.live();
            live.filter(|it| it.creation.image == Some(image))
                .map(|it| it.span.start())
                .collect::<Vec<_>>()
        });
        globals.into_iter().flatten().for_each(|address| self.release(origin, address));
        self.with_log(Log::forget_modules);
    }

    pub(super) fn release(&self, origin: Origin<'_>, address: DeviceAddr) {
        if let Some(running) = waits::has_history().then(|| self.running(origin)).flatten() {
            self.detect_wait(|state| {
                let buffer = state.buffer_at(origin.device, address)?;
                running.release(&mut state.history, &buffer)
            });
        }
        let buffer = self.with_state(|state| {
            let buffer = state.buffer_at(origin.device, address)?;
            if let Some(coherence) = &mut state.coherence {
                coherence.release(&buffer);
            }
            let directive = origin.operation.map_or(Directive::ROUTINE, |it| it.directive.clone());
            state.device(origin.device).buffers.release(&buffer, directive);
            Some(buffer)
        });
        let Some(buffer) = buffer.flatten() else { return };
        if let Some(draft) = bounds::changed_canary(&buffer) {
            self.report(draft);
        }
        if self.hooks().is_some() {
            bounds::unpoison(&buffer);
        }
    }
}
