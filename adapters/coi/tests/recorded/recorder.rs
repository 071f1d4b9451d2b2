//! Building and steering the library in `recorder.cpp`.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use offsim_coi::{Coi, CoiSink};
use offsim_ports::conformance::functions;
use offsim_ports::{SinkPort, SinkProgram};
use parking_lot::{Mutex, MutexGuard};

use crate::common::device::Device;
use crate::common::reference;

/// It has the name that a sink asks the loader for.
const CORE: &str = "libcoi_device.so.0";
const FULL: &str = "full.so";

/// The one recorder, for as long as a test has it.
pub(crate) struct Recorder {
    library: MutexGuard<'static, Library>,
}

struct Library {
    folder: PathBuf,
    take: extern "C" fn() -> *const c_char,
    fail: unsafe extern "C" fn(*const c_char, c_int, u32),
    hold: extern "C" fn(bool),
    kill: extern "C" fn(),
    objects: extern "C" fn() -> usize,
}

fn build(folder: &Path) {
    let versions = "COI_1.0 { global: *; }; COI_2.0 {} COI_1.0;";
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(folder.join("versions"), versions).unwrap();
    let soname = format!("-Wl,-soname,{CORE}");
    for flags in [&["-o", CORE, &soname][..], &["-o", FULL, "-DOPTIONAL", CORE]] {
        let built = Command::new("g++")
            .args(["-std=c++17", "-shared", "-fPIC", "-pthread", "-Wl,--version-script=versions"])
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/recorder.cpp"))
            .args(["-DCOI_LIBRARY_VERSION=2", "-isystem"])
            .arg(reference::folder().join("include/coi"))
            .args(flags)
            .current_dir(folder)
            .status();
        assert!(built.unwrap().success());
    }
}

/// Loads the recorder, and serves the conformance suite's functions on a thread of this process.
#[allow(clippy::missing_transmute_annotations, reason = "each field has the type")]
fn load() -> Library {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("recorder");
    build(&folder);
    let path = CString::new(folder.join(CORE).to_str().unwrap()).unwrap();
    // SAFETY: the types are those in `recorder.cpp`, and every test is waiting for this function,
    // so none uses the environment.
    let (library, sink) = unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!handle.is_null());
        let find = |name: &CStr| libc::dlsym(handle, name.as_ptr());
        let library = Library {
            folder,
            take: std::mem::transmute(find(c"recorder_take")),
            fail: std::mem::transmute(find(c"recorder_fail")),
            hold: std::mem::transmute(find(c"recorder_hold")),
            kill: std::mem::transmute(find(c"recorder_kill")),
            objects: std::mem::transmute(find(c"recorder_objects")),
        };
        std::env::set_var("OFFSIM_COI_SINK", "0/2/any");
        (library, CoiSink::connect_unconditionally().unwrap())
    };
    // SAFETY: only these tests call the functions, and they send valid inputs.
    let functions = unsafe { functions() };
    std::thread::spawn(move || sink.serve(functions));
    while library.log() != ["COIPipelineStartExecutingRunFunctions"] {
        std::thread::yield_now();
    }
    library
}

impl Library {
    fn log(&self) -> Vec<String> {
        // SAFETY: the text lasts until the next call, which only the library's holder makes.
        let text = unsafe { CStr::from_ptr((self.take)()) }.to_str().unwrap();
        text.lines().map(|line| line.trim_end().to_owned()).collect()
    }
}

/// Any executable will do, since the recorder runs none.
pub(crate) fn program() -> SinkProgram {
    SinkProgram::new("any", "/bin/true".into(), Vec::new())
}

impl Recorder {
    pub(crate) fn take() -> Self {
        static LIBRARY: LazyLock<Mutex<Library>> = LazyLock::new(|| Mutex::new(load()));
        let recorder = Self { library: LIBRARY.lock() };
        recorder.fail("", 0, 0);
        recorder.library.log();
        recorder
    }

    /// A COI with multi-dimensional transfers and callbacks.
    pub(crate) fn port(&self) -> Coi {
        // SAFETY: the recorder is our own library, which keeps to COI's headers.
        unsafe { Coi::from_library(self.library.folder.join(FULL)) }
    }

    /// A COI without them.
    pub(crate) fn bare_port(&self) -> Coi {
        // SAFETY: the recorder is our own library, which keeps to COI's headers.
        unsafe { Coi::from_library(self.library.folder.join(CORE)) }
    }

    /// A process, whose start is not in the log.
    pub(crate) fn start(&self, port: Coi) -> Device {
        let device = Device::start(port, &program()).unwrap();
        self.calls("");
        device
    }

    /// Empties the log, which has no breach, and gives the lines that start with `prefix`.
    pub(crate) fn calls(&self, prefix: &str) -> Vec<String> {
        let mut log = self.library.log();
        assert_eq!(log.iter().find(|line| line.starts_with("BREACH")), None);
        log.retain(|line| line.starts_with(prefix));
        log
    }

    /// Makes one call of `function`, after `skipped` others, return `code`.
    pub(crate) fn fail(&self, function: &str, skipped: i32, code: u32) {
        // SAFETY: it copies the name.
        unsafe { (self.library.fail)(CString::new(function).unwrap().as_ptr(), skipped, code) };
    }

    /// While it is held, no copy or call starts.
    pub(crate) fn hold(&self, is_held: bool) {
        (self.library.hold)(is_held);
    }

    pub(crate) fn kill(&self) {
        (self.library.kill)();
    }

    /// The number of processes, pipelines and buffers.
    pub(crate) fn objects(&self) -> usize {
        (self.library.objects)()
    }
}

/// Every test keeps COI's rules, and leaves nothing behind.
impl Drop for Recorder {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.calls("");
            assert_eq!(self.objects(), 0);
        }
    }
}
