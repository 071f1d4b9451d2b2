//! The simulator as a [`CoiPort`].

use std::sync::Arc;
use std::time::Duration;

use offsim_domain::plan::{Layout, Way};
use offsim_domain::section::Section;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_linux::thread::Cores;
use offsim_ports::{
    Capabilities, CoiError, CoiPort, EngineInfo, Extensions, FaultInjection, Inspection, Inspector,
    PipelineOptions, SinkProgram, UnifiedMemory,
};
use smallvec::SmallVec;

use super::buffer::{Buffer, Placed};
use super::copier::Deferred;
use super::injector::Injector;
use super::link::{Event, Work};
use super::process::{Pipeline, Process};
use super::queue::Call;
use super::start::Launch;
use super::unified::Placement;
use crate::config::Config;
use crate::shared::{Dependency, Operation, Request};

/// Simulated devices, by default each a child process of this one.
#[derive(Clone, Debug)]
pub struct Simulator {
    config: Config,
    /// The cores that devices may use.
    cores: Cores,
    placement: fn() -> Placement,
    cleanup: fn(u32),
    injector: Option<Arc<Injector>>,
}

impl Simulator {
    /// Devices that may use the cores that the calling thread may use now, even if the host
    /// later binds its threads. Nothing is started yet.
    pub fn new(config: Config) -> Self {
        let (cores, injector) = (Cores::allowed(), Injector::new(config).map(Arc::new));
        Self { config, cores, placement: || Placement::Separate, cleanup: drop, injector }
    }

    /// Asks `placement` where each device is to run, as that starts.
    ///
    /// # Safety
    /// A [unified](Placement::Unified) device runs in this process. Every image that is loaded on
    /// one has constructors and destructors that are sound to run here, and is not unloaded while
    /// its code or data is in use.
    #[must_use]
    pub unsafe fn with_placement(self, placement: fn() -> Placement) -> Self {
        Self { placement, ..self }
    }

    /// Gives `cleanup` the id of each device's process once that has ended, so that it can remove
    /// the files which a killed process leaves behind.
    #[must_use]
    pub fn with_cleanup(self, cleanup: fn(u32)) -> Self {
        Self { cleanup, ..self }
    }
}

impl CoiPort for Simulator {
    type Engine = u32;
    type Process = Process;
    type Library = u64;
    type Function = u16;
    type Buffer = Buffer;
    type Pipeline = Pipeline;
    type Event = Event;

