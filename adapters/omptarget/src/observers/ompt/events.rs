//! Which callback each construct, step and explicit association is, and with which arguments.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use offsim_domain::operation::Operation;
use offsim_domain::plan::Way;
use offsim_domain::source::Verb;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr};
use offsim_ports::observer::{Edge, Origin, Step};

use super::Tool;
use super::callbacks::{Data, Pointer};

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
enum DataOp {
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

/// Where the program's call of this library returns to.
fn return_address() -> Pointer {
    offsim_linux::stack::caller_of_this_module()
        .map_or(null(), |it| HostAddr::new(it).as_ptr::<c_void>().cast_const())
}

impl Tool {
    fn data_op(&self, edge: Edge, operation: DataOp, from: Side, to: Side, len: ByteLen) {
        let (kind, (from, source), (to, target), len) = (operation as c_int, from, to, len.get());
        SCOPE.with(|scope| {
            let caller = || {
                Some(scope.caller.get()).filter(|it| !it.is_null()).unwrap_or_else(return_address)
            };
            let (task, data, id) =
                (scope.target_task.get(), scope.target.as_ptr(), scope.operation.as_ptr());
            // SAFETY: the arguments are those that OMPT specifies, and the cells that the tool may
            // write to belong to this thread.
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
        // SAFETY: the arguments are those that OMPT specifies, and the cells that the tool may
        // write to belong to this thread.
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
        /// The address of each of these bytes stands for one device.
        static HANDLES: [u8; 64] = [0; 64];
        self.devices.lock().push(device);
        let handle = HANDLES.as_ptr().wrapping_offset(device as isize).cast();
        if let Some(call) = self.callbacks.initialize {
            // SAFETY: the name is a C string, the handle is never read, and OMPT allows no documentation.
            unsafe { call(device, c"offsim x86-64".as_ptr(), handle, lookup, null()) };
        }
    }

    pub(crate) fn operation(&self, device: u32, edge: Edge, operation: &Operation) {
        // These are the values of `ompt_target_t`.
        let kind = match operation.directive.verb {
            Verb::Target => 1,
            Verb::Enter => 2,
            Verb::Exit => 3,
            Verb::Update => 4,
            Verb::Offload | Verb::Routine => return,
        };
        let (device, callbacks) = (device.cast_signed(), &self.callbacks);
        // SAFETY: the arguments are those that OMPT specifies, and the cells that the tool may
        // write to belong to this thread.
        SCOPE.with(|Scope { task, target_task, target, caller, .. }| unsafe {
            if edge == Edge::Begin {
                task.set(callbacks.task_data.map_or(null_mut(), |get| get()));
                target_task.set(callbacks.target_task_data.map_or(null_mut(), |get| get()));
                // A tool of the EMI form gives the identity itself.
                target.set(if callbacks.target_emi.is_some() { 0 } else { self.new_id() });
                caller.set(return_address());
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

    pub(crate) fn step(
        &self,
        Origin { device, operation }: Origin<'_>,
        edge: Edge,
        step: &Step<'_>,
    ) {
        let device = device.cast_signed();
        let host = |address: HostAddr| (address.get(), self.host);
        let there = |address: DeviceAddr| (address.get(), device);
        match (*step, edge, operation.and_then(|it| it.launch.as_ref())) {
            (Step::Start { .. }, ..) => self.initialize(device),
            (Step::Stop, ..) => self.detach(),
            (Step::Load { image, code }, Edge::End, _) => {
                let (start, len) = (code.as_ptr().cast(), code.len());
                if let Some(call) = self.callbacks.load {
                    // SAFETY: OMPT allows a null file name, and the image's bytes outlive the call.
                    unsafe { call(device, null(), -1, null(), len, start, null(), image.0) };
                }
            }
            (Step::Unload { image }, ..) => {
                if let Some(call) = self.callbacks.unload {
                    // SAFETY: the callback takes two plain numbers, which the tool got when the image loaded.
                    unsafe { call(device, image.0) };
                }
            }
            (Step::Allocate { host: original, len, address, .. }, ..) => {
                let (from, to) =
                    (host(original.unwrap_or_default()), there(address.unwrap_or_default()));
                self.data_op(edge, DataOp::Allocate, from, to, len);
            }
            (Step::Copy { way, host: section, address, .. }, ..) => {
                let (here, len) = (host(section.start()), section.shape().bytes());
                match way {
                    Way::ToDevice => {
                        self.data_op(edge, DataOp::ToDevice, here, there(address), len);
                    }
                    Way::ToHost => {
                        self.data_op(edge, DataOp::FromDevice, there(address), here, len);
                    }
                }
            }
            (Step::Attach { address, value, .. }, ..) => {
                let from = host(HostAddr::of(value));
                self.data_op(edge, DataOp::ToDevice, from, there(address), ByteLen::POINTER);
            }
            (Step::Associate { host: span, address }, ..) => {
                self.data_op(
                    edge,
                    DataOp::Associate,
                    host(span.start()),
                    there(address),
                    span.len(),
                );
            }
            (Step::Disassociate { host: start, address }, ..) => {
                self.data_op(
                    edge,
                    DataOp::Disassociate,
                    host(start),
                    there(address),
                    ByteLen::ZERO,
                );
            }
            (Step::Call { .. }, _, Some(launch)) => self.submit(edge, launch.teams),
            (Step::Release { address }, ..) => {
                self.data_op(edge, DataOp::Delete, there(address), (0, -1), ByteLen::ZERO);
            }
            _ => {}
        }
    }
}
