//! A device: the program's executable, run a second time and taken over before its own code starts.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use offsim_domain::intel::Environment;
use offsim_domain::wire::{Failure, Words};
use offsim_domain::{Address, DeviceAddr};
use offsim_linux::library::{Binding, Library, Symbol};
use offsim_linux::sync::Mutex;
use offsim_linux::{modules, stdio};
use offsim_openmp_shared::{identity, listeners, shape};
use offsim_ports::{SinkPort, SinkProgram};
use offsim_runtime_host::openmp::DeviceIdentity;
use offsim_runtime_sink::{Kernels, call_with_words, serve};
use smallvec::SmallVec;

use crate::libgomp::Libgomp;
use crate::wrappers;

const SINK_NAME: &str = "gomp";
/// The variables by which the loader finds this library. The program may have changed them since.
const LOADER_VARIABLES: [&str; 2] = ["LD_AUDIT", "OFFSIM_LIBGOMP"];
/// The libraries that kernels use, and whose constructors may be due after this library's.
const LANGUAGE_LIBRARIES: [&str; 2] = ["libstdc++.so.6", "libgfortran.so.5"];

/// The program of the device with this number. It has `libgomp` preloaded, since the executable itself
/// may not need it, and the loader module then puts this library in front.
pub(crate) fn program(libgomp: &Path, number: u32) -> SinkProgram {
    let mut variables: Environment = std::env::vars_os().collect();
    variables.extend(offsim_linux::process::initial_variables(&LOADER_VARIABLES));
    variables
        .extend(shape::variables().into_iter().map(|(name, value)| (name.into(), value.into())));
    // OpenMP's settings for all devices, and then for this one, take the place of the host's.
    for suffix in ["_DEV".to_owned(), format!("_DEV_{number}")] {
        let own = variables.iter().filter_map(|(name, value)| {
            let plain = name.to_str()?.strip_suffix(&suffix).filter(|it| it.starts_with("OMP_"))?;
            Some((OsString::from(plain), value.clone()))
        });
        variables.extend(own.collect::<Vec<_>>());
    }
    // The host has shown these already.
    variables.remove(OsStr::new("OMP_DISPLAY_ENV"));
    variables
        .entry("LD_PRELOAD".into())
        .or_default()
        .extend([OsStr::new(":"), libgomp.as_os_str()]);

    let mut program = SinkProgram::in_this_executable(SINK_NAME);
    program.environment = Some(variables);
    program
}

/// How the host names one of its files to a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileName<'a> {
    /// It differs if the host has closed the file and opened it again.
    pub(crate) generation: u64,
    /// It is empty for the executable.
    pub(crate) path: &'a [u8],
}

impl<'a> FileName<'a> {
    pub(crate) fn encode(self) -> Vec<u8> {
        [&self.generation.to_ne_bytes(), self.path].concat()
    }

    fn decode(name: &'a [u8]) -> Option<Self> {
        let (generation, path) = name.split_first_chunk()?;
        Some(Self { generation: u64::from_ne_bytes(*generation), path })
    }
}

/// Serves the host for good, if it has started this process as a device.
pub(crate) fn take_over() {
    // SAFETY: only a device has the variable that makes this connect. There the library is loaded
    // with the executable, so no thread of the program's is running yet.
    let Some(sink) = (unsafe { offsim_backend::connect(SINK_NAME) }) else { return };
    identity::set(DeviceIdentity { index: sink.engine_index(), count: sink.engine_count() });
    stdio::buffer_by_line();
    // Opening a library runs its constructors, if they are still due.
    for library in LANGUAGE_LIBRARIES.into_iter().filter_map(Library::already_loaded) {
        library.leak();
    }
    if let Some(start_hooks) = Symbol::global(c"__asan_init") {
        // SAFETY: the function takes nothing. An instrumented executable's constructors would call it.
        unsafe { start_hooks.function::<extern "C" fn()>()() };
    }
    // SAFETY: only this library's host side starts a sink of this name, and a backend's sink passes
    // on only what that host sent.
    unsafe { serve(sink, &GccKernels::default()) }
}

#[derive(Default)]
struct GccKernels {
    /// The libraries that the host has asked for, by their paths, with their generations.
    libraries: Mutex<HashMap<Vec<u8>, (u64, Library)>>,
}

impl Kernels for GccKernels {
    /// Opens one of the host's files, and gives the start of its code.
    unsafe fn find_static(&self, name: &[u8]) -> Option<u64> {
        let FileName { generation, path } = FileName::decode(name)?;
        if path.is_empty() {
            return Some(modules::executable().code.start);
        }
        let open =
            self.libraries.lock().remove(path).filter(|it| it.0 == generation).map(|it| it.1);
        // SAFETY: the host has loaded the same file, and run its constructors.
        let load = || unsafe { Library::open(OsStr::from_bytes(path), Binding::Global) }.ok();
        let library = open.or_else(load)?;
        let file = library.path();
        self.libraries.lock().insert(path.into(), (generation, library));
        modules::find_map(|module| (module.path() == file).then(|| module.code().start))
    }

    #[inline]
    unsafe fn run_words(&self, call: Words<'_>) -> Result<(), Failure> {
        let libgomp = Libgomp::get().map_err(|_| Failure::Refused("libgomp is too old".into()))?;
        let mut words = SmallVec::<[u64; 128]>::from_elem(0, call.arguments.len() + 1);
        // Values in the array may need the alignment of two words.
        let lead = words.as_ptr().addr() / 8 % 2;
        let array = &mut words[lead..lead + call.arguments.len()];
        let address = DeviceAddr::new(array.as_mut_ptr().expose_provenance() as u64);
        call.lay_out(array, address)?;
        libgomp.run_in_task(call.thread_limit, || {
            // SAFETY: the host has found the kernel in this process's copy of its file, and has sent
            // the words that the compiler listed for it.
            let kernel =
                || unsafe { call_with_words(call.function, &[address.get().to_ne_bytes()]) };
            listeners::run_kernel(wrappers::wrap, kernel);
        });
        stdio::flush_pending();
        Ok(())
    }
}
