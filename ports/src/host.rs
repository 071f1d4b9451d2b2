//! The host's view of a device.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use offsim_domain::intel::Environment;
use offsim_domain::plan::Layout;
use offsim_domain::section::Section;
use offsim_domain::{ByteLen, CpuMask, DeviceAddr, HostAddr, Offset, Span};

use crate::{CoiError, Extensions, Inspector};

/// The most bytes that a run function's input, or its output, may have.
pub const MAX_MESSAGE: usize = 32 * 1024;

/// Which requests a backend accepts beyond the minimum. The runtime works around each one that is
/// `false`, so a new backend can start from the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// [`CoiPort::write`] and [`CoiPort::read`] take sections that are not contiguous.
    pub strided_copies: bool,
    /// Copies and calls wait for the events in their `after` lists, which must otherwise be empty.
    pub event_dependencies: bool,
    /// A pipeline can be confined to some of the device's threads.
    pub cpu_masks: bool,
}

/// How a pipeline runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PipelineOptions {
    /// The hardware threads on which the pipeline, and any thread that it starts, may run. Each
    /// number is below [`EngineInfo::threads`], and there is at least one. `None` allows all.
    pub cpus: Option<CpuMask>,
}

/// A description of a device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EngineInfo {
    /// What kind of device it is.
    pub name: String,
    /// The total size that its buffers may have.
    pub memory: ByteLen,
    /// The number of threads that it runs at once.
    pub threads: u32,
}

impl EngineInfo {
    /// Describes a device by its kind, the size of its memory and its number of threads.
    pub fn new(name: impl Into<String>, memory: ByteLen, threads: u32) -> Self {
        Self { name: name.into(), memory, threads }
    }
}

/// The program that runs on a device and serves its [`SinkPort`](crate::SinkPort).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SinkProgram {
    /// The name of the sink to start. One executable may hold several.
    pub name: String,
    /// The executable.
    pub executable: PathBuf,
    /// The program's arguments, without its own name.
    pub arguments: Vec<OsString>,
    /// The program's whole environment. By default it inherits the host's.
    pub environment: Option<Environment>,
    /// The size of each pipeline's stack. By default the backend chooses.
    pub stack_size: Option<ByteLen>,
    /// Whether the program writes to the host's standard output and error, as it does by default.
    /// Otherwise its output is discarded.
    pub shows_output: bool,
    /// Whether the program's libraries may use one another's symbols, and may refer to missing
    /// functions that they never call. By default each library must be complete.
    pub shares_symbols: bool,
    /// Whether the checker wants an [`Inspector`] for the process, if the backend has one.
    pub is_inspected: bool,
}

impl SinkProgram {
    /// The sink called `name` in `executable`.
    pub fn new(name: &str, executable: PathBuf, arguments: Vec<OsString>) -> Self {
        Self {
            name: name.to_owned(),
            executable,
            arguments,
            environment: None,
            stack_size: None,
            shows_output: true,
            shares_symbols: false,
            is_inspected: false,
        }
    }

    /// The sink called `name` in the executable that is running now.
    pub fn in_this_executable(name: &str) -> Self {
        Self::new(name, "/proc/self/exe".into(), Vec::new())
    }
}

