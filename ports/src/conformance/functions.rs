//! The sink's side of the suite.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use crate::RunFunction;

/// C source of the shared library that the suite loads.
pub const LIBRARY_SOURCE: &str = "\
int initialized[4] = {1, 2, 3, 4};
int constructed;
__attribute__((constructor)) static void construct(void) { constructed = 7; }
";

/// The functions that a backend's test sink must serve.
///
/// # Safety
/// One of them writes to the address in its input. They must be given only the inputs that the
/// suite's tests pass to the same backend's port, so safe code cannot get at them:
///
/// ```compile_fail,E0133
/// let increment = offsim_ports::conformance::functions()[2];
/// (increment.body)(&[1; 16], &mut []);
/// ```
pub const unsafe fn functions() -> &'static [RunFunction<'static>] {
    ALL
}

/// The same functions as [`functions`] returns, with the same conditions.
#[deprecated(note = "it lets safe code write to any address; use the `unsafe` call `functions()`")]
pub const FUNCTIONS: &[RunFunction<'static>] = ALL;

const ALL: &[RunFunction<'static>] = &[
    RunFunction { name: "echo", body: &echo },
    RunFunction { name: "count", body: &count },
    RunFunction { name: "increment", body: &increment },
    RunFunction { name: "wait_for_gate", body: &wait_for_gate },
    RunFunction { name: "open_gate", body: &open_gate },
    RunFunction { name: "parallelism", body: &parallelism },
    RunFunction { name: "exit", body: &exit },
];

pub(super) static COUNTER: AtomicU64 = AtomicU64::new(0);
static GATE_IS_OPEN: AtomicBool = AtomicBool::new(false);

fn echo(input: &[u8], output: &mut [u8]) -> usize {
    output[..input.len()].copy_from_slice(input);
    input.len()
}

/// Returns the number of earlier calls.
fn count(_: &[u8], output: &mut [u8]) -> usize {
    echo(&COUNTER.fetch_add(1, SeqCst).to_ne_bytes(), output)
}

/// Takes an address and a length, and adds one to each byte there.
fn increment(input: &[u8], _: &mut [u8]) -> usize {
    let [address, len] = [0, 1].map(|at| usize::from_ne_bytes(input.as_chunks().0[at]));
    // SAFETY: whoever called `functions` passes on only the suite's inputs, and the suite names a
    // live buffer of this length, on which it has no other work pending.
    let bytes = unsafe { std::slice::from_raw_parts_mut(address as *mut u8, len) };
    for byte in bytes {
        *byte = byte.wrapping_add(1);
    }
    0
}

fn wait_for_gate(_: &[u8], _: &mut [u8]) -> usize {
    while !GATE_IS_OPEN.load(SeqCst) {
        std::thread::sleep(Duration::from_millis(1));
    }
    0
}

fn open_gate(_: &[u8], _: &mut [u8]) -> usize {
    GATE_IS_OPEN.store(true, SeqCst);
    0
}

/// Returns the number of hardware threads that the calling pipeline may use.
fn parallelism(_: &[u8], output: &mut [u8]) -> usize {
    echo(&std::thread::available_parallelism().unwrap().get().to_ne_bytes(), output)
}

fn exit(_: &[u8], _: &mut [u8]) -> usize {
    std::process::exit(3)
}
