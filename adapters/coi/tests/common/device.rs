//! A process under test, with the port's calls in their blocking forms.

use offsim_coi::{Buffer, Coi, Event, Pipeline, Process};
use offsim_domain::plan::Layout;
use offsim_domain::section::{Dim, Section, Shape};
use offsim_domain::{Address, ByteLen, HostAddr, Offset, Span};
use offsim_ports::{CoiError, CoiPort, PipelineOptions, SinkProgram};

pub(crate) struct Device {
    pub(crate) process: Process,
    pub(crate) port: Coi,
}

/// Runs of `run` bytes from `start`, repeated by each count and step, innermost first.
pub(crate) fn section<A: Address>(start: u64, run: u64, dims: &[(u64, i64)]) -> Section<A> {
    let dims = dims.iter().map(|&(count, step)| Dim { count, step });
    Section::new(A::new(start), Shape::new(ByteLen::new(run), dims).unwrap()).unwrap()
}

/// Bytes that are not 0, and do not repeat at any short distance.
pub(crate) fn pattern(len: u64) -> Vec<u8> {
    (0..len).map(|i| (i % 251) as u8 + 1).collect()
}

impl Device {
    pub(crate) fn start(port: Coi, program: &SinkProgram) -> Result<Self, CoiError> {
        Ok(Self { process: port.create_process(&port.engine(1)?, program)?, port })
    }

    pub(crate) fn pipeline(&self) -> Result<Pipeline, CoiError> {
        self.port.create_pipeline(&self.process, &PipelineOptions::default())
    }

    pub(crate) fn wait(&self, event: &Event) -> Result<(), CoiError> {
        self.port.wait(&self.process, event)
    }

    pub(crate) fn allocate(&self, len: u64) -> Result<Buffer, CoiError> {
        self.port.create_buffer(&self.process, Layout::new(ByteLen::new(len)).with_zeroed(true))
    }

    /// A second name for the first `len` bytes of a buffer, as the sink's own memory.
    pub(crate) fn wrap(&self, buffer: &Buffer, len: u64) -> Buffer {
        let memory = Span::new(self.port.buffer_address(buffer), ByteLen::new(len)).unwrap();
        self.port.wrap_memory(&self.process, memory).unwrap()
    }

    pub(crate) fn write(
        &self,
        buffer: &Buffer,
        to: &Section<Offset>,
        bytes: &[u8],
    ) -> Result<(), CoiError> {
        let from = Span::of(bytes).into();
        // SAFETY: `bytes` is borrowed until the wait is over.
        self.wait(&unsafe { self.port.write(&self.process, buffer, to, &from, &[]) }?)
    }

    pub(crate) fn read(
        &self,
        buffer: &Buffer,
        from: &Section<Offset>,
    ) -> Result<Vec<u8>, CoiError> {
        let mut bytes = vec![0xEE; from.shape().bytes().as_usize()];
        let to = Span::of_mut(&mut *bytes).into();
        // SAFETY: `bytes` is left alone until the wait is over.
        self.wait(&unsafe { self.port.read(&self.process, buffer, from, &to, &[]) }?)?;
        Ok(bytes)
    }

    /// Writes a pattern to `part` of a buffer of `len` zeros, and checks it both ways.
    pub(crate) fn check_copies(&self, buffer: &Buffer, len: u64, part: &Section<Offset>) {
        let sent = pattern(part.shape().bytes().get());
        self.write(buffer, part, &sent).unwrap();
        let mut expected = vec![0; len as usize];
        let positions = part.runs().flat_map(|run| run.start().get()..run.end().get());
        positions.zip(&sent).for_each(|(at, &byte)| expected[at as usize] = byte);
        assert!(self.read(buffer, &section(0, len, &[])).unwrap() == expected, "{part:?}");
        assert!(self.read(buffer, part).unwrap() == sent, "{part:?}");
    }

    /// Queues a function that has no output.
    pub(crate) fn queue(
        &self,
        pipeline: &mut Pipeline,
        name: &str,
        input: &[u8],
        after: &[Event],
    ) -> Result<Event, CoiError> {
        let function = self.port.find_function(&self.process, name)?;
        let nowhere = Span::empty(HostAddr::default());
        // SAFETY: there is no output, and the tests pass each function what it needs.
        unsafe { self.port.run(&self.process, pipeline, &function, input, nowhere, after) }
    }

    /// Calls a function on a new pipeline. Its output is text, of at most 4 KiB.
    pub(crate) fn call(&self, name: &str, input: &str) -> Result<String, CoiError> {
        let function = self.port.find_function(&self.process, name)?;
        let (mut pipeline, mut output) = (self.pipeline()?, [b'\n'; 4096]);
        let (input, place) = (input.as_bytes(), Span::of_mut(&mut output));
        // SAFETY: `output` is left alone until the wait is over.
        self.wait(&unsafe {
            self.port.run(&self.process, &mut pipeline, &function, input, place, &[])
        }?)?;
        self.port.destroy_pipeline(&self.process, pipeline);
        Ok(std::str::from_utf8(&output).unwrap().trim_end().to_owned())
    }
}
