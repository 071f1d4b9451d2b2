//! Keeping the model up to date with the runtime's steps, and handing each step to the detectors.

mod buffers;
mod copies;
mod kernels;
mod origin;
mod sections;

use std::sync::Arc;

use offsim_domain::Span;
use offsim_domain::check::Remark;
use offsim_domain::operation::Operation;
use offsim_domain::order::Clock;
use offsim_domain::section::Section;
use offsim_linux::thread::current_handle;
use offsim_ports::Inspector;
use offsim_ports::observer::{Edge, Interest, Observer, Origin, Record, Step};

use self::origin::of_directive;
use crate::checker::Checker;
use crate::detectors::lifetimes;
use crate::detectors::waits::Copy;
use crate::log::Log;
use crate::memory::{host, protection};
use crate::model::View;
use crate::order::strands;

impl Observer for Checker {
    fn interest(&self) -> Interest {
        Interest::STEPS | Interest::FAILURES | Interest::INSPECTION
    }

    fn operation(&self, _: u32, edge: Edge, operation: &Arc<Operation>) {
        self.with_state(|state| match edge {
            Edge::Begin => {
                protection::lift_all();
                state.operations.insert(current_handle(), Arc::clone(operation))
            }
            Edge::End => state.operations.remove(&current_handle()),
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
        // The checker hears only of failures, and a step that fails has no end.
        self.end_turn(origin.device);
        let Some(operation) = origin.operation else { return };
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
}
