//! Which callback each construct, step and explicit association is, and with which arguments.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::plan::Way;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Span};
use offsim_ports::observer::{Edge, Step};

use super::Tool;
use super::callbacks::{Data, Pointer};
use crate::construct::{Action, Construct};
use crate::loader;
use crate::runtime::{Device, Runtime};
use crate::watch::Watcher;

/// What a thread's callbacks share. The tool writes to some of it.
struct Scope {
    task: Cell<Data>,
    target_task: Cell<Data>,
    /// The identity of the construct, or 0 outside one.
    target: Cell<u64>,
    /// The identity of the operation.
    operation: Cell<u64>,
    /// Where the construct returns to, or null outside one.
    caller: Cell<Pointer>,
}

thread_local! {
    static SCOPE: Scope = const {
        Scope {
            task: Cell::new(null_mut()),
            target_task: Cell::new(null_mut()),
            target: Cell::new(0),
            operation: Cell::new(0),
            caller: Cell::new(null()),
        }
    };
}

/// `ompt_target_data_op_t`.
#[derive(Clone, Copy)]
enum Operation {
    Allocate = 1,
    ToDevice,
    FromDevice,
    Delete,
    Associate,
    Disassociate,
}

/// An address, and the number of the device that has it.
type Side = (u64, c_int);

/// `ompt_scope_endpoint_t`.
fn endpoint(edge: Edge) -> c_int {
    if edge == Edge::Begin { 1 } else { 2 }
}

fn host(address: HostAddr) -> Side {
    (address.get(), Runtime::get().map_or(0, Runtime::device_count).cast_signed())
}

impl Tool {
    fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    fn data_op(&self, edge: Edge, operation: Operation, from: Side, to: Side, len: ByteLen) {
        let (kind, (from, source), (to, target), len) = (operation as c_int, from, to, len.get());
        SCOPE.with(|scope| {
            let caller = || {
                Some(scope.caller.get()).filter(|it| !it.is_null()).unwrap_or_else(loader::caller)
            };
            let (task, data, id) =
                (scope.target_task.get(), scope.target.as_ptr(), scope.operation.as_ptr());
            // SAFETY: these are the callbacks' parameters, and the cells outlive the call.
            unsafe {
                match (self.callbacks.data_op_emi, self.callbacks.data_op, edge) {
                    (Some(call), ..) => {
                        call(
                            endpoint(edge),
                            task,
                            data,
                            id,
                            kind,
                            from,
                            source,
                            to,
                            target,
                            len,
                            caller(),
                        );
                    }
                    (None, Some(call), Edge::Begin) => {
                        call(*data, self.new_id(), kind, from, source, to, target, len, caller());
                    }
                    _ => {}
                }
            }
        });
    }

    fn submit(&self, edge: Edge, teams: u32) {
        // SAFETY: these are the callbacks' parameters, and the cells outlive the call.
        SCOPE.with(|Scope { target, operation, .. }| unsafe {
            match (self.callbacks.submit_emi, self.callbacks.submit, edge) {
                (Some(call), ..) => {
                    call(endpoint(edge), target.as_ptr(), operation.as_ptr(), teams);
                }
                (None, Some(call), Edge::Begin) => call(target.get(), self.new_id(), teams),
                _ => {}
            }
        });
    }

    fn initialize(&self, device: c_int) {
        /// There is no tracing interface to look up.
        extern "C" fn lookup(_: *const c_char) -> Pointer {
            null()
        }
        /// Their addresses stand for the devices.
        static HANDLES: [u8; 64] = [0; 64];
        self.devices.lock().push(device);
        let handle = HANDLES.as_ptr().wrapping_offset(device as isize).cast();
        if let Some(call) = self.callbacks.initialize {
            // SAFETY: these are the callback's parameters.
            unsafe { call(device, c"offsim x86-64".as_ptr(), handle, lookup, null()) };
        }
    }
}