    #[inline]
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.strided_copies = true;
        capabilities.event_dependencies = true;
        capabilities.cpu_masks = true;
        capabilities
    }

    #[inline]
    fn engine_count(&self) -> u32 {
        self.config.devices()
    }

    #[inline]
    fn extensions(&self) -> Extensions<'_, Process> {
        Extensions::none()
            .with_fault_injection(self)
            .with_unified_memory(self)
            .with_inspection(self)
    }

    fn engine(&self, index: u32) -> Result<u32, CoiError> {
        let count = self.engine_count();
        if index < count {
            Ok(index)
        } else {
            Err(CoiError::NoSuchEngine { index: index.into(), count })
        }
    }

    fn engine_info(&self, _: &u32) -> Result<EngineInfo, CoiError> {
        let threads = self.cores.count().max(1);
        Ok(EngineInfo::new("simulated x86-64 device", self.config.memory(), threads))
    }

    fn create_process(&self, engine: &u32, program: &SinkProgram) -> Result<Process, CoiError> {
        let launch = Launch { config: self.config, index: *engine, cores: self.cores, program };
        match (self.placement)() {
            Placement::Separate => launch.start_process(self.cleanup),
            Placement::Unified(sink) => launch.start_unified(sink),
        }
    }

    #[inline]
    fn check_process(&self, process: &Process) -> Result<(), CoiError> {
        process.link.check()
    }

    fn stop_process(&self, process: &Process) {
        process.stop();
    }

    fn load_library(&self, process: &Process, image: &[u8]) -> Result<u64, CoiError> {
        process.control.load(image, process.shares_symbols)
    }

    fn find_symbol(
        &self,
        process: &Process,
        library: &u64,
        name: &[u8],
    ) -> Result<DeviceAddr, CoiError> {
        match process.control.ask(Request::new(Operation::FindSymbol, *library, name))? {
            Ok(address @ 1..) => Ok(DeviceAddr::new(address)),
            _ => Err(CoiError::NoSuchSymbol(String::from_utf8_lossy(name).into_owned())),
        }
    }

    fn unload_library(&self, process: &Process, library: u64) -> Result<(), CoiError> {
        process
            .control
            .order(Request::new(Operation::UnloadLibrary, library, &[]), "unload an image")
    }

    fn find_function(&self, process: &Process, name: &str) -> Result<u16, CoiError> {
        let answer =
            process.control.ask(Request::new(Operation::FindFunction, 0, name.as_bytes()))?;
        answer.map(|position| position as u16).map_err(|_| CoiError::NoSuchSymbol(name.to_owned()))
    }

    #[inline]
    fn create_buffer(&self, process: &Process, layout: Layout) -> Result<Buffer, CoiError> {
        process.link.check()?;
        self.injector.as_ref().map_or(Ok(()), |injector| injector.allocate(layout.size()))?;
        process.link.arena.allocate(layout)
    }

    fn create_shared_buffer(&self, process: &Process, len: ByteLen) -> Result<Buffer, CoiError> {
        process.link.check()?;
        self.injector.as_ref().map_or(Ok(()), |injector| injector.allocate(len))?;
        process.link.arena.allocate_shared(len)
    }

    fn wrap_memory(&self, process: &Process, memory: Span<DeviceAddr>) -> Result<Buffer, CoiError> {
        process.link.check().map(|()| Buffer { span: memory, allocation: None })
    }

    #[inline]
    fn buffer_address(&self, buffer: &Buffer) -> DeviceAddr {
        buffer.span.start()
    }

    #[inline]
    fn destroy_buffer(&self, process: &Process, buffer: Buffer) {
        if process.link.check_owner().is_ok() {
            process.link.arena.release(buffer);
        }
    }

    #[inline]
    unsafe fn write(
        &self,
        process: &Process,
        buffer: &Buffer,
        to: &Section<Offset>,
        from: &Section<HostAddr>,
        after: &[Event],
    ) -> Result<Event, CoiError> {
        // SAFETY: the trait has the caller keep `from` readable, and a wrapped destination unused,
        // until the event has fired.
        unsafe { copy(process, Way::ToDevice, from, buffer, to, after) }
    }

    #[inline]
    unsafe fn read(
        &self,
        process: &Process,
        buffer: &Buffer,
        from: &Section<Offset>,
        to: &Section<HostAddr>,
        after: &[Event],
    ) -> Result<Event, CoiError> {
        // SAFETY: the trait has the caller keep `to` writable and unused until the event has fired.
        unsafe { copy(process, Way::ToHost, to, buffer, from, after) }
    }

    fn create_pipeline(
        &self,
        process: &Process,
        options: &PipelineOptions,
    ) -> Result<Pipeline, CoiError> {
        process.create_pipeline(options.cpus)
    }

    fn destroy_pipeline(&self, process: &Process, pipeline: Pipeline) {
        process.destroy_pipeline(pipeline);
    }

    #[inline]
    unsafe fn run(
        &self,
        process: &Process,
        pipeline: &mut Pipeline,
        function: &u16,
        input: &[u8],
        output: Span<HostAddr>,
        after: &[Event],
    ) -> Result<Event, CoiError> {
        let link = &process.link;
        if link.arena.is_guarded() {
            process.control.update_guards(pipeline.channel)?;
        }
        let after: SmallVec<[Dependency; 4]> =
            after.iter().filter_map(|event| link.dependency(event)).collect();
        let call = Call::new(*function, input, output, &after)?;
        // SAFETY: the trait has the caller keep `output` writable and unused until a wait or a poll
        // has seen this call's event fire.
        unsafe { link.submit(pipeline.channel, call) }.map(|call| Event(Work::Call(call)))
    }

    #[inline]
    fn wait(&self, process: &Process, event: &Event) -> Result<(), CoiError> {
        process.link.wait(event)
    }

    fn poll(&self, process: &Process, event: &Event) -> Option<Result<(), CoiError>> {
        process.link.poll(event)
    }

    #[inline]
    fn wait_briefly(
        &self,
        process: &Process,
        event: &Event,
        limit: Duration,
    ) -> Option<Result<(), CoiError>> {
        process.link.wait_briefly(event, limit)
    }

    #[inline]
    fn was_immediate(&self, event: &Event) -> bool {
        matches!(event.0, Work::Done)
    }
}

impl FaultInjection<Process> for Simulator {
    fn reordering_seed(&self) -> Option<u64> {
        self.config.faults().seed
    }

    #[inline]
    fn admit_launch(&self, process: &Process) -> Result<(), CoiError> {
        self.injector.as_ref().map_or(Ok(()), |injector| injector.launch(&process.link))
    }
}

impl UnifiedMemory<Process> for Simulator {
    #[inline]
    fn is_unified(&self, process: &Process) -> bool {
        process.is_unified()
    }
}

impl Inspection<Process> for Simulator {
    fn inspector(&self, process: &Process) -> Option<Arc<dyn Inspector>> {
        process.inspector.clone().map(|view| view as _)
    }
}

/// Copies at once on the calling thread, unless an event in `after` has yet to fire.
///
/// # Safety
/// Until the returned event has fired, the bytes of `host` stay valid for the copy, and nothing
/// else uses the destination.
#[inline(always)]
#[expect(clippy::inline_always, reason = "each caller's way and dependencies are constants")]
unsafe fn copy(
    process: &Process,
    way: Way,
    host: &Section<HostAddr>,
    buffer: &Buffer,
    device: &Section<Offset>,
    after: &[Event],
) -> Result<Event, CoiError> {
    let placed = Placed::new(buffer, device, host)?;
    let Some(pending) = after.iter().rev().find_map(|event| process.link.dependency(event)) else {
        // SAFETY: the copy is over before its event exists, so both sides are still valid for it.
        return unsafe { process.link.copy(way, host, placed) }.map(|()| Event(Work::Done));
    };
    let (host, device, after) = (host.clone(), device.clone(), after.to_vec());
    // SAFETY: the copier's event is the one that is returned, so both sides stay valid until the
    // copier has made the copy.
    unsafe {
        process
            .defer(pending.ticket().channel, Deferred { way, host, buffer: *buffer, device, after })
    }
}
