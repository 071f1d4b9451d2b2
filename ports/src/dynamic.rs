//! A backend whose type is known only at run time.

use std::any::{Any, type_name};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use offsim_domain::plan::Layout;
use offsim_domain::section::Section;
use offsim_domain::{ByteLen, DeviceAddr, HostAddr, Offset, Span};

use crate::{
    Capabilities, CoiError, CoiPort, EngineInfo, Extensions, FaultInjection, Inspection, Inspector,
    PipelineOptions, SinkProgram, UnifiedMemory, query,
};

/// Any backend, behind a trait object. Each call is indirect, and each new handle is allocated on
/// the heap, so code that can name its backends uses [`Either`](crate::Either) instead.
///
/// # Panics
/// If it is given a handle of another backend, or of another kind.
pub struct DynPort {
    name: &'static str,
    inner: Box<ErasedPort>,
}

/// An engine, a process, a library, a function, a buffer or an event of a [`DynPort`].
#[derive(Clone, Debug)]
pub struct DynHandle(Arc<dyn Any + Send + Sync>);

/// A pipeline of a [`DynPort`]. Unlike the other handles, a pipeline need not be `Sync`.
#[derive(Debug)]
pub struct DynPipeline(Box<dyn Any + Send>);

type ErasedPort = dyn CoiPort<
        Engine = DynHandle,
        Process = DynHandle,
        Library = DynHandle,
        Function = DynHandle,
        Buffer = DynHandle,
        Pipeline = DynPipeline,
        Event = DynHandle,
    >;

impl DynPort {
    /// Hides the type of `port`.
    pub fn new<P: CoiPort>(port: P) -> Self {
        Self { name: type_name::<P>(), inner: Box::new(Erased(port)) }
    }
}

impl fmt::Debug for DynPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DynPort").field(&self.name).finish()
    }
}

const FOREIGN_HANDLE: &str = "a backend was given a handle that is not its own";

impl DynHandle {
    fn new(handle: impl Any + Send + Sync) -> Self {
        Self(Arc::new(handle))
    }

    fn get<T: Any>(&self) -> &T {
        self.0.downcast_ref().expect(FOREIGN_HANDLE)
    }

    fn into_arc<T: Any + Send + Sync>(self) -> Arc<T> {
        self.0.downcast().expect(FOREIGN_HANDLE)
    }
}

/// A port whose handles are wrapped, so that every backend has the same associated types.
struct Erased<P>(P);

impl<P: CoiPort> Erased<P> {
    fn events(events: &[DynHandle]) -> Vec<P::Event> {
        events.iter().map(DynHandle::get).cloned().collect()
    }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the backend's own method")]
impl<P: CoiPort> CoiPort for Erased<P> {
    type Engine = DynHandle;
    type Process = DynHandle;
    type Library = DynHandle;
    type Function = DynHandle;
    type Buffer = DynHandle;
    type Pipeline = DynPipeline;
    type Event = DynHandle;

    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn extensions(&self) -> Extensions<'_, DynHandle> {
        self.0.extensions().through(self)
    }

    fn engine_count(&self) -> u32 {
        self.0.engine_count()
    }

    fn engine(&self, index: u32) -> Result<DynHandle, CoiError> {
        self.0.engine(index).map(DynHandle::new)
    }

    fn engine_info(&self, engine: &DynHandle) -> Result<EngineInfo, CoiError> {
        self.0.engine_info(engine.get())
    }

    fn create_process(
        &self,
        engine: &DynHandle,
        program: &SinkProgram,
    ) -> Result<DynHandle, CoiError> {
        self.0.create_process(engine.get(), program).map(DynHandle::new)
    }

    fn check_process(&self, process: &DynHandle) -> Result<(), CoiError> {
        self.0.check_process(process.get())
    }

    fn stop_process(&self, process: &DynHandle) {
        self.0.stop_process(process.get());
    }

    fn load_library(&self, process: &DynHandle, image: &[u8]) -> Result<DynHandle, CoiError> {
        self.0.load_library(process.get(), image).map(DynHandle::new)
    }

    fn find_symbol(
        &self,
        process: &DynHandle,
        library: &DynHandle,
        name: &[u8],
    ) -> Result<DeviceAddr, CoiError> {
        self.0.find_symbol(process.get(), library.get(), name)
    }

    fn unload_library(&self, process: &DynHandle, library: DynHandle) -> Result<(), CoiError> {
        // The backend takes its library by value, so only the last clone can unload it.
        Arc::into_inner(library.into_arc())
            .map_or(Ok(()), |library| self.0.unload_library(process.get(), library))
    }

