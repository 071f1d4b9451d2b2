//! One of two backends, chosen at run time.

use std::sync::Arc;
use std::time::Duration;

use offsim_domain::plan::Layout;
use offsim_domain::section::Section;
use offsim_domain::{ByteLen, DeviceAddr, HostAddr, Offset, Span};

use crate::{
    Capabilities, CoiError, CoiPort, EngineInfo, Extensions, FaultInjection, Inspection, Inspector,
    PipelineOptions, SinkProgram, UnifiedMemory, query,
};

/// One of two backends, or a handle of one. As a [`CoiPort`] it costs a branch for each call.
///
/// # Panics
/// If a backend is given a handle of the other, which breaks the port's rule on handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Either<A, B> {
    /// The first backend, or one of its handles.
    Left(A),
    /// The second backend, or one of its handles.
    Right(B),
}

/// Evaluates `$body` on whichever side `$self` is, with `$port` and each `$handle` unwrapped. In the
/// body, `$side` wraps a new handle, and `$after` is the list of that side's own events.
macro_rules! on_one_side {
    (
        $self:ident as $port:ident $(, $handle:ident)* $(; $after:ident)?
        => $(|$side:ident|)? { $($body:tt)* }
    ) => {
        match ($self, $($handle,)*) {
            (Either::Left($port), $(Either::Left($handle),)*) => {
                on_one_side!(@Left $($after)?; $($side)?; $($body)*)
            }
            (Either::Right($port), $(Either::Right($handle),)*) => {
                on_one_side!(@Right $($after)?; $($side)?; $($body)*)
            }
            #[allow(unreachable_patterns, reason = "some calls take no handle")]
            _ => foreign_handle(),
        }
    };
    (@$variant:ident $($after:ident)?; $($side:ident)?; $($body:tt)*) => {{
        $(let $side = Either::$variant;)?
        $(
            // Most lists are empty, and even an empty vector takes time to make and to drop.
            let events;
            let $after: &[_] = if $after.is_empty() {
                &[]
            } else {
                events = Vec::from_iter($after.iter().map(|event| match event {
                    Either::$variant(event) => event.clone(),
                    _ => foreign_handle(),
                }));
                &events
            };
        )?
        $($body)*
    }};
}

