//! This library as a unified device: one that runs in the host's own process.

use std::ffi::c_int;
use std::sync::OnceLock;

use offsim_backend::simulator::UnifiedSink;
use offsim_domain::HostAddr;
use offsim_domain::wire::RUN_FUNCTION;
use offsim_ports::RunFunction;
use offsim_runtime_host::get_or_race;
use offsim_runtime_sink::answer;

use crate::elf;
use crate::kernels::OpenMpKernels;
use crate::libomp::DeviceThreads;

static KERNELS: OnceLock<OpenMpKernels> = OnceLock::new();

/// The device's side of the port. libomp is looked up now, since a device's threads must not wait for the loader's lock.
pub(crate) fn sink() -> &'static UnifiedSink {
    static SINK: UnifiedSink =
        UnifiedSink { functions: &[RunFunction { name: RUN_FUNCTION, body: &run }], adapt_image };
    get_or_race(&KERNELS, || OpenMpKernels::new(DeviceThreads::find()));
    &SINK
}

fn run(request: &[u8], reply: &mut [u8]) -> usize {
    // SAFETY: only this library's own runtime holds the port, so each request is one that its host
    // side has written. A unified device has the host's addresses.
    unsafe { answer(KERNELS.wait(), request, reply) }
}

type Query = extern "C" fn() -> c_int;

/// The process's own routines would answer as the host. Each device has a copy of the image, so
/// that copy can be bound to the device's answers, whichever thread asks.
fn adapt_image(image: &mut [u8], device: u32) {
    let address = |number: usize| HostAddr::of(NUMBERS[number / 8][number % 8] as *const ());
    elf::bind(image, "omp_get_device_num", address(device as usize));
    elf::bind(image, "omp_is_initial_device", address(0));
}

/// A function that returns each of the 64 device numbers.
static NUMBERS: [[Query; 8]; 8] = [
    row::<0>(),
    row::<1>(),
    row::<2>(),
    row::<3>(),
    row::<4>(),
    row::<5>(),
    row::<6>(),
    row::<7>(),
];

const fn row<const R: c_int>() -> [Query; 8] {
    extern "C" fn at<const ROW: c_int, const COLUMN: c_int>() -> c_int {
        8 * ROW + COLUMN
    }
    [at::<R, 0>, at::<R, 1>, at::<R, 2>, at::<R, 3>, at::<R, 4>, at::<R, 5>, at::<R, 6>, at::<R, 7>]
}
