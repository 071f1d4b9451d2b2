//! The host's side.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use offsim_domain::plan::Layout;
use offsim_domain::section::Section;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::{
    Capabilities, CoiError, CoiPort, EngineInfo, MAX_MESSAGE, PipelineOptions, SinkProgram,
};

use crate::connection::{Connection, Event, Refusal, lock};
use crate::message::{SINK_VARIABLE, operation};

const DEFAULT_STACK: ByteLen = ByteLen::new(64 << 20);

/// Devices that are each a child process at the other end of a socket.
#[derive(Debug)]
pub struct SocketPort {
    devices: u32,
    memory: ByteLen,
}

impl SocketPort {
    /// This many devices, each with this much memory.
    pub fn new(devices: u32, memory: ByteLen) -> Self {
        Self { devices, memory }
    }
}

/// A device's process.
pub struct Process {
    connection: Arc<Connection>,
    program: SinkProgram,
    /// The total size of the allocations, and the size of each by its address.
    allocations: Mutex<(u64, HashMap<DeviceAddr, u64>)>,
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Process").field(&self.program.executable).finish()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.connection.stop();
    }
}

/// Memory in a device's process.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    span: Span<DeviceAddr>,
    is_wrapped: bool,
}

impl Buffer {
    /// The device's side of a copy, and the error for the sink's failure to access it.
    fn locate(
        &self,
        part: &Section<Offset>,
        host: &Section<HostAddr>,
    ) -> Result<(Span<DeviceAddr>, Refusal), CoiError> {
        if !part.shape().is_contiguous() || !host.shape().is_contiguous() {
            return Err(CoiError::Unsupported("strided copies"));
        }
        let (part, size) = (part.extent(), self.span.len());
        let start = self.span.start().wrapping_offset(part.start().get().cast_signed());
        let fits = part.end().get() <= size.get() && part.len() == host.extent().len();
        let span = Span::new(start, part.len()).ok().filter(|_| fits);
        let span = span.ok_or(CoiError::OutOfRange(size))?;
        Ok((span, Box::new(move |_| CoiError::BadAddress(span))))
    }
}

