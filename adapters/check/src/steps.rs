//! Keeping the model up to date with the runtime's steps, and handing each step to the detectors.

use std::sync::Arc;

use offsim_domain::check::{Deed, Remark};
use offsim_domain::operation::{Item, Operation, Purpose};
use offsim_domain::order::Clock;
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::source::{Directive, Variable, Verb};
use offsim_domain::{Address, DeviceAddr, HostAddr, MapError, Span};
use offsim_linux::process::thread_id;
use offsim_linux::stack::Stack;
use offsim_ports::Inspector;
use offsim_ports::observer::{Edge, ImageId, Interest, Observer, Origin, Record, Refusal, Step};

use crate::checker::Checker;
use crate::detectors::bounds::{self, Overrun};
use crate::detectors::coherence::Transfer;
use crate::detectors::crashes::RunningCopy;
use crate::detectors::waits::Copy;
use crate::detectors::{lifetimes, sections, unwritten, waits};
use crate::log::Log;
use crate::memory::shadow::Shadow;
use crate::memory::{addresses, host, protection};
use crate::model::{Buffer, Creation, Place, View};
use crate::order::strands;

impl Observer for Checker {
    fn interest(&self) -> Interest {
        Interest::all()
    }

    fn operation(&self, _: u32, edge: Edge, operation: &Arc<Operation>) {
        self.with_state(|state| match edge {
            Edge::Begin => {
                protection::lift_all();
                state.operations.insert(thread_id(), Arc::clone(operation))
            }
            Edge::End => state.operations.remove(&thread_id()),
        });
        match edge {
            Edge::Begin => self.note_run(&operation.directive),
            Edge::End => {
                self.stop_running(operation);
                self.protect_stale_pages();
            }
        }
        if host::was_refused() {
            self.remark(Remark::CannotReadHost);
        }
    }

    fn step(&self, origin: Origin<'_>, edge: Edge, step: &Step<'_>) {
        let device = origin.device;
        match (*step, edge) {
            (Step::Start { inspector }, _) => self.start(device, inspector),
            (Step::Stop, _) => self.report_leaks(device),
            (Step::Load { code, .. }, Edge::End) => {
                self.with_state(|state| state.device(device).add_image(code));
            }
            (Step::Global { image, name, host, address }, _) => {
                self.add_global(device, image, name, host, address);
            }
            (Step::Unload { image }, _) => self.unload(origin, image),
            (Step::Allocate { item, host: Some(start), len, .. }, Edge::Begin) => {
                // A wild length may fail the allocation, or crash the copy.
                if let Ok(bytes) = Span::new(start, len) {
                    self.report_oversized(origin, item, bytes);
                }
            }
            (Step::Allocate { item, host, len, address: Some(address), is_filled }, Edge::End) => {
                let host = host.and_then(|host| Span::new(host, len).ok());
                if let Ok(span) = Span::new(address, len) {
                    self.allocate(origin, item, span, host, is_filled);
                }
            }
            (Step::Reference { item, entry, address, is_new }, _) => {
                let running =
                    of_directive(origin).filter(|_| !is_new).and_then(|it| self.running(it));
                self.detect(|state| {
                    let (buffer, references) =
                        (state.buffer_at(device, address)?, entry.dynamic + entry.hold);
                    running.inspect(|it| it.reference(&mut state.history, &buffer, item));
                    lifetimes::reference(&buffer, origin.operation?, item, references)
                });
            }
            (Step::Copy { item, way, host, address, shape }, Edge::Begin) => {
                if let Some((running, on_device)) = self
                    .running(origin)
                    .and_then(|it| Some((it, Section::new(address, shape.clone()).ok()?)))
                {
                    // Without hooks, a kernel's stores are found by comparing, which a copy would spoil.
                    self.hooks().is_none().then(|| self.take_turn(device, true));
                    self.order_copy(&running, device, Copy { item, way, host, device: &on_device });
                }
                self.begin_copy(origin, item, way, host, address);
            }
            (Step::Copy { way, host, address, shape, .. }, Edge::End) => {
                if let Ok(on_device) = Section::new(address, shape.clone()) {
                    self.end_copy(device, way, host, &on_device);
                }
                self.end_turn(device);
            }
            (Step::Attach { address, .. }, Edge::End) => {
                self.with_state(|state| {
                    let buffer = state.buffer_at(device, address)?;
                    state.coherence.as_mut()?.attach(&buffer, buffer.on_host(address)?);
                    Some(())
                });
            }
            (Step::Call { addresses, .. }, Edge::Begin) => self.begin_kernel(origin, addresses),
            (Step::Call { .. }, Edge::End) => self.end_kernel(origin),
            (Step::Release { address }, Edge::Begin) => self.release(origin, address),
            _ => {}
        }
    }