    fn find_function(&self, process: &DynHandle, name: &str) -> Result<DynHandle, CoiError> {
        self.0.find_function(process.get(), name).map(DynHandle::new)
    }

    fn create_buffer(&self, process: &DynHandle, layout: Layout) -> Result<DynHandle, CoiError> {
        self.0.create_buffer(process.get(), layout).map(DynHandle::new)
    }

    fn create_shared_buffer(
        &self,
        process: &DynHandle,
        len: ByteLen,
    ) -> Result<DynHandle, CoiError> {
        self.0.create_shared_buffer(process.get(), len).map(DynHandle::new)
    }

    fn wrap_memory(
        &self,
        process: &DynHandle,
        memory: Span<DeviceAddr>,
    ) -> Result<DynHandle, CoiError> {
        self.0.wrap_memory(process.get(), memory).map(DynHandle::new)
    }

    fn buffer_address(&self, buffer: &DynHandle) -> DeviceAddr {
        self.0.buffer_address(buffer.get())
    }

    fn destroy_buffer(&self, process: &DynHandle, buffer: DynHandle) {
        self.0.destroy_buffer(process.get(), Arc::unwrap_or_clone(buffer.into_arc()));
    }

    unsafe fn write(
        &self,
        process: &DynHandle,
        buffer: &DynHandle,
        to: &Section<Offset>,
        from: &Section<HostAddr>,
        after: &[DynHandle],
    ) -> Result<DynHandle, CoiError> {
        let after = Self::events(after);
        // SAFETY: our caller keeps `from` readable and unchanged, and `to` unused, until our event
        // fires, and our event only wraps the inner port's.
        unsafe { self.0.write(process.get(), buffer.get(), to, from, &after) }.map(DynHandle::new)
    }

    unsafe fn read(
        &self,
        process: &DynHandle,
        buffer: &DynHandle,
        from: &Section<Offset>,
        to: &Section<HostAddr>,
        after: &[DynHandle],
    ) -> Result<DynHandle, CoiError> {
        let after = Self::events(after);
        // SAFETY: our caller keeps `to` writable and unused until our event fires, and our event
        // only wraps the inner port's.
        unsafe { self.0.read(process.get(), buffer.get(), from, to, &after) }.map(DynHandle::new)
    }

    fn create_pipeline(
        &self,
        process: &DynHandle,
        options: &PipelineOptions,
    ) -> Result<DynPipeline, CoiError> {
        Ok(DynPipeline(Box::new(self.0.create_pipeline(process.get(), options)?)))
    }

    fn destroy_pipeline(&self, process: &DynHandle, pipeline: DynPipeline) {
        self.0.destroy_pipeline(process.get(), *pipeline.0.downcast().expect(FOREIGN_HANDLE));
    }

    unsafe fn run(
        &self,
        process: &DynHandle,
        pipeline: &mut DynPipeline,
        function: &DynHandle,
        input: &[u8],
        output: Span<HostAddr>,
        after: &[DynHandle],
    ) -> Result<DynHandle, CoiError> {
        let pipeline = pipeline.0.downcast_mut().expect(FOREIGN_HANDLE);
        let after = Self::events(after);
        // SAFETY: our caller has made `input` for this same function, and keeps `output` writable
        // until it sees our event fire, which only wraps the inner port's event.
        unsafe { self.0.run(process.get(), pipeline, function.get(), input, output, &after) }
            .map(DynHandle::new)
    }

    fn wait(&self, process: &DynHandle, event: &DynHandle) -> Result<(), CoiError> {
        self.0.wait(process.get(), event.get())
    }

    fn poll(&self, process: &DynHandle, event: &DynHandle) -> Option<Result<(), CoiError>> {
        self.0.poll(process.get(), event.get())
    }

    fn wait_briefly(
        &self,
        process: &DynHandle,
        event: &DynHandle,
        limit: Duration,
    ) -> Option<Result<(), CoiError>> {
        self.0.wait_briefly(process.get(), event.get(), limit)
    }

    fn was_immediate(&self, event: &DynHandle) -> bool {
        self.0.was_immediate(event.get())
    }

    fn reordering_seed(&self) -> Option<u64> {
        FaultInjection::reordering_seed(self)
    }

    fn admit_launch(&self, process: &DynHandle) -> Result<(), CoiError> {
        FaultInjection::admit_launch(self, process)
    }

    fn is_unified(&self, process: &DynHandle) -> bool {
        UnifiedMemory::is_unified(self, process)
    }

    fn inspector(&self, process: &DynHandle) -> Option<Arc<dyn Inspector>> {
        Inspection::inspector(self, process)
    }
}

impl<P: CoiPort> FaultInjection<DynHandle> for Erased<P> {
    fn reordering_seed(&self) -> Option<u64> {
        query::reordering_seed(&self.0)
    }