fn cannot(action: &'static str) -> impl FnOnce(String) -> CoiError + Send + 'static {
    move |cause| CoiError::system(action, io::Error::other(cause))
}

impl CoiPort for SocketPort {
    type Engine = u32;
    type Process = Process;
    type Library = u64;
    type Function = u64;
    type Buffer = Buffer;
    type Pipeline = u64;
    type Event = Event;

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn engine_count(&self) -> u32 {
        self.devices
    }

    fn engine(&self, index: u32) -> Result<u32, CoiError> {
        let missing = CoiError::NoSuchEngine { index: index.into(), count: self.devices };
        (index < self.devices).then_some(index).ok_or(missing)
    }

    fn engine_info(&self, _: &u32) -> Result<EngineInfo, CoiError> {
        let threads = std::thread::available_parallelism().map_or(1, |count| count.get() as u32);
        Ok(EngineInfo::new("a process behind a socket", self.memory, threads))
    }

    fn create_process(&self, engine: &u32, program: &SinkProgram) -> Result<Process, CoiError> {
        let failure =
            |cause| CoiError::system(format!("start {}", program.executable.display()), cause);
        // A sink clears the variable as it connects. Without this check, a program that lacks the
        // sink would run its `main` on the device, and start devices without end.
        if std::env::var_os(SINK_VARIABLE).is_some() {
            return Err(failure(io::Error::other("this process is itself meant to be a device")));
        }
        let mut command = Command::new(&program.executable);
        command.args(&program.arguments);
        if let Some(environment) = &program.environment {
            command.env_clear().envs(environment);
        }
        command.env(SINK_VARIABLE, format!("{engine} {} {}", self.devices, program.name));
        if !program.shows_output {
            command.stdout(Stdio::null()).stderr(Stdio::null());
        }
        let connection = Connection::start(command).map_err(failure)?;
        Ok(Process { connection, program: program.clone(), allocations: Mutex::default() })
    }

    fn check_process(&self, process: &Process) -> Result<(), CoiError> {
        process.connection.check()
    }

    fn stop_process(&self, process: &Process) {
        process.connection.stop();
    }

    fn load_library(&self, process: &Process, image: &[u8]) -> Result<u64, CoiError> {
        let arguments = [process.program.shares_symbols.into(), 0, 0];
        process.connection.ask(operation::LOAD, arguments, image, CoiError::BadImage)
    }

    fn find_symbol(
        &self,
        process: &Process,
        &library: &u64,
        name: &[u8],
    ) -> Result<DeviceAddr, CoiError> {
        let missing = CoiError::NoSuchSymbol(String::from_utf8_lossy(name).into_owned());
        let address =
            process.connection.ask(operation::FIND_SYMBOL, [library, 0, 0], name, |_| missing);
        address.map(DeviceAddr::new)
    }

    fn unload_library(&self, process: &Process, library: u64) -> Result<(), CoiError> {
        let refusal = cannot("unload an image");
        process.connection.ask(operation::UNLOAD, [library, 0, 0], &[], refusal).map(drop)
    }

    fn find_function(&self, process: &Process, name: &str) -> Result<u64, CoiError> {
        let missing = CoiError::NoSuchSymbol(name.to_owned());
        process.connection.ask(operation::FIND_FUNCTION, [0; 3], name.as_bytes(), |_| missing)
    }

    fn create_buffer(&self, process: &Process, layout: Layout) -> Result<Buffer, CoiError> {
        process.connection.check()?;
        let (requested, total) = (layout.size(), self.memory);
        let (used, sizes) = &mut *lock(&process.allocations);
        let free = ByteLen::new(total.get() - *used);
        let full = CoiError::OutOfMemory { requested, free, total };
        if requested > free {
            return Err(full);
        }
        let arguments = [requested.get(), layout.align(), layout.phase()];
        let address = process.connection.ask(operation::ALLOCATE, arguments, &[], |_| full)?;
        let span = Span::new(DeviceAddr::new(address), requested);
        let span = span.map_err(|cause| cannot("allocate")(cause.to_string()))?;
        sizes.insert(span.start(), requested.get());
        *used += requested.get();
        Ok(Buffer { span, is_wrapped: false })
    }

    fn wrap_memory(&self, process: &Process, span: Span<DeviceAddr>) -> Result<Buffer, CoiError> {
        process.connection.check().map(|()| Buffer { span, is_wrapped: true })
    }

    fn buffer_address(&self, buffer: &Buffer) -> DeviceAddr {
        buffer.span.start()
    }

    fn destroy_buffer(&self, process: &Process, Buffer { span, is_wrapped }: Buffer) {
        if !is_wrapped && process.connection.check().is_ok() {
            let (used, sizes) = &mut *lock(&process.allocations);
            *used -= sizes.remove(&span.start()).unwrap_or(0);
            let arguments = [span.start().get(), 0, 0];
            let _ = process.connection.ask(operation::FREE, arguments, &[], cannot("free"));
        }
    }

    unsafe fn write(
        &self,
        process: &Process,
        buffer: &Buffer,
        to: &Section<Offset>,
        from: &Section<HostAddr>,
        _: &[Event],
    ) -> Result<Event, CoiError> {
        let (to, refusal) = buffer.locate(to, from)?;
        let bytes = match to.len().as_usize() {
            0 => &[],
            // SAFETY: our caller keeps `from` readable and unchanged, and `locate` has checked that
            // it is one run of this length.
            len => unsafe { std::slice::from_raw_parts(from.start().as_ptr(), len) },
        };
        let (arguments, output) = ([to.start().get(), 0, 0], Span::empty(HostAddr::default()));
        // SAFETY: the output is empty, so no memory is written.
        unsafe { process.connection.send(operation::WRITE, arguments, bytes, output, refusal) }
    }

    unsafe fn read(
        &self,
        process: &Process,
        buffer: &Buffer,
        from: &Section<Offset>,
        to: &Section<HostAddr>,
        _: &[Event],
    ) -> Result<Event, CoiError> {
        let (from, refusal) = buffer.locate(from, to)?;
        let arguments = [from.start().get(), from.len().get(), 0];
        // SAFETY: our caller keeps `to` writable and unused until the event fires, and `locate` has
        // checked that `to` has no gaps, so its extent is exactly its bytes.
        unsafe { process.connection.send(operation::READ, arguments, &[], to.extent(), refusal) }
    }

    fn create_pipeline(&self, process: &Process, _: &PipelineOptions) -> Result<u64, CoiError> {
        let arguments = [process.program.stack_size.unwrap_or(DEFAULT_STACK).get(), 0, 0];
        process.connection.ask(operation::OPEN_PIPELINE, arguments, &[], cannot("start a thread"))
    }

    fn destroy_pipeline(&self, process: &Process, pipeline: u64) {
        let refusal = cannot("end a thread");
        let _ = process.connection.ask(operation::CLOSE_PIPELINE, [pipeline, 0, 0], &[], refusal);
    }

    unsafe fn run(
        &self,
        process: &Process,
        &mut pipeline: &mut u64,
        &function: &u64,
        input: &[u8],
        output: Span<HostAddr>,
        _: &[Event],
    ) -> Result<Event, CoiError> {
        if input.len().max(output.len().as_usize()) > MAX_MESSAGE {
            return Err(CoiError::Limit { what: "bytes in a message", limit: MAX_MESSAGE });
        }
        let (arguments, refusal) = ([pipeline, function, output.len().get()], cannot("run a call"));
        // SAFETY: our caller keeps `output` writable and unused until it has seen the event fire.
        unsafe {
            process.connection.send(operation::RUN, arguments, input, output, Box::new(refusal))
        }
    }

    fn wait(&self, _: &Process, event: &Event) -> Result<(), CoiError> {
        event.wait().clone().map(drop)
    }

    fn poll(&self, _: &Process, event: &Event) -> Option<Result<(), CoiError>> {
        event.get().map(|outcome| outcome.clone().map(drop))
    }
}
