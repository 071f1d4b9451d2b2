//! The host's view of a device.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use offsim_domain::intel::Environment;
use offsim_domain::plan::Layout;
use offsim_domain::section::Section;
use offsim_domain::{ByteLen, CpuMask, DeviceAddr, HostAddr, Offset, Span};

use crate::{CoiError, Inspector};

/// The most bytes that a run function's input, or its output, may have.
pub const MAX_MESSAGE: usize = 32 * 1024;

/// What a backend can do beyond the minimum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// [`CoiPort::write`] and [`CoiPort::read`] take sections that are not contiguous.
    pub strided_copies: bool,
    /// The `after` lists may be other than empty.
    pub event_dependencies: bool,
    /// A pipeline can be confined to some of the device's threads.
    pub cpu_masks: bool,
}

/// How a pipeline runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PipelineOptions {
    /// The hardware threads that it, and the threads that it starts, may use: one or more of those
    /// below [`EngineInfo::threads`]. By default it may use all.
    pub cpus: Option<CpuMask>,
}

/// A description of an engine.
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
    /// A description with these parts.
    pub fn new(name: impl Into<String>, memory: ByteLen, threads: u32) -> Self {
        Self { name: name.into(), memory, threads }
    }
}

/// The program that runs on a device and serves its [`SinkPort`](crate::SinkPort).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SinkProgram {
    /// Which sink is meant, since an executable may hold several.
    pub name: String,
    /// The executable.
    pub executable: PathBuf,
    /// Its arguments, after its own name.
    pub arguments: Vec<OsString>,
    /// Its whole environment. By default it has the host's.
    pub environment: Option<Environment>,
    /// The stack of each of its pipelines. By default the backend chooses.
    pub stack_size: Option<ByteLen>,
    /// Whether it writes to the host's standard output and error, as by default, or to nowhere.
    pub shows_output: bool,
    /// Whether its libraries may use one another's symbols, and may lack those that they never
    /// call. By default each stands alone.
    pub shares_symbols: bool,
    /// Whether it is to have an [`Inspector`], on a backend that can provide one.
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
/// # Order
/// A pipeline runs its functions one at a time, in order. Nothing else is ordered, unless work
/// lists in `after` the events that must fire before it starts. An event fires whether its work
/// succeeded or failed; only [`wait`](Self::wait) tells which.
///
/// # Death
/// A process may die at any moment. Every event then fires, and from then on every call that
/// needs the process gives [`CoiError::ProcessDied`]. No call waits for a dead process.
///
/// # Handles
/// Libraries, functions, buffers, pipelines and events are used only with the process that made
/// them, and go with it when it is dropped.
#[cfg_attr(
    feature = "mock",
    mockall::automock(
        type Engine = u32; type Process = u32; type Library = u32; type Function = u32;
        type Buffer = u32; type Pipeline = u32; type Event = u32;
    )
)]
pub trait CoiPort: Send + Sync + 'static {
    /// A device.
    type Engine: Send + Sync;
    /// A program that runs on a device. Dropping it stops it.
    type Process: Send + Sync;
    /// A shared library that is loaded in a process.
    type Library: Send + Sync;
    /// A [`RunFunction`](crate::RunFunction) of a process.
    type Function: Send + Sync;
    /// Memory in a process. A clone is another name for the same memory.
    type Buffer: Clone + Send + Sync;
    /// A thread in a process, and its queue of calls.
    type Pipeline: Send;
    /// The completion of a copy or a call.
    type Event: Clone + Send + Sync;

    /// What this backend can do.
    fn capabilities(&self) -> Capabilities;

    /// The seed from which callers are to delay and reorder the work that they queue, if any.
    fn reordering_seed(&self) -> Option<u64> {
        None
    }

    /// The number of devices.
    fn engine_count(&self) -> u32;

    /// The device at `index`.
    fn engine(&self, index: u32) -> Result<Self::Engine, CoiError>;

    /// Describes a device.
    fn engine_info(&self, engine: &Self::Engine) -> Result<EngineInfo, CoiError>;

    /// Starts `program` on a device, with none of the host's data.
    fn create_process(
        &self,
        engine: &Self::Engine,
        program: &SinkProgram,
    ) -> Result<Self::Process, CoiError>;

    /// Whether the process is known to be unusable. It is cheap, and takes no lock.
    fn check_process(&self, process: &Self::Process) -> Result<(), CoiError>;

    /// Whether the process is really the host's own, and so has all of its memory and libraries.
    fn is_unified(&self, process: &Self::Process) -> bool {
        let _ = process;
        false
    }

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

    /// A view into a process whose program [asked](SinkProgram::is_inspected) for one.
    fn inspector(&self, process: &Self::Process) -> Option<Arc<dyn Inspector>> {
        let _ = process;
        None
    }

    /// As [`create_buffer`](Self::create_buffer), but the host may use the buffer's address too.
    fn create_shared_buffer(
        &self,
        process: &Self::Process,
        len: ByteLen,
    ) -> Result<Self::Buffer, CoiError> {
        let _ = (process, len);
        Err(CoiError::Unsupported("memory that it shares with the host"))
    }

    /// Names memory that the process has already: a global, a kernel's allocation, or a part of
    /// another buffer. Destroying the result leaves the memory alone.
    fn wrap_memory(
        &self,
        process: &Self::Process,
        memory: Span<DeviceAddr>,
    ) -> Result<Self::Buffer, CoiError>;

    /// The address of a buffer's first byte in its process.
    fn buffer_address(&self, buffer: &Self::Buffer) -> DeviceAddr;

    /// Releases a buffer on which no work is pending. Its clones must not be used afterwards.
    fn destroy_buffer(&self, process: &Self::Process, buffer: Self::Buffer);

    /// Starts to copy the bytes of `from`, in order, to those of `to`. The two have one size.
    ///
    /// # Safety
    /// `from` stays readable and unchanged until the returned event has fired. If the buffer
    /// wraps memory, the process has no other use for the bytes of `to` meanwhile.
    unsafe fn write(
        &self,
        process: &Self::Process,
        buffer: &Self::Buffer,
        to: &Section<Offset>,
        from: &Section<HostAddr>,
        after: &[Self::Event],
    ) -> Result<Self::Event, CoiError>;

    /// Starts to copy the bytes of `from`, in order, to those of `to`. The two have one size.
    ///
    /// # Safety
    /// `to` stays writable, and is not otherwise used, until the returned event has fired.
    unsafe fn read(
        &self,
        process: &Self::Process,
        buffer: &Self::Buffer,
        from: &Section<Offset>,
        to: &Section<HostAddr>,
        after: &[Self::Event],
    ) -> Result<Self::Event, CoiError>;

    /// Makes a pipeline, which runs beside all others.
    fn create_pipeline(
        &self,
        process: &Self::Process,
        options: &PipelineOptions,
    ) -> Result<Self::Pipeline, CoiError>;

    /// Waits for a pipeline's calls, and releases it. Its events stay valid.
    fn destroy_pipeline(&self, process: &Self::Process, pipeline: Self::Pipeline);

    /// Hears that the caller is about to [run](Self::run) one of the user's kernels. A backend that
    /// injects faults may lose the process here.
    fn admit_launch(&self, process: &Self::Process) -> Result<(), CoiError> {
        let _ = process;
        Ok(())
    }

    /// Queues a call. `input` is copied at once. What the function writes replaces the start of
    /// `output`. Neither is longer than [`MAX_MESSAGE`].
    ///
    /// # Safety
    /// `output` stays writable, and is not otherwise used, until [`wait`](Self::wait) or
    /// [`poll`](Self::poll) has seen the returned event fire. `input` meets whatever conditions
    /// the function has.
    unsafe fn run(
        &self,
        process: &Self::Process,
        pipeline: &mut Self::Pipeline,
        function: &Self::Function,
        input: &[u8],
        output: Span<HostAddr>,
        after: &[Self::Event],
    ) -> Result<Self::Event, CoiError>;

    /// Waits until an event has fired, and gives the outcome of its work. Any thread may wait,
    /// any number of times.
    fn wait(&self, process: &Self::Process, event: &Self::Event) -> Result<(), CoiError>;

    /// The outcome of an event's work, if the event has fired.
    fn poll(&self, process: &Self::Process, event: &Self::Event) -> Option<Result<(), CoiError>>;

    /// Whether the event's work had succeeded by the time that the event was made, so that nobody
    /// need wait for it. It is for speed alone, and `false` is always right.
    #[inline]
    fn was_immediate(&self, event: &Self::Event) -> bool {
        let _ = event;
        false
    }
}
