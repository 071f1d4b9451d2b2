//! COI as a [`CoiPort`].

use std::path::PathBuf;
use std::sync::OnceLock;

use offsim_domain::plan::{Layout, Way};
use offsim_domain::section::Section;
use offsim_domain::{ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::{Capabilities, CoiError, CoiPort, EngineInfo, PipelineOptions, SinkProgram};

use super::call::Request;
use super::driver::Driver;
use super::{Buffer, Event, Library, Pipeline, Process, Unavailable};
use crate::checked::WaitMode;
use crate::wire::Operation;

/// The devices that `libcoi_host` finds. The library is opened at the first use.
#[derive(Debug)]
pub struct Coi {
    path: PathBuf,
    memory_limit: ByteLen,
    driver: OnceLock<Result<Driver, Unavailable>>,
}

impl Coi {
    /// The devices of `libcoi_host.so.0`, from the dynamic loader's search path.
    pub fn new() -> Self {
        // SAFETY: a library of this name is COI's, which is sound to load and keeps to its headers.
        unsafe { Self::from_library("libcoi_host.so.0") }
    }

    /// The devices of the library at `path`.
    ///
    /// # Safety
    /// The library is sound to load, and each of COI's functions that it has does as COI's headers
    /// say.
    pub unsafe fn from_library(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), memory_limit: ByteLen::new(u64::MAX), driver: OnceLock::new() }
    }

    /// Lets the buffers of each process take at most `bytes`, counted in whole pages.
    #[must_use]
    pub fn with_memory(self, bytes: u64) -> Self {
        Self { memory_limit: ByteLen::new(bytes), ..self }
    }

    /// Why there are no engines, if there are none.
    pub fn unavailable(&self) -> Option<&Unavailable> {
        self.driver().err()
    }

    fn driver(&self) -> Result<&Driver, &Unavailable> {
        if let Some(driver) = self.driver.get() {
            return driver.as_ref();
        }
        // Opening takes the loader's lock, so no thread may wait for it in `get_or_init`. Two
        // threads may both open the library, which is then only loaded once.
        // SAFETY: `path` comes only from `from_library`, whose caller has promised that it is COI.
        let opened = unsafe { Driver::open(&self.path) };
        self.driver.get_or_init(|| opened).as_ref()
    }

    fn driver_of(&self, index: u32) -> Result<&Driver, CoiError> {
        let driver = self.driver().ok().filter(|driver| index < driver.engine_count);
        driver.ok_or(CoiError::NoSuchEngine { index: index.into(), count: self.engine_count() })
    }
}

impl Default for Coi {
    fn default() -> Self {
        Self::new()
    }
}

impl CoiPort for Coi {
    type Engine = u32;
    type Process = Process;
    type Library = Library;
    type Function = u64;
    type Buffer = Buffer;
    type Pipeline = Pipeline;
    type Event = Event;

    fn capabilities(&self) -> Capabilities {
        let is_real = self.driver().is_ok_and(|driver| driver.emulator.is_none());
        let mut capabilities = Capabilities::default();
        capabilities.strided_copies = true;
        capabilities.event_dependencies = is_real;
        capabilities.cpu_masks = is_real;
        capabilities
    }

    fn engine_count(&self) -> u32 {
        self.driver().map_or(0, |driver| driver.engine_count)
    }

    fn engine(&self, index: u32) -> Result<u32, CoiError> {
        self.driver_of(index).map(|_| index)
    }

    fn engine_info(&self, &engine: &u32) -> Result<EngineInfo, CoiError> {
        self.driver_of(engine)?.describe(engine, self.memory_limit)
    }

    fn create_process(&self, &engine: &u32, program: &SinkProgram) -> Result<Process, CoiError> {
        Process::start(self.driver_of(engine)?, engine, &self.engine_info(&engine)?, program)
    }

    fn check_process(&self, process: &Process) -> Result<(), CoiError> {
        process.link.liveness.check()
    }

    fn stop_process(&self, process: &Process) {
        process.link.stop();
    }

    fn load_library(&self, process: &Process, image: &[u8]) -> Result<Library, CoiError> {
        process.link.load_library(image)
    }

    fn find_symbol(
        &self,
        process: &Process,
        library: &Library,
        name: &[u8],
    ) -> Result<DeviceAddr, CoiError> {
        process.link.find_symbol(library, name)
    }

    fn unload_library(&self, process: &Process, library: Library) -> Result<(), CoiError> {
        process.link.unload_library(&library)
    }

    fn find_function(&self, process: &Process, name: &str) -> Result<u64, CoiError> {
        let answer = process.link.ask(Request::new(Operation::FindFunction, 0, name.as_bytes()))?;
        answer.map_err(|_| CoiError::NoSuchSymbol(name.to_owned()))
    }

    fn create_buffer(&self, process: &Process, layout: Layout) -> Result<Buffer, CoiError> {
        process.link.create_buffer(layout)
    }

    fn wrap_memory(&self, process: &Process, memory: Span<DeviceAddr>) -> Result<Buffer, CoiError> {
        process.link.wrap_memory(memory)
    }

    fn buffer_address(&self, buffer: &Buffer) -> DeviceAddr {
        buffer.span.start()
    }

    fn destroy_buffer(&self, process: &Process, buffer: Buffer) {
        note_failure("destroy a buffer", process.link.destroy_buffer(buffer));
    }

    unsafe fn write(
        &self,
        process: &Process,
        buffer: &Buffer,
        to: &Section<Offset>,
        from: &Section<HostAddr>,
        after: &[Event],
    ) -> Result<Event, CoiError> {
        // SAFETY: the trait has the caller keep `from` readable until the returned event has fired.
        unsafe { process.link.copy(Way::ToDevice, from, buffer, to, after) }
    }

    unsafe fn read(
        &self,
        process: &Process,
        buffer: &Buffer,
        from: &Section<Offset>,
        to: &Section<HostAddr>,
        after: &[Event],
    ) -> Result<Event, CoiError> {
        // SAFETY: the trait has the caller keep `to` writable until the returned event has fired.
        unsafe { process.link.copy(Way::ToHost, to, buffer, from, after) }
    }

    fn create_pipeline(
        &self,
        process: &Process,
        options: &PipelineOptions,
    ) -> Result<Pipeline, CoiError> {
        process.link.create_pipeline(options.cpus)
    }

    fn destroy_pipeline(&self, process: &Process, pipeline: Pipeline) {
        note_failure("destroy a pipeline", process.link.destroy_pipeline(pipeline));
    }

    unsafe fn run(
        &self,
        process: &Process,
        pipeline: &mut Pipeline,
        &function: &u64,
        input: &[u8],
        output: Span<HostAddr>,
        after: &[Event],
    ) -> Result<Event, CoiError> {
        // SAFETY: the trait has the caller keep `output` writable until it has seen the event fire,
        // and pass an input that suits the function.
        unsafe { process.link.run(pipeline, function, input, output, after) }
    }

    fn wait(&self, process: &Process, event: &Event) -> Result<(), CoiError> {
        process.link.wait(event)
    }

    fn poll(&self, process: &Process, event: &Event) -> Option<Result<(), CoiError>> {
        process.link.outcome(event, WaitMode::Poll)
    }
}

/// Logs a failure that the caller cannot act on. A dead process's handles are not worth a warning,
/// since stopping the process releases them.
fn note_failure(action: &str, outcome: Result<(), CoiError>) {
    match outcome {
        Ok(()) | Err(CoiError::ProcessDied(_) | CoiError::Forked) => {}
        Err(error) => tracing::warn!("cannot {action}: {error}"),
    }
}
