//! This library as a device in the host's own process.

use std::ffi::c_int;
use std::sync::OnceLock;

use offsim_domain::HostAddr;
use offsim_domain::wire::RUN_FUNCTION;
use offsim_ports::RunFunction;
use offsim_runtime_sink::answer;
use offsim_sim_device::ResidentSink;

use crate::device::OpenMpKernels;
use crate::elf;
use crate::libomp::DeviceThreads;

static KERNELS: OnceLock<OpenMpKernels> = OnceLock::new();

/// The sink. It finds libomp now, since a device's threads must not wait for the loader's lock.
pub(crate) fn sink() -> &'static ResidentSink {
    static SINK: ResidentSink =
        ResidentSink { functions: &[RunFunction { name: RUN_FUNCTION, body: &run }], adapt_image };
    KERNELS.get_or_init(|| OpenMpKernels::new(DeviceThreads::find()));
    &SINK
}

fn run(request: &[u8], reply: &mut [u8]) -> usize {
    // SAFETY: requests come from this library's host side, through an `unsafe` call that vouches
    // for them.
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