impl Watcher for Tool {
    fn construct(&self, edge: Edge, construct: &Construct<'_>) {
        // `ompt_target_t`.
        let kind = match construct.action {
            Action::Launch(_) => 1,
            Action::Enter => 2,
            Action::Exit => 3,
            Action::Update => 4,
        };
        let (device, callbacks) = (construct.device.index().cast_signed(), &self.callbacks);
        // SAFETY: these are the callbacks' parameters, and the cells outlive the call.
        SCOPE.with(|Scope { task, target_task, target, caller, .. }| unsafe {
            if edge == Edge::Begin {
                task.set(callbacks.task_data.map_or(null_mut(), |get| get()));
                target_task.set(callbacks.target_task_data.map_or(null_mut(), |get| get()));
                // A tool of the EMI form gives the identity itself.
                target.set(if callbacks.target_emi.is_some() { 0 } else { self.new_id() });
                caller.set(loader::caller());
            }
            let at = endpoint(edge);
            if let Some(call) = callbacks.target_emi {
                call(
                    kind,
                    at,
                    device,
                    task.get(),
                    target_task.get(),
                    target.as_ptr(),
                    caller.get(),
                );
            } else if let Some(call) = callbacks.target {
                call(kind, at, device, task.get(), target.get(), caller.get());
            }
            if edge == Edge::End {
                target_task.set(null_mut());
                target.set(0);
                caller.set(null());
            }
        });
    }

    fn step(&self, device: u32, edge: Edge, step: &Step<'_>, construct: Option<&Construct<'_>>) {
        let device = device.cast_signed();
        let there = |address: DeviceAddr| (address.get(), device);
        match (*step, edge, construct.map(|construct| construct.action)) {
            (Step::Start { .. }, ..) => self.initialize(device),
            (Step::Stop, ..) => self.detach(),
            (Step::Load { image, code }, Edge::End, _) => {
                let (start, len) = (code.as_ptr().cast(), code.len());
                if let Some(call) = self.callbacks.load {
                    // SAFETY: these are the callback's parameters, for an image that has no file.
                    unsafe { call(device, null(), -1, null(), len, start, null(), image.0) };
                }
            }
            (Step::Unload { image }, ..) => {
                if let Some(call) = self.callbacks.unload {
                    // SAFETY: these are the callback's parameters.
                    unsafe { call(device, image.0) };
                }
            }
            (Step::Allocate { host: original, len, address, .. }, ..) => {
                let (from, to) =
                    (host(original.unwrap_or_default()), there(address.unwrap_or_default()));
                self.data_op(edge, Operation::Allocate, from, to, len);
            }
            (Step::Copy { way, host: section, address, .. }, ..) => {
                let (here, len) = (host(section.start()), section.shape().bytes());
                match way {
                    Way::ToDevice => {
                        self.data_op(edge, Operation::ToDevice, here, there(address), len);
                    }
                    Way::ToHost => {
                        self.data_op(edge, Operation::FromDevice, there(address), here, len);
                    }
                }
            }
            (Step::Attach { address, value, .. }, ..) => {
                let from = host(HostAddr::of(value));
                self.data_op(edge, Operation::ToDevice, from, there(address), ByteLen::POINTER);
            }
            (Step::Call { .. }, _, Some(Action::Launch(launch))) => self.submit(edge, launch.teams),
            (Step::Release { address }, ..) => {
                self.data_op(edge, Operation::Delete, there(address), (0, -1), ByteLen::ZERO);
            }
            _ => {}
        }
    }
}

/// An explicit association's start or end. A tool hears of those, but not of an image's own.
#[derive(Clone, Copy)]
pub(crate) enum Pairing {
    Associate(Span<HostAddr>, DeviceAddr),
    Disassociate(HostAddr),
}

impl Pairing {
    /// Runs `body`, which does this on `device`.
    pub(crate) fn around<T>(self, device: &Device, body: impl FnOnce() -> T) -> T {
        let Some(tool) = Runtime::get().and_then(|runtime| runtime.watchers.tool()) else {
            return body();
        };
        let (operation, span, address) = match self {
            Self::Associate(span, address) => (Operation::Associate, span, address),
            Self::Disassociate(start) => {
                let address = device.locate(start).ok().flatten().unwrap_or_default();
                (Operation::Disassociate, Span::empty(start), address)
            }
        };
        let there = (address.get(), device.index().cast_signed());
        let tell = |edge| tool.data_op(edge, operation, host(span.start()), there, span.len());
        tell(Edge::Begin);
        let outcome = body();
        tell(Edge::End);
        outcome
    }
}