#[cold]
fn foreign_handle() -> ! {
    panic!("a backend was given a handle of another backend")
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the backend's own method")]
impl<A: CoiPort, B: CoiPort> CoiPort for Either<A, B> {
    type Engine = Either<A::Engine, B::Engine>;
    type Process = Either<A::Process, B::Process>;
    type Library = Either<A::Library, B::Library>;
    type Function = Either<A::Function, B::Function>;
    type Buffer = Either<A::Buffer, B::Buffer>;
    type Pipeline = Either<A::Pipeline, B::Pipeline>;
    type Event = Either<A::Event, B::Event>;

    #[inline]
    fn capabilities(&self) -> Capabilities {
        on_one_side!(self as port => { port.capabilities() })
    }

    #[inline]
    fn engine_count(&self) -> u32 {
        on_one_side!(self as port => { port.engine_count() })
    }

    #[inline]
    fn extensions(&self) -> Extensions<'_, Self::Process> {
        on_one_side!(self as port => { port.extensions().through(self) })
    }

    fn engine(&self, index: u32) -> Result<Self::Engine, CoiError> {
        on_one_side!(self as port => |side| { port.engine(index).map(side) })
    }

    fn engine_info(&self, engine: &Self::Engine) -> Result<EngineInfo, CoiError> {
        on_one_side!(self as port, engine => { port.engine_info(engine) })
    }

    fn create_process(
        &self,
        engine: &Self::Engine,
        program: &SinkProgram,
    ) -> Result<Self::Process, CoiError> {
        on_one_side!(self as port, engine => |side| {
            port.create_process(engine, program).map(side)
        })
    }

    #[inline]
    fn check_process(&self, process: &Self::Process) -> Result<(), CoiError> {
        on_one_side!(self as port, process => { port.check_process(process) })
    }

    fn stop_process(&self, process: &Self::Process) {
        on_one_side!(self as port, process => { port.stop_process(process) });
    }

    fn load_library(
        &self,
        process: &Self::Process,
        image: &[u8],
    ) -> Result<Self::Library, CoiError> {
        on_one_side!(self as port, process => |side| {
            port.load_library(process, image).map(side)
        })
    }

    fn find_symbol(
        &self,
        process: &Self::Process,
        library: &Self::Library,
        name: &[u8],
    ) -> Result<DeviceAddr, CoiError> {
        on_one_side!(self as port, process, library => { port.find_symbol(process, library, name) })
    }

    fn unload_library(
        &self,
        process: &Self::Process,
        library: Self::Library,
    ) -> Result<(), CoiError> {
        on_one_side!(self as port, process, library => { port.unload_library(process, library) })
    }

    fn find_function(
        &self,
        process: &Self::Process,
        name: &str,
    ) -> Result<Self::Function, CoiError> {
        on_one_side!(self as port, process => |side| {
            port.find_function(process, name).map(side)
        })
    }

    #[inline]
    fn create_buffer(
        &self,
        process: &Self::Process,
        layout: Layout,
    ) -> Result<Self::Buffer, CoiError> {
        on_one_side!(self as port, process => |side| {
            port.create_buffer(process, layout).map(side)
        })
    }

    fn create_shared_buffer(
        &self,
        process: &Self::Process,
        len: ByteLen,
    ) -> Result<Self::Buffer, CoiError> {
        on_one_side!(self as port, process => |side| {
            port.create_shared_buffer(process, len).map(side)
        })
    }

    fn wrap_memory(
        &self,
        process: &Self::Process,
        memory: Span<DeviceAddr>,
    ) -> Result<Self::Buffer, CoiError> {
        on_one_side!(self as port, process => |side| {
            port.wrap_memory(process, memory).map(side)
        })
    }

    #[inline]
    fn buffer_address(&self, buffer: &Self::Buffer) -> DeviceAddr {
        on_one_side!(self as port, buffer => { port.buffer_address(buffer) })
    }

    #[inline]
    fn destroy_buffer(&self, process: &Self::Process, buffer: Self::Buffer) {
        on_one_side!(self as port, process, buffer => { port.destroy_buffer(process, buffer) });
    }

    #[inline]
    unsafe fn write(
        &self,
        process: &Self::Process,
        buffer: &Self::Buffer,
        to: &Section<Offset>,
        from: &Section<HostAddr>,
        after: &[Self::Event],
    ) -> Result<Self::Event, CoiError> {
        on_one_side!(self as port, process, buffer; after => |side| {
            // SAFETY: our caller keeps `from` readable and unchanged, and `to` unused, until our
            // event fires, and our event is the inner port's.
            unsafe { port.write(process, buffer, to, from, after) }.map(side)
        })
    }

    #[inline]
    unsafe fn read(
        &self,
        process: &Self::Process,
        buffer: &Self::Buffer,
        from: &Section<Offset>,
        to: &Section<HostAddr>,
        after: &[Self::Event],
    ) -> Result<Self::Event, CoiError> {
        on_one_side!(self as port, process, buffer; after => |side| {
            // SAFETY: our caller keeps `to` writable and unused until our event fires, and our
            // event is the inner port's.
            unsafe { port.read(process, buffer, from, to, after) }.map(side)
        })
    }

    fn create_pipeline(
        &self,
        process: &Self::Process,
        options: &PipelineOptions,
    ) -> Result<Self::Pipeline, CoiError> {
        on_one_side!(self as port, process => |side| {
            port.create_pipeline(process, options).map(side)
        })
    }

    fn destroy_pipeline(&self, process: &Self::Process, pipeline: Self::Pipeline) {
        on_one_side!(self as port, process, pipeline => {
            port.destroy_pipeline(process, pipeline)
        });
    }

    #[inline]
    unsafe fn run(
        &self,
        process: &Self::Process,
        pipeline: &mut Self::Pipeline,
        function: &Self::Function,
        input: &[u8],
        output: Span<HostAddr>,
        after: &[Self::Event],
    ) -> Result<Self::Event, CoiError> {
        on_one_side!(self as port, process, pipeline, function; after => |side| {
            // SAFETY: our caller has made `input` for this same function, and keeps `output`
            // writable until it sees our event fire, which is the inner port's event.
            unsafe { port.run(process, pipeline, function, input, output, after) }.map(side)
        })
    }

    #[inline]
    fn wait(&self, process: &Self::Process, event: &Self::Event) -> Result<(), CoiError> {
        on_one_side!(self as port, process, event => { port.wait(process, event) })
    }

    #[inline]
    fn poll(&self, process: &Self::Process, event: &Self::Event) -> Option<Result<(), CoiError>> {
        on_one_side!(self as port, process, event => { port.poll(process, event) })
    }

    #[inline]
    fn wait_briefly(
        &self,
        process: &Self::Process,
        event: &Self::Event,
        limit: Duration,
    ) -> Option<Result<(), CoiError>> {
        on_one_side!(self as port, process, event => { port.wait_briefly(process, event, limit) })
    }

    #[inline]
    fn was_immediate(&self, event: &Self::Event) -> bool {
        on_one_side!(self as port, event => { port.was_immediate(event) })
    }

    fn reordering_seed(&self) -> Option<u64> {
        FaultInjection::reordering_seed(self)
    }

    #[inline]
    fn admit_launch(&self, process: &Self::Process) -> Result<(), CoiError> {
        FaultInjection::admit_launch(self, process)
    }

    #[inline]
    fn is_unified(&self, process: &Self::Process) -> bool {
        UnifiedMemory::is_unified(self, process)
    }

    fn inspector(&self, process: &Self::Process) -> Option<Arc<dyn Inspector>> {
        Inspection::inspector(self, process)
    }
}

type Process<A, B> = Either<<A as CoiPort>::Process, <B as CoiPort>::Process>;

impl<A: CoiPort, B: CoiPort> FaultInjection<Process<A, B>> for Either<A, B> {
    fn reordering_seed(&self) -> Option<u64> {
        on_one_side!(self as port => { query::reordering_seed(port) })
    }

    #[inline]
    fn admit_launch(&self, process: &Process<A, B>) -> Result<(), CoiError> {
        on_one_side!(self as port, process => { query::admit_launch(port, process) })
    }
}

impl<A: CoiPort, B: CoiPort> UnifiedMemory<Process<A, B>> for Either<A, B> {
    #[inline]
    fn is_unified(&self, process: &Process<A, B>) -> bool {
        on_one_side!(self as port, process => { query::is_unified(port, process) })
    }
}

impl<A: CoiPort, B: CoiPort> Inspection<Process<A, B>> for Either<A, B> {
    fn inspector(&self, process: &Process<A, B>) -> Option<Arc<dyn Inspector>> {
        on_one_side!(self as port, process => { query::inspector(port, process) })
    }
}
