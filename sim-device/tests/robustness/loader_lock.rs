//! A library's constructor holds the loader's lock, and may use a device that another thread is
//! loading an image into.

use std::io::Write;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use offsim_linux::library::{Binding, Library};
use offsim_linux::process::exit_immediately;
use offsim_linux::thread::spawn_quiet;
use offsim_ports::{CoiPort, PipelineOptions};
use offsim_sim_device::{Placement, UnifiedSink};

use crate::device::{Device, compile};

static IMAGE: LazyLock<Vec<u8>> = LazyLock::new(|| compile("int global;"));
static DEVICE: OnceLock<Device> = OnceLock::new();

static STEP: AtomicU8 = AtomicU8::new(0);
const CONSTRUCTOR_RUNS: u8 = 1;
const OTHER_THREAD_LOADS: u8 = 2;
const CONSTRUCTOR_RETURNS: u8 = 3;
const OTHER_THREAD_IS_DONE: u8 = 4;

/// A deadlock on the loader's lock would also hang a panic, `eprintln!` and `exit`.
fn wait_for(step: u8) {
    let start = Instant::now();
    while STEP.load(SeqCst) < step {
        if start.elapsed() > Duration::from_secs(20) {
            let _ = writeln!(std::io::stderr(), "the threads are deadlocked before step {step}");
            exit_immediately(1);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

extern "C" fn in_constructor() {
    STEP.store(CONSTRUCTOR_RUNS, SeqCst);
    wait_for(OTHER_THREAD_LOADS);
    let Device { port, process } = DEVICE.wait();
    let library = port.load_library(process, &IMAGE).unwrap();
    port.find_symbol(process, &library, b"global").unwrap();
    port.create_pipeline(process, &PipelineOptions::default()).unwrap();
    port.unload_library(process, library).unwrap();
    STEP.store(CONSTRUCTOR_RETURNS, SeqCst);
}

#[test]
fn a_constructor_uses_a_unified_device_while_another_thread_loads_an_image() {
    static SINK: UnifiedSink = UnifiedSink {
        functions: &[],
        adapt_image: |_, _| _ = STEP.fetch_max(OTHER_THREAD_LOADS, SeqCst),
    };
    let Device { port, process } =
        DEVICE.get_or_init(|| Device::start(|| Placement::Unified(&SINK), false));
    let (image, callback) = (&*IMAGE, (in_constructor as *const ()).expose_provenance());
    let caller = compile(&format!(
        "__attribute__((constructor)) void f() {{ ((void (*)()){callback})(); }}"
    ));
    spawn_quiet(c"watchdog", None, || {
        wait_for(OTHER_THREAD_LOADS);
        wait_for(CONSTRUCTOR_RETURNS);
    })
    .unwrap();
    spawn_quiet(c"loader", None, move || {
        wait_for(CONSTRUCTOR_RUNS);
        port.load_library(process, image).unwrap();
        STEP.store(OTHER_THREAD_IS_DONE, SeqCst);
    })
    .unwrap();
    // SAFETY: the constructor only calls `in_constructor`.
    unsafe { Library::from_bytes(&caller, Binding::Local) }.unwrap();
    wait_for(OTHER_THREAD_IS_DONE);
}