    fn admit_launch(&self, process: &DynHandle) -> Result<(), CoiError> {
        query::admit_launch(&self.0, process.get())
    }
}

impl<P: CoiPort> UnifiedMemory<DynHandle> for Erased<P> {
    fn is_unified(&self, process: &DynHandle) -> bool {
        query::is_unified(&self.0, process.get())
    }
}

impl<P: CoiPort> Inspection<DynHandle> for Erased<P> {
    fn inspector(&self, process: &DynHandle) -> Option<Arc<dyn Inspector>> {
        query::inspector(&self.0, process.get())
    }
}

/// Defines each method as a call of the same method on `self.inner`.
macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        fn $name(&self, $($argument: $type),*) $(-> $result)? {
            self.inner.$name($($argument),*)
        }
    )*};
    ($(unsafe fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        unsafe fn $name(&self, $($argument: $type),*) -> $result {
            // SAFETY: the inner method gets our own arguments and we return its own event, so the
            // memory that our caller keeps valid until that event is the memory that it uses.
            unsafe { self.inner.$name($($argument),*) }
        }
    )*};
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the backend's own method")]
#[expect(deprecated, reason = "a backend may still override the deprecated methods")]
impl CoiPort for DynPort {
    type Engine = DynHandle;
    type Process = DynHandle;
    type Library = DynHandle;
    type Function = DynHandle;
    type Buffer = DynHandle;
    type Pipeline = DynPipeline;
    type Event = DynHandle;

    forward! {
        fn capabilities() -> Capabilities;
        fn extensions() -> Extensions<'_, DynHandle>;
        fn engine_count() -> u32;
        fn engine(index: u32) -> Result<DynHandle, CoiError>;
        fn engine_info(engine: &DynHandle) -> Result<EngineInfo, CoiError>;
        fn create_process(engine: &DynHandle, program: &SinkProgram) -> Result<DynHandle, CoiError>;
        fn check_process(process: &DynHandle) -> Result<(), CoiError>;
        fn stop_process(process: &DynHandle);
        fn load_library(process: &DynHandle, image: &[u8]) -> Result<DynHandle, CoiError>;
        fn find_symbol(process: &DynHandle, library: &DynHandle, name: &[u8])
            -> Result<DeviceAddr, CoiError>;
        fn unload_library(process: &DynHandle, library: DynHandle) -> Result<(), CoiError>;
        fn find_function(process: &DynHandle, name: &str) -> Result<DynHandle, CoiError>;
        fn create_buffer(process: &DynHandle, layout: Layout) -> Result<DynHandle, CoiError>;
        fn create_shared_buffer(process: &DynHandle, len: ByteLen) -> Result<DynHandle, CoiError>;
        fn wrap_memory(process: &DynHandle, memory: Span<DeviceAddr>)
            -> Result<DynHandle, CoiError>;
        fn buffer_address(buffer: &DynHandle) -> DeviceAddr;
        fn destroy_buffer(process: &DynHandle, buffer: DynHandle);
        fn create_pipeline(process: &DynHandle, options: &PipelineOptions)
            -> Result<DynPipeline, CoiError>;
        fn destroy_pipeline(process: &DynHandle, pipeline: DynPipeline);
        fn wait(process: &DynHandle, event: &DynHandle) -> Result<(), CoiError>;
        fn poll(process: &DynHandle, event: &DynHandle) -> Option<Result<(), CoiError>>;
        fn wait_briefly(process: &DynHandle, event: &DynHandle, limit: Duration)
            -> Option<Result<(), CoiError>>;
        fn was_immediate(event: &DynHandle) -> bool;
        fn reordering_seed() -> Option<u64>;
        fn admit_launch(process: &DynHandle) -> Result<(), CoiError>;
        fn is_unified(process: &DynHandle) -> bool;
        fn inspector(process: &DynHandle) -> Option<Arc<dyn Inspector>>;
    }

    forward! {
        unsafe fn write(
            process: &DynHandle, buffer: &DynHandle,
            to: &Section<Offset>, from: &Section<HostAddr>, after: &[DynHandle]
        ) -> Result<DynHandle, CoiError>;
        unsafe fn read(
            process: &DynHandle, buffer: &DynHandle,
            from: &Section<Offset>, to: &Section<HostAddr>, after: &[DynHandle]
        ) -> Result<DynHandle, CoiError>;
        unsafe fn run(
            process: &DynHandle, pipeline: &mut DynPipeline, function: &DynHandle,
            input: &[u8], output: Span<HostAddr>, after: &[DynHandle]
        ) -> Result<DynHandle, CoiError>;
    }
}
