//! A process under test, with the port's calls in their blocking forms.

use offsim_domain::plan::Layout;
use offsim_domain::section::Section;
use offsim_domain::{Address, ByteLen, HostAddr, Offset, Span};

use super::Subject;
use crate::{CoiError, CoiPort, PipelineOptions, SinkProgram};

pub(super) struct Device<'a, P: CoiPort> {
    pub(super) port: &'a P,
    pub(super) process: P::Process,
}

impl<P: CoiPort> Subject<P> {
    pub(super) fn start(&self, engine: u32) -> Device<'_, P> {
        self.start_with(engine, |_| {})
    }

    /// Starts the suite's program with the settings that `change` makes.
    pub(super) fn start_with(
        &self,
        engine: u32,
        change: impl FnOnce(&mut SinkProgram),
    ) -> Device<'_, P> {
        let (engine, mut program) = (self.port.engine(engine).unwrap(), self.program.clone());
        change(&mut program);
        let process = self.port.create_process(&engine, &program).unwrap();
        Device { port: &self.port, process }
    }
}

pub(super) fn range(at: u64, len: usize) -> Section<Offset> {
    Span::new(Offset::new(at), ByteLen::new(len as u64)).unwrap().into()
}

/// Bytes that do not repeat at any short distance.
pub(super) fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i % 251) as u8).collect()
}

impl<P: CoiPort> Device<'_, P> {
    pub(super) fn pipeline(&self) -> P::Pipeline {
        self.port.create_pipeline(&self.process, &PipelineOptions::default()).unwrap()
    }

    pub(super) fn wait(&self, event: &P::Event) -> Result<(), CoiError> {
        self.port.wait(&self.process, event)
    }

    pub(super) fn allocate(&self, len: u64) -> Result<P::Buffer, CoiError> {
        self.port.create_buffer(&self.process, Layout::new(ByteLen::new(len)))
    }

    pub(super) fn buffer_of(&self, bytes: &[u8]) -> P::Buffer {
        let buffer = self.allocate(bytes.len() as u64).unwrap();
        self.write(&buffer, 0, bytes).unwrap();
        buffer
    }

    pub(super) fn write(&self, buffer: &P::Buffer, at: u64, bytes: &[u8]) -> Result<(), CoiError> {
        let (to, from) = (range(at, bytes.len()), Span::of(bytes).into());
        // SAFETY: `bytes` and `buffer` stay borrowed until this function has waited for the copy.
        self.wait(&unsafe { self.port.write(&self.process, buffer, &to, &from, &[]) }?)
    }

    pub(super) fn read(
        &self,
        buffer: &P::Buffer,
        at: u64,
        len: usize,
    ) -> Result<Vec<u8>, CoiError> {
        let mut bytes = vec![0xEE; len];
        let to = Span::of_mut(&mut *bytes).into();
        // SAFETY: `bytes` is our own, and neither it nor `buffer` is touched until the copy has
        // been waited for.
        self.wait(&unsafe { self.port.read(&self.process, buffer, &range(at, len), &to, &[]) }?)?;
        Ok(bytes)
    }

    /// Queues a function that has no output.
    pub(super) fn start(
        &self,
        pipeline: &mut P::Pipeline,
        name: &str,
        input: &[u8],
        after: &[P::Event],
    ) -> Result<P::Event, CoiError> {
        let function = self.port.find_function(&self.process, name)?;
        let nowhere = Span::empty(HostAddr::default());
        // SAFETY: there is no output, and the tests pass each function what it needs.
        unsafe { self.port.run(&self.process, pipeline, &function, input, nowhere, after) }
    }

    pub(super) fn call(
        &self,
        pipeline: &mut P::Pipeline,
        name: &str,
        input: &[u8],
        output: &mut [u8],
    ) -> Result<(), CoiError> {
        let function = self.port.find_function(&self.process, name)?;
        let output = Span::of_mut(output);
        // SAFETY: `output` stays borrowed until this function has waited for the call, and the
        // tests pass each function the input that it needs.
        self.wait(&unsafe {
            self.port.run(&self.process, pipeline, &function, input, output, &[])
        }?)
    }

    pub(super) fn count(&self, pipeline: &mut P::Pipeline) -> u64 {
        let mut count = [0; 8];
        self.call(pipeline, "count", &[], &mut count).unwrap();
        u64::from_ne_bytes(count)
    }

    /// The input that makes `increment` work on the first `len` bytes of `buffer`.
    pub(super) fn increment_input(&self, buffer: &P::Buffer, len: usize) -> Vec<u8> {
        [self.port.buffer_address(buffer).get(), len as u64].map(u64::to_ne_bytes).concat()
    }

    pub(super) fn increment(&self, pipeline: &mut P::Pipeline, buffer: &P::Buffer, len: usize) {
        self.call(pipeline, "increment", &self.increment_input(buffer, len), &mut []).unwrap();
    }

    pub(super) fn open_gate(&self) {
        self.call(&mut self.pipeline(), "open_gate", &[], &mut []).unwrap();
    }
}
