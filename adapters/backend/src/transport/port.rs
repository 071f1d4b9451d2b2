//! The host's side.

use std::collections::HashMap;
use std::sync::Arc;
use std::{fmt, io};

use offsim_domain::plan::Layout;
use offsim_domain::section::Section;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_linux::sync::Mutex;
use offsim_ports::{
    Capabilities, CoiError, CoiPort, EngineInfo, MAX_MESSAGE, PipelineOptions, SinkProgram,
};

use super::client::Client;
use super::connection::Transport;
use super::copies::Transfer;
use super::message::{Message, Operation, RELEASE};
use super::requests::{Completion, Expected, Outcome};

/// The host's side of a backend whose devices a [`Transport`] starts.
///
/// It has strided copies, and no other [`Capabilities`] and no extensions. Its handles are opaque.
pub struct TransportPort {
    transport: Box<dyn Transport>,
    engines: Vec<EngineInfo>,
}

impl TransportPort {
    /// A port with one device for each of `engines`. It keeps the buffers of each process within
    /// its engine's `memory`.
    pub fn new(transport: impl Transport, engines: impl IntoIterator<Item = EngineInfo>) -> Self {
        Self { transport: Box::new(transport), engines: engines.into_iter().collect() }
    }
}

impl fmt::Debug for TransportPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransportPort").field("engines", &self.engines).finish_non_exhaustive()
    }
}

/// A device, by its index.
#[derive(Debug)]
pub struct Engine(u32);

/// A device's process.
#[derive(Debug)]
pub struct Process {
    client: Arc<Client>,
    stack_size: Option<ByteLen>,
    shares_symbols: bool,
    memory: ByteLen,
    allocations: Mutex<Allocations>,
}

#[derive(Debug, Default)]
struct Allocations {
    sizes: HashMap<DeviceAddr, u64>,
    total: u64,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.client.stop();
    }
}

/// A library, by the number that the sink gave it.
#[derive(Debug)]
pub struct Library(u64);

/// A function, by its position among those that the sink serves.
#[derive(Debug)]
pub struct Function(u64);

/// A pipeline, by the number that the sink gave it.
#[derive(Debug)]
pub struct Pipeline(u64);

/// Memory in a device's process.
#[derive(Clone, Debug)]
pub struct Buffer {
    span: Span<DeviceAddr>,
    is_wrapped: bool,
}

/// The completion of a call, or `None` for a copy, which has succeeded already.
#[derive(Clone, Debug)]
pub struct Event(Option<Completion>);

/// Makes an error of the reason why `action` failed.
fn cannot(action: &str) -> impl FnOnce(String) -> CoiError {
    move |cause| CoiError::System { action: action.to_owned(), cause }
}

fn result_of_call(outcome: &Outcome) -> Result<(), CoiError> {
    match outcome {
        Outcome::Done(..) => Ok(()),
        Outcome::Failed(reason) => Err(cannot("run a call")(reason.clone())),
        Outcome::Died(death) => Err(CoiError::ProcessDied(*death)),
    }
}

fn refuse_dependencies(after: &[Event]) -> Result<(), CoiError> {
    if after.is_empty() { Ok(()) } else { Err(CoiError::Unsupported("event dependencies")) }
}