    fn plan(&self, origin: Origin<'_>, record: &Record<'_>) {
        // A step that fails has no end.
        record.error.inspect(|_| self.end_turn(origin.device));
        let (Some(operation), Some(_)) = (origin.operation, record.error) else { return };
        self.with_state(|state| {
            state.running_copies.retain(|copy| !Arc::ptr_eq(&copy.operation, operation));
            state.device(origin.device).end_kernel(Some(operation));
        });
        if let Some(refusal) = record.refusal {
            self.explain_refusal(origin, operation, refusal);
        }
    }

    fn queued(&self, operation: &Arc<Operation>, stream: &mut Clock) {
        self.queue(operation, stream);
    }

    fn waited(&self, clock: &Clock) {
        strands::follow(clock);
        self.retire();
    }
}

/// The origin of a step, if that is an operation of OpenMP's or OpenACC's.
fn of_directive(origin: Origin<'_>) -> Option<Origin<'_>> {
    origin.operation.is_some_and(|it| it.directive.verb != Verb::Offload).then_some(origin)
}

/// The operation that a step belongs to. The steps of most routines belong to none.
fn operation_of(origin: Origin<'_>) -> Arc<Operation> {
    let of_routine = || Arc::new(Operation::new(Directive::ROUTINE, Vec::new()));
    origin.operation.map_or_else(of_routine, Arc::clone)
}

impl Checker {
    fn start(&self, device: u32, inspector: Option<&Arc<dyn Inspector>>) {
        self.with_log(Log::open);
        let view = inspector.map(|inspector| Arc::new(View::new(Arc::clone(inspector))));
        self.with_state(|state| state.device(device).view = view);
        let Some(inspector) = inspector else { return self.remark(Remark::NotIsolated) };
        let this = self.this.clone();
        inspector.listen(Box::new(move |access| {
            this.upgrade().is_some_and(|checker| checker.kernel_access(device, &access))
        }));
    }

    /// Says what the check cannot see of `operation`'s data for want of hooks.
    fn remark_on_hooks(&self, operation: &Operation) {
        match self.hooks() {
            None if operation.directive.verb == Verb::Offload => self.remark(Remark::NotOpenMp),
            None if operation.module.is_some() => self.remark(Remark::NotInstrumented),
            Some(hooks) if !hooks.sees_free => self.remark(Remark::OwnAllocator),
            _ => {}
        }
    }

    /// Reports a section that runs past the host's object, and says whether this one does.
    fn report_oversized(
        &self,
        origin: Origin<'_>,
        item: Option<usize>,
        bytes: Span<HostAddr>,
    ) -> bool {
        let Some(end) = self.early_end(&addresses(bytes)) else { return false };
        let section = sections::Section {
            device: origin.device,
            operation: &operation_of(origin),
            item,
            bytes,
        };
        self.report(section.oversized(HostAddr::new(end)));
        true
    }

    fn explain_refusal(
        &self,
        origin: Origin<'_>,
        operation: &Operation,
        Refusal { item, cause }: Refusal,
    ) {
        let section =
            |bytes| sections::Section { device: origin.device, operation, item: Some(item), bytes };
        match cause {
            MapError::NotPresent(wanted) => _ = self.report(section(wanted).not_present()),
            MapError::PartialOverlap { wanted, mapped } => {
                // A section that is too long may cover its neighbour. The plan has made no buffer yet,
                // so that may be the earlier item.
                let is_earlier = |it: &Item| it.purpose == Purpose::Bytes(Some(mapped));
                let earlier = operation.items.iter().take(item).position(is_earlier);
                let is_explained = self.report_oversized(origin, Some(item), wanted)
                    || earlier.is_some_and(|it| self.report_oversized(origin, Some(it), mapped));
                self.detect(|state| {
                    let mut live = state.device(origin.device).buffers.live();
                    let buffer = live.find(|it| it.host == Some(mapped)).map(|it| &**it);
                    let freed =
                        buffer.and_then(|it| lifetimes::map_of_freed(it, operation, wanted));
                    freed.or_else(|| {
                        (!is_explained).then(|| section(wanted).partial_overlap(mapped, buffer))
                    })
                });
            }
            _ => return,
        }
        self.note_fatal_finding();
    }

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

    fn allocate(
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

    fn add_global(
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

    fn unload(&self, origin: Origin<'_>, image: ImageId) {
        let globals = self.with_state(|state| {
            let live = state.device(origin.device).buffers.live();
            live.filter(|it| it.creation.image == Some(image))
                .map(|it| it.span.start())
                .collect::<Vec<_>>()
        });
        globals.into_iter().flatten().for_each(|address| self.release(origin, address));
        self.with_log(Log::forget_modules);
    }

    fn release(&self, origin: Origin<'_>, address: DeviceAddr) {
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

    fn begin_copy(
        &self,
        origin: Origin<'_>,
        item: usize,
        way: Way,
        section: &Section<HostAddr>,
        address: DeviceAddr,
    ) {
        let (device, operation, host) = (origin.device, operation_of(origin), section.extent());
        self.detect(|state| {
            protection::lift_all();
            let directive = operation.directive.clone();
            state.running_copies.push(RunningCopy { device, operation, item, host });
            let buffer = state.buffer_at(device, address);
            let deed = if way == Way::ToDevice { Deed::Sent } else { Deed::Fetched };
            buffer.as_ref().inspect(|buffer| buffer.note(deed, Place::Directive(&directive)));
            let mapping = buffer.as_ref().filter(|it| it.on_host(address) == Some(section.start()));
            let freed =
                mapping.and_then(|buffer| lifetimes::use_of_freed(buffer, &addresses(host)));
            let coherence = state.coherence.as_mut()?;
            if way == Way::ToDevice && mapping.is_none() {
                coherence.around_kernel(device, &[]);
            }
            let stale = coherence.before_copy(Transfer { way, section, mapping }, self.is_strict);
            let mut draft = freed.or_else(|| Some(state.complete(stale?)))?;
            draft.finding.during = Some(directive);
            Some(draft)
        });
    }

    fn end_copy(
        &self,
        device: u32,
        way: Way,
        section: &Section<HostAddr>,
        on_device: &Section<DeviceAddr>,
    ) {
        let (address, written) = (on_device.start(), addresses(on_device.extent()));
        let changed = self.with_state(|state| {
            let is_this = |it: &RunningCopy| (it.device, it.host) == (device, section.extent());
            if let Some(position) = state.running_copies.iter().position(is_this) {
                state.running_copies.swap_remove(position);
            }
            let buffer = state.buffer_at(device, address);
            let mapping = buffer.as_ref().filter(|it| it.on_host(address) == Some(section.start()));
            if let Some(buffer) = mapping.filter(|it| it.span.len() == section.shape().bytes()) {
                buffer.note_whole_copy();
            }
            let coherence = state.coherence.as_mut()?;
            // Other bytes than the mapping's own change the device's copy as a kernel would.
            let is_like_kernel = way == Way::ToDevice && mapping.is_none();
            if is_like_kernel {
                coherence.around_kernel(device, &[]);
                if let Some(view) = buffer.as_ref().and_then(|buffer| buffer.view.as_ref()) {
                    coherence.copied_to_device(view, section, on_device);
                }
            }
            coherence.after_copy(Transfer { way, section, mapping });
            if let Some(buffer) =
                buffer.as_ref().filter(|_| way == Way::ToHost && mapping.is_none())
            {
                coherence.copied_to_host(buffer, on_device, section);
            }
            buffer.filter(|buffer| is_like_kernel && buffer.host.is_some())
        });
        if let Some(buffer) = changed.flatten() {
            let stack = Stack::of_caller().map(Box::new);
            self.with_state(|_| buffer.history().routine_write = stack.map(|it| (written, it)));
        }
    }

    fn begin_kernel(&self, origin: Origin<'_>, addresses: &[DeviceAddr]) {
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

    fn end_kernel(&self, origin: Origin<'_>) {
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
