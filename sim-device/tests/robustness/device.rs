//! A device under test, with the port's calls in their blocking forms.

use std::process::Command;

use offsim_domain::plan::Layout;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_linux::call::call_with_words;
use offsim_ports::{CoiError, CoiPort, PipelineOptions, RunFunction, SinkProgram};
use offsim_sim_device::{Buffer, Config, Placement, Process, Simulator, UnifiedSink};

pub(crate) const SINK_NAME: &str = "robustness";
pub(crate) const MEMORY: u64 = 1 << 20;
/// `call` takes the address of a C function, and then its arguments.
pub(crate) const FUNCTIONS: &[RunFunction<'static>] = &[RunFunction {
    name: "call",
    body: &|input, _| {
        let (function, arguments) = input.as_chunks().0.split_first().unwrap();
        // SAFETY: only `Device::call` sends this, with a function of a library that is loaded. It
        // may crash the process, which is a device of its own.
        unsafe { call_with_words(DeviceAddr::new(u64::from_ne_bytes(*function)), arguments) };
        0
    },
}];

/// A shared library from C source.
pub(crate) fn compile(source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("library.c"), source).unwrap();
    let flags = ["-shared", "-fPIC", "-w", "-fno-stack-protector", "library.c", "-o", "library.so"];
    assert!(Command::new("cc").args(flags).current_dir(&folder).status().unwrap().success());
    std::fs::read(folder.path().join("library.so")).unwrap()
}

pub(crate) struct Device {
    pub(crate) port: Simulator,
    pub(crate) process: Process,
}

impl Device {
    pub(crate) fn separate(is_inspected: bool) -> Self {
        Self::start(|| Placement::Separate, is_inspected)
    }

    pub(crate) fn unified() -> Self {
        static SINK: UnifiedSink = UnifiedSink { functions: &[], adapt_image: |_, _| {} };
        Self::start(|| Placement::Unified(&SINK), false)
    }

    pub(crate) fn start(placement: fn() -> Placement, is_inspected: bool) -> Self {
        let port = Simulator::new(Config::default().with_memory(MEMORY).unwrap());
        // SAFETY: the tests load only their own libraries, whose constructors are sound.
        let port = unsafe { port.with_placement(placement) };
        let mut program = SinkProgram::in_this_executable(SINK_NAME);
        program.is_inspected = is_inspected;
        Self { process: port.create_process(&0, &program).unwrap(), port }
    }

    pub(crate) fn allocate(&self, len: u64) -> Result<Buffer, CoiError> {
        self.port.create_buffer(&self.process, Layout::new(ByteLen::new(len)))
    }

    pub(crate) fn destroy(&self, buffer: Buffer) {
        self.port.destroy_buffer(&self.process, buffer);
    }

    pub(crate) fn wrap(&self, start: DeviceAddr, len: u64) -> Buffer {
        self.port.wrap_memory(&self.process, Span::new(start, ByteLen::new(len)).unwrap()).unwrap()
    }

    pub(crate) fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<(), CoiError> {
        let to = Span::new(Offset::new(0), ByteLen::of(bytes)).unwrap().into();
        // SAFETY: `bytes` is borrowed until the wait is over, and no kernel is running.
        let event =
            unsafe { self.port.write(&self.process, buffer, &to, &Span::of(bytes).into(), &[]) };
        self.port.wait(&self.process, &event?)
    }

    pub(crate) fn read(&self, buffer: &Buffer, len: usize) -> Result<Vec<u8>, CoiError> {
        let mut bytes = vec![0xEE; len];
        let from = Span::new(Offset::new(0), ByteLen::of(&*bytes)).unwrap().into();
        let to = Span::of_mut(&mut *bytes).into();
        // SAFETY: `bytes` is left alone until the wait is over.
        let event = unsafe { self.port.read(&self.process, buffer, &from, &to, &[]) };
        self.port.wait(&self.process, &event?).map(|()| bytes)
    }

    /// Loads `image`, and finds its symbol `name`.
    pub(crate) fn symbol(&self, image: &[u8], name: &str) -> DeviceAddr {
        let library = self.port.load_library(&self.process, image).unwrap();
        self.port.find_symbol(&self.process, &library, name.as_bytes()).unwrap()
    }

    pub(crate) fn call(&self, function: DeviceAddr, argument: u64) -> Result<(), CoiError> {
        let (port, process) = (&self.port, &self.process);
        let mut pipeline = port.create_pipeline(process, &PipelineOptions::default())?;
        let (call, nowhere) = (port.find_function(process, "call")?, Span::empty(HostAddr::new(0)));
        let input = [function.get(), argument].map(u64::to_ne_bytes).concat();
        // SAFETY: there is no output, and the input is what `call` takes.
        let event = unsafe { port.run(process, &mut pipeline, &call, &input, nowhere, &[]) }?;
        port.wait(process, &event)
    }
}