impl CoiPort for TransportPort {
    type Engine = Engine;
    type Process = Process;
    type Library = Library;
    type Function = Function;
    type Buffer = Buffer;
    type Pipeline = Pipeline;
    type Event = Event;

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.strided_copies = true;
        capabilities
    }

    fn engine_count(&self) -> u32 {
        self.engines.len() as u32
    }

    fn engine(&self, index: u32) -> Result<Engine, CoiError> {
        self.engine_info(&Engine(index)).map(|_| Engine(index))
    }

    fn engine_info(&self, &Engine(index): &Engine) -> Result<EngineInfo, CoiError> {
        let missing = CoiError::NoSuchEngine { index: index.into(), count: self.engine_count() };
        self.engines.get(index as usize).cloned().ok_or(missing)
    }

    fn create_process(&self, engine: &Engine, program: &SinkProgram) -> Result<Process, CoiError> {
        let memory = self.engine_info(engine)?.memory;
        let action = format!("start {}", program.executable.display());
        let client = self.transport.start(engine.0, program).and_then(Client::start);
        let process = Process {
            client: client.map_err(|cause| CoiError::system(&action, cause))?,
            stack_size: program.stack_size,
            shares_symbols: program.shares_symbols,
            memory,
            allocations: Mutex::default(),
        };
        let arguments = [engine.0.into(), self.engine_count().into(), 0];
        let greeting = Message::request(Operation::Greet, arguments, RELEASE.as_bytes());
        match process.client.ask(greeting, cannot(&action)) {
            Err(CoiError::ProcessDied(death)) => {
                Err(CoiError::system(&action, io::Error::other(death)))
            }
            greeted => greeted.map(|_| process),
        }
    }

    fn check_process(&self, process: &Process) -> Result<(), CoiError> {
        process.client.check()
    }

    fn stop_process(&self, process: &Process) {
        process.client.stop();
    }

    fn load_library(&self, process: &Process, image: &[u8]) -> Result<Library, CoiError> {
        let request =
            Message::request(Operation::Load, [process.shares_symbols.into(), 0, 0], image);
        process.client.ask(request, CoiError::BadImage).map(Library)
    }

    fn find_symbol(
        &self,
        process: &Process,
        library: &Library,
        name: &[u8],
    ) -> Result<DeviceAddr, CoiError> {
        let request = Message::request(Operation::FindSymbol, [library.0, 0, 0], name);
        let missing = |_| CoiError::NoSuchSymbol(String::from_utf8_lossy(name).into_owned());
        process.client.ask(request, missing).map(DeviceAddr::new)
    }

    fn unload_library(&self, process: &Process, library: Library) -> Result<(), CoiError> {
        let request = Message::request(Operation::Unload, [library.0, 0, 0], &[]);
        process.client.ask(request, cannot("unload an image")).map(drop)
    }

    fn find_function(&self, process: &Process, name: &str) -> Result<Function, CoiError> {
        let request = Message::request(Operation::FindFunction, [0; 3], name.as_bytes());
        process.client.ask(request, |_| CoiError::NoSuchSymbol(name.to_owned())).map(Function)
    }

    fn create_buffer(&self, process: &Process, layout: Layout) -> Result<Buffer, CoiError> {
        process.client.check()?;
        let (requested, total) = (layout.size(), process.memory);
        let mut allocations = process.allocations.lock();
        let free = ByteLen::new(total.get() - allocations.total);
        let full = CoiError::OutOfMemory { requested, free, total };
        if requested > free {
            return Err(full);
        }
        let arguments = [requested.get(), layout.align(), layout.phase()];
        let request = Message::request(Operation::Allocate, arguments, &[]);
        let span = Span::new(DeviceAddr::new(process.client.ask(request, |_| full)?), requested);
        let span = span.map_err(|cause| cannot("allocate")(cause.to_string()))?;
        allocations.sizes.insert(span.start(), requested.get());
        allocations.total += requested.get();
        Ok(Buffer { span, is_wrapped: false })
    }

    fn wrap_memory(&self, process: &Process, span: Span<DeviceAddr>) -> Result<Buffer, CoiError> {
        process.client.check().map(|()| Buffer { span, is_wrapped: true })
    }

    fn buffer_address(&self, buffer: &Buffer) -> DeviceAddr {
        buffer.span.start()
    }

    fn destroy_buffer(&self, process: &Process, Buffer { span, is_wrapped }: Buffer) {
        if is_wrapped || process.client.check().is_err() {
            return;
        }
        let mut allocations = process.allocations.lock();
        if let Some(size) = allocations.sizes.remove(&span.start()) {
            allocations.total -= size;
            let request = Message::request(Operation::Free, [span.start().get(), 0, 0], &[]);
            // This fails only if the process has died, which frees its memory too.
            let _ = process.client.ask(request, cannot("free"));
        }
    }

    unsafe fn write(
        &self,
        process: &Process,
        buffer: &Buffer,
        to: &Section<Offset>,
        from: &Section<HostAddr>,
        after: &[Event],
    ) -> Result<Event, CoiError> {
        process.client.check().and(refuse_dependencies(after))?;
        let transfer = Transfer::new(buffer.span, to, from)?;
        // SAFETY: our caller keeps `from` readable and unchanged until it has the event.
        unsafe { transfer.write(&process.client) }.map(|()| Event(None))
    }

    unsafe fn read(
        &self,
        process: &Process,
        buffer: &Buffer,
        from: &Section<Offset>,
        to: &Section<HostAddr>,
        after: &[Event],
    ) -> Result<Event, CoiError> {
        process.client.check().and(refuse_dependencies(after))?;
        let transfer = Transfer::new(buffer.span, from, to)?;
        // SAFETY: our caller keeps `to` writable and unused until it has the event.
        unsafe { transfer.read(&process.client) }.map(|()| Event(None))
    }

    fn create_pipeline(
        &self,
        process: &Process,
        options: &PipelineOptions,
    ) -> Result<Pipeline, CoiError> {
        if options.cpus.is_some() {
            return Err(CoiError::Unsupported("CPU masks"));
        }
        let stack_size = process.stack_size.map_or(0, ByteLen::get);
        let request = Message::request(Operation::OpenPipeline, [stack_size, 0, 0], &[]);
        process.client.ask(request, cannot("start a pipeline's thread")).map(Pipeline)
    }

    fn destroy_pipeline(&self, process: &Process, pipeline: Pipeline) {
        let request = Message::request(Operation::ClosePipeline, [pipeline.0, 0, 0], &[]);
        // This fails only if the process has died, and the pipeline's events then say so.
        let _ = process.client.ask(request, cannot("end a pipeline's thread"));
    }

    unsafe fn run(
        &self,
        process: &Process,
        &mut Pipeline(pipeline): &mut Pipeline,
        function: &Function,
        input: &[u8],
        output: Span<HostAddr>,
        after: &[Event],
    ) -> Result<Event, CoiError> {
        refuse_dependencies(after)?;
        if input.len().max(output.len().as_usize()) > MAX_MESSAGE {
            return Err(CoiError::Limit { what: "bytes in a message", limit: MAX_MESSAGE });
        }
        let arguments = [pipeline, function.0, output.len().get()];
        let request = Message::request(Operation::Call, arguments, input);
        let expected = Expected::Output { pipeline, to: output };
        // SAFETY: our caller keeps `output` writable and unused until it has seen the event fire,
        // which it does when the completion is set.
        unsafe { process.client.send(request, expected) }.map(|completion| Event(Some(completion)))
    }

    fn wait(&self, process: &Process, event: &Event) -> Result<(), CoiError> {
        let Some(completion) = &event.0 else { return Ok(()) };
        process.client.check_owner().and_then(|()| result_of_call(completion.wait()))
    }

    fn poll(&self, process: &Process, event: &Event) -> Option<Result<(), CoiError>> {
        let Some(completion) = &event.0 else { return Some(Ok(())) };
        let forked = process.client.check_owner().err();
        forked.map(Err).or_else(|| completion.get().map(result_of_call))
    }

    fn was_immediate(&self, event: &Event) -> bool {
        event.0.is_none()
    }
}
