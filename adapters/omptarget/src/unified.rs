//! This library as a unified device: one that runs in the host's own process.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use offsim_backend::simulator::UnifiedSink;
use offsim_domain::HostAddr;
use offsim_domain::wire::RUN_FUNCTION;
use offsim_ports::RunFunction;
use offsim_runtime_host::get_or_race;
use offsim_runtime_sink::answer;

use crate::kernels::OpenMpKernels;
use crate::libomp::DeviceThreads;
use crate::{elf, indirect};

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

/// The functions whose answers depend on the device that calls them.
#[derive(Clone, Copy)]
struct DeviceFunctions {
    number: extern "C" fn() -> c_int,
    translate: extern "C" fn(*mut c_void) -> *mut c_void,
}

/// The process's own routines would answer as the host. Each device has a copy of the image, so
/// that copy can be bound to the device's answers, whichever thread asks.
fn adapt_image(image: &mut [u8], device: u32) {
    let DeviceFunctions { number, translate } = FUNCTIONS[device as usize / 8][device as usize % 8];
    elf::bind(image, "omp_get_device_num", HostAddr::of(number as *const ()));
    elf::bind(image, indirect::LOOKUP, HostAddr::of(translate as *const ()));
    // The first device's number is the zero that this routine must return.
    elf::bind(image, "omp_is_initial_device", HostAddr::of(FUNCTIONS[0][0].number as *const ()));
}

/// The functions of each of the 64 devices that there can be.
static FUNCTIONS: [[DeviceFunctions; 8]; 8] = [
    row::<0>(),
    row::<1>(),
    row::<2>(),
    row::<3>(),
    row::<4>(),
    row::<5>(),
    row::<6>(),
    row::<7>(),
];

const fn row<const R: u8>() -> [DeviceFunctions; 8] {
    const fn at<const ROW: u8, const COLUMN: u8>() -> DeviceFunctions {
        DeviceFunctions { number: number::<ROW, COLUMN>, translate: translate::<ROW, COLUMN> }
    }
    extern "C" fn number<const ROW: u8, const COLUMN: u8>() -> c_int {
        (8 * ROW + COLUMN).into()
    }
    extern "C" fn translate<const ROW: u8, const COLUMN: u8>(pointer: *mut c_void) -> *mut c_void {
        indirect::translate((8 * ROW + COLUMN).into(), pointer)
    }
    [
        at::<R, 0>(),
        at::<R, 1>(),
        at::<R, 2>(),
        at::<R, 3>(),
        at::<R, 4>(),
        at::<R, 5>(),
        at::<R, 6>(),
        at::<R, 7>(),
    ]
}