/// A family of devices, as the host sees it.
///
/// The nouns are those of Intel's COI. An *engine* is a device. A *process* is the program that
/// runs on it, which is also called the *sink*. A *pipeline* is a thread in that process with a
/// queue of calls.
///
/// # Order
/// A pipeline runs its functions one at a time, in order. Nothing else is ordered, unless work
/// lists in `after` the events that must fire before it starts. An event fires whether its work
/// succeeded or failed, and [`wait`](Self::wait) or [`poll`](Self::poll) tells which.
///
/// offsim's own runtime orders work on host threads: it passes an empty `after`, and it waits
/// instead of polling. The two are for programs that drive a port directly, as code that was
/// written for COI does, and for the conformance suite, which needs `poll` to show that blocked
/// work has not started. A backend must implement `poll`. It may ignore `after` unless it claims
/// [`Capabilities::event_dependencies`].
///
/// # Death
/// A process may die at any moment. Every event then fires, and from then on every call that
/// needs the process returns [`CoiError::ProcessDied`]. No call waits for a dead process.
///
/// # Handles
/// Libraries, functions, buffers, pipelines and events are used only with the process that made
/// them, and are released when it is dropped.
///
/// # Memory safety
/// Only the methods that use the host's memory are `unsafe`. No misuse of the others may cause
/// undefined behaviour in the host's process, which puts two duties on a backend:
///
/// - A buffer can be cloned, so safe code can destroy it twice, or use it after it is destroyed.
///   The backend may then refuse, panic, or mix up the contents of the device's buffers. It must
///   not free or touch memory that the host uses for anything else.
/// - [`load_library`](Self::load_library) and [`unload_library`](Self::unload_library) run
///   whatever code an image holds, and [`wrap_memory`](Self::wrap_memory) accepts any address.
///   That is harmless to the host only while the device is another process. A backend that puts a
///   device [in the host's process](crate::UnifiedMemory) must make that choice an `unsafe` call,
///   whose caller promises to load only sound images.
pub trait CoiPort: Send + Sync + 'static {
    /// A device.
    type Engine: Send + Sync;
    /// A program that runs on a device. Dropping the handle stops the program.
    type Process: Send + Sync;
    /// A shared library that is loaded in a process.
    type Library: Send + Sync;
    /// A [`RunFunction`](crate::RunFunction) of a process.
    type Function: Send + Sync;
    /// Memory in a process. A clone is another handle to the same memory.
    type Buffer: Clone + Send + Sync;
    /// A thread in a process, and its queue of calls.
    type Pipeline: Send;
    /// The completion of a copy or a call.
    type Event: Clone + Send + Sync;

    /// Which forms of copies, dependencies and pipelines this backend accepts.
    fn capabilities(&self) -> Capabilities;

    /// The optional traits that this backend implements. By default there are none.
    #[inline]
    fn extensions(&self) -> Extensions<'_, Self::Process> {
        Extensions::none()
    }

    /// The number of devices.
    fn engine_count(&self) -> u32;

    /// The device at `index`.
    fn engine(&self, index: u32) -> Result<Self::Engine, CoiError>;

    /// Describes a device.
    fn engine_info(&self, engine: &Self::Engine) -> Result<EngineInfo, CoiError>;

    /// Starts `program` on a device. The new process has none of the host's data.
    fn create_process(
        &self,
        engine: &Self::Engine,
        program: &SinkProgram,
    ) -> Result<Self::Process, CoiError>;

    /// Returns an error if the process is known to be unusable. The runtime asks before every
    /// offload, so this should be cheap and take no lock.
    fn check_process(&self, process: &Self::Process) -> Result<(), CoiError>;

    /// Stops a process, in an orderly way if it is idle, and returns once it is gone. It borrows
    /// the process because a host may exit while its other threads are still offloading.
    fn stop_process(&self, process: &Self::Process);

    /// Loads the shared library whose bytes are `image`, and runs its constructors.
    fn load_library(
        &self,
        process: &Self::Process,
        image: &[u8],
    ) -> Result<Self::Library, CoiError>;

    /// The address of a library's exported function or variable.
    fn find_symbol(
        &self,
        process: &Self::Process,
        library: &Self::Library,
        name: &[u8],
    ) -> Result<DeviceAddr, CoiError>;

    /// Runs a library's destructors, and unloads it.
    fn unload_library(
        &self,
        process: &Self::Process,
        library: Self::Library,
    ) -> Result<(), CoiError>;

    /// The run function that the process serves as `name`.
    fn find_function(
        &self,
        process: &Self::Process,
        name: &str,
    ) -> Result<Self::Function, CoiError>;

    /// Allocates memory, of a size above zero. It stays at one address until it is destroyed.
    fn create_buffer(
        &self,
        process: &Self::Process,
        layout: Layout,
    ) -> Result<Self::Buffer, CoiError>;

    /// Allocates memory that the host and the process can both use, at the same address.
    fn create_shared_buffer(
        &self,
        process: &Self::Process,
        len: ByteLen,
    ) -> Result<Self::Buffer, CoiError> {
        let _ = (process, len);
        Err(CoiError::Unsupported("memory that it shares with the host"))
    }

    /// Makes a buffer of memory that the process has already: a global, a kernel's allocation, or
    /// a part of another buffer. Destroying the result does not free the memory.
    fn wrap_memory(
        &self,
        process: &Self::Process,
        memory: Span<DeviceAddr>,
    ) -> Result<Self::Buffer, CoiError>;

    /// The address of a buffer's first byte in its process.
    fn buffer_address(&self, buffer: &Self::Buffer) -> DeviceAddr;

    /// Releases a buffer on which no work is pending. Using or destroying one of its clones
    /// afterwards is a mistake, but [not one that may harm the host](Self#memory-safety).
    fn destroy_buffer(&self, process: &Self::Process, buffer: Self::Buffer);

    /// Starts to copy the bytes of `from`, in order, to those of `to`. Both have the same size.
    ///
    /// # Safety
    /// Until the returned event has fired, `from` must stay readable and unchanged, and the buffer
    /// must not be destroyed. If the buffer wraps memory, the process must not use the bytes of
    /// `to` meanwhile.
    unsafe fn write(
        &self,
        process: &Self::Process,
        buffer: &Self::Buffer,
        to: &Section<Offset>,
        from: &Section<HostAddr>,
        after: &[Self::Event],
    ) -> Result<Self::Event, CoiError>;

    /// Starts to copy the bytes of `from`, in order, to those of `to`. Both have the same size.
    ///
    /// # Safety
    /// Until the returned event has fired, `to` must stay writable, nothing else may use it, and
    /// the buffer must not be destroyed.
    unsafe fn read(
        &self,
        process: &Self::Process,
        buffer: &Self::Buffer,
        from: &Section<Offset>,
        to: &Section<HostAddr>,
        after: &[Self::Event],
    ) -> Result<Self::Event, CoiError>;

    /// Makes a pipeline, which runs concurrently with all others.
    fn create_pipeline(
        &self,
        process: &Self::Process,
        options: &PipelineOptions,
    ) -> Result<Self::Pipeline, CoiError>;

    /// Waits for a pipeline's calls, and releases it. Its events stay valid.
    fn destroy_pipeline(&self, process: &Self::Process, pipeline: Self::Pipeline);

    /// Queues a call. `input` is copied at once. What the function writes replaces the start of
    /// `output`. If either is longer than [`MAX_MESSAGE`], the call is refused.
    ///
    /// # Safety
    /// `output` must stay writable, and nothing else may use it, until [`wait`](Self::wait) or
    /// [`poll`](Self::poll) has seen the returned event fire. `input` must be what the function
    /// expects, since a function may trust the addresses in it.
    unsafe fn run(
        &self,
        process: &Self::Process,
        pipeline: &mut Self::Pipeline,
        function: &Self::Function,
        input: &[u8],
        output: Span<HostAddr>,
        after: &[Self::Event],
    ) -> Result<Self::Event, CoiError>;

    /// Waits until an event has fired, and returns the outcome of its work. Any thread may wait,
    /// any number of times.
    fn wait(&self, process: &Self::Process, event: &Self::Event) -> Result<(), CoiError>;

    /// The outcome of an event's work, if the event has fired.
    fn poll(&self, process: &Self::Process, event: &Self::Event) -> Option<Result<(), CoiError>>;

    /// The outcome of an event's work, if the event fires within `limit`. It saves the runtime a thread for each short
    /// `nowait` kernel. This is only an optimisation, and `None` at once is always a correct answer.
    fn wait_briefly(
        &self,
        process: &Self::Process,
        event: &Self::Event,
        limit: Duration,
    ) -> Option<Result<(), CoiError>> {
        let _ = (process, event, limit);
        None
    }

    /// Whether the event's work had already succeeded when the event was made, so that the caller
    /// can skip the wait. This is only an optimisation, and `false` is always a correct answer.
    #[inline]
    fn was_immediate(&self, event: &Self::Event) -> bool {
        let _ = event;
        false
    }

    /// The older form of [`FaultInjection::reordering_seed`](crate::FaultInjection). The runtime
    /// obeys a backend that overrides it.
    #[deprecated(note = "use `FaultInjection`, from `extensions`")]
    fn reordering_seed(&self) -> Option<u64> {
        self.extensions().fault_injection?.reordering_seed()
    }

    /// The older form of [`FaultInjection::admit_launch`](crate::FaultInjection). The runtime
    /// obeys a backend that overrides it.
    #[deprecated(note = "use `FaultInjection`, from `extensions`")]
    #[inline]
    fn admit_launch(&self, process: &Self::Process) -> Result<(), CoiError> {
        match self.extensions().fault_injection {
            Some(backend) => backend.admit_launch(process),
            None => Ok(()),
        }
    }

    /// The older form of [`UnifiedMemory::is_unified`](crate::UnifiedMemory). The runtime obeys a
    /// backend that overrides it.
    #[deprecated(note = "use `UnifiedMemory`, from `extensions`")]
    #[inline]
    fn is_unified(&self, process: &Self::Process) -> bool {
        self.extensions().unified_memory.is_some_and(|backend| backend.is_unified(process))
    }

    /// The older form of [`Inspection::inspector`](crate::Inspection). The runtime obeys a backend
    /// that overrides it.
    #[deprecated(note = "use `Inspection`, from `extensions`")]
    fn inspector(&self, process: &Self::Process) -> Option<Arc<dyn Inspector>> {
        self.extensions().inspection?.inspector(process)
    }
}
