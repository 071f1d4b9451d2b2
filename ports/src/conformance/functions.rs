//! The sink's side of the suite.

use std::io::Write;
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
    RunFunction { name: "variable", body: &variable },
    RunFunction { name: "print", body: &print },
    RunFunction { name: "free_stack", body: &free_stack },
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

/// Takes `NAME=VALUE`. Returns whether that environment variable is set, and whether to that value.
fn variable(input: &[u8], output: &mut [u8]) -> usize {
    let (name, expected) = str::from_utf8(input).unwrap().split_once('=').unwrap();
    let value = std::env::var_os(name);
    echo(&[value.is_some().into(), value.is_some_and(|value| value == expected).into()], output)
}

/// Writes its input to standard output and error. Unlike `print!`, this is not captured in a test.
pub(super) fn print(text: &[u8], _: &mut [u8]) -> usize {
    let mut stdout = std::io::stdout();
    stdout.write_all(text).and_then(|()| stdout.flush()).unwrap();
    std::io::stderr().write_all(text).unwrap();
    0
}

/// Returns the number of bytes between its own frame and the end of the stack.
fn free_stack(_: &[u8], output: &mut [u8]) -> usize {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let here = (&raw const maps).addr();
    let starts = maps.lines().map(|line| line.split('-').next().unwrap());
    let starts = starts.map(|start| usize::from_str_radix(start, 16).unwrap());
    echo(&(here - starts.filter(|&start| start <= here).max().unwrap()).to_ne_bytes(), output)
}
