//! What the compiler emits for an offload: it acquires a device, and then offloads to it.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use offsim_domain::intel::Rules;
use offsim_liboffload_shared::descriptors::VarDesc;
use offsim_liboffload_shared::libc_support::{array, say};

use crate::handle::{Handle, TASK_CALLBACK, TaskCallback, acquire};
use crate::problem::Code;
use crate::request::RawRequest;
use crate::runtime::Runtime;
use crate::statement::{Statement, Status};

const TARGET_MIC: c_int = 2;

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn __offload_target_acquire(
    target: c_int,
    device: c_int,
    is_optional: c_int,
    status: *mut Status,
    file: *const c_char,
    line: u64,
) -> Option<Box<Handle>> {
    // SAFETY: the older call has the same parameters as the newer one, without the stream.
    unsafe { __offload_target_acquire2(target, device, is_optional, status, file, line, None) }
}

/// OpenMP's form. With no devices at all, its regions run on the host.
#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_target_acquire1(
    device: Option<&c_int>,
    file: *const c_char,
    line: u64,
) -> Option<Box<Handle>> {
    // SAFETY: there is no status block, and the compiler passes its file's name as a string
    // literal.
    let statement = unsafe { Statement::new(false, null_mut(), file, line) };
    let default = || Runtime::get().map_or(0, |runtime| runtime.default_device.load(Relaxed));
    if Runtime::host().is_ok_and(|host| host.device_count() == 0) {
        return None;
    }
    acquire(statement, Rules::OpenMp, device.copied().unwrap_or_else(default), 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_target_acquire2(
    target: c_int,
    device: c_int,
    is_optional: c_int,
    status: *mut Status,
    file: *const c_char,
    line: u64,
    stream: Option<&i64>,
) -> Option<Box<Handle>> {
    // SAFETY: the compiler passes its file's name as a string literal. By the ABI, `status` is null
    // or the program's block, which is kept and left alone until the offload is over.
    let statement = unsafe { Statement::new(is_optional != 0, status, file, line) };
    if target != TARGET_MIC {
        statement.set_result(Code::Disabled);
        return None;
    }
    acquire(statement, Rules::Intel, device, stream.copied().unwrap_or(0))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_offload3(
    handle: Option<Box<Handle>>,
    entry: *const c_char,
    is_empty: c_int,
    var_count: c_int,
    vars: *const VarDesc,
    names: *const [*const c_char; 2],
    wait_count: c_int,
    waits: *const *const c_void,
    signal: *const *const c_void,
    routine: c_int,
    frame: *const c_void,
    flags: u32,
    stream: *const i64,
) -> c_int {
    let Some(handle) = handle else {
        say("warning", "an offload is refused: its handle is null, so it has no device");
        return 0;
    };
    let (is_empty, vars, waits, frame) =
        (is_empty != 0, (vars, var_count), (waits, wait_count), (frame, routine));
    let request = RawRequest { entry, is_empty, vars, names, waits, signal, frame, flags, stream };
    // SAFETY: the ABI gives each parameter the meaning that `read` assumes, for the whole call.
    let request = unsafe { request.read() };
    // SAFETY: the compiler made the descriptors and the entry from the same statement, and the
    // program must keep the variables of a queued offload alive until it has waited for that.
    unsafe { handle.run(&request) }.into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_offload2(
    handle: Option<Box<Handle>>,
    entry: *const c_char,
    is_empty: c_int,
    var_count: c_int,
    vars: *const VarDesc,
    names: *const [*const c_char; 2],
    wait_count: c_int,
    waits: *const *const c_void,
    signal: *const *const c_void,
    routine: c_int,
    frame: *const c_void,
) -> c_int {
    // SAFETY: the older call's parameters have the meanings that the newer one requires. It has no
    // flags, and a null stream is allowed.
    unsafe {
        __offload_offload3(
            handle,
            entry,
            is_empty,
            var_count,
            vars,
            names,
            wait_count,
            waits,
            signal,
            routine,
            frame,
            0,
            null(),
        )
    }
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn __offload_offload1(
    handle: Option<Box<Handle>>,
    entry: *const c_char,
    is_empty: c_int,
    var_count: c_int,
    vars: *const VarDesc,
    names: *const [*const c_char; 2],
    wait_count: c_int,
    waits: *const *const c_void,
    signal: *const *const c_void,
) -> c_int {
    // SAFETY: the older call's parameters have the meanings that the newer one requires. It has no
    // stack buffer, and the frame's address is never followed.
    unsafe {
        __offload_offload2(
            handle,
            entry,
            is_empty,
            var_count,
            vars,
            names,
            wait_count,
            waits,
            signal,
            0,
            null(),
        )
    }
}

/// The oldest form, in which a null tag means no tag. It has two more parameters, which are not
/// read.
#[unsafe(no_mangle)]
unsafe extern "C" fn __offload_offload(
    handle: Option<Box<Handle>>,
    entry: *const c_char,
    is_empty: c_int,
    var_count: c_int,
    vars: *const VarDesc,
    names: *const [*const c_char; 2],
    wait_count: c_int,
    waits: *const *const c_void,
    tag: *const c_void,
) -> c_int {
    let signal = if tag.is_null() { null() } else { &raw const tag };
    // SAFETY: by the ABI `waits` is null or has `wait_count` tags. The filtered list and `tag`
    // outlive the call, and the other parameters have the meanings that the newer call requires.
    unsafe {
        let waits =
            array(waits, wait_count).unwrap_or_default().iter().filter(|tag| !tag.is_null());
        let waits: Vec<_> = waits.copied().collect();
        let wait_count = (waits.len() as u32).cast_signed();
        __offload_offload1(
            handle,
            entry,
            is_empty,
            var_count,
            vars,
            names,
            wait_count,
            waits.as_ptr(),
            signal,
        )
    }
}

/// Numbers the calls of functions that offload, for their stack buffers.
#[unsafe(no_mangle)]
extern "C" fn __offload_offload_call_count() -> c_int {
    static COUNT: AtomicI32 = AtomicI32::new(0);
    COUNT.fetch_add(1, Relaxed).wrapping_add(1)
}

#[unsafe(no_mangle)]
extern "C" fn __offload_register_task_callback(callback: Option<TaskCallback>) {
    *TASK_CALLBACK.lock() = callback;
}
