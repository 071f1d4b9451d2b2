//! A port whose answers a test scripts.

use offsim_domain::plan::Layout;
use offsim_domain::section::Section;
use offsim_domain::{ByteLen, DeviceAddr, HostAddr, Offset, Span};

use crate::{Capabilities, CoiError, CoiPort, EngineInfo, PipelineOptions, SinkProgram};

mockall::mock! {
    /// A [`CoiPort`] with no extensions, whose handles are all numbers.
    #[derive(Debug)]
    pub CoiPort {}

    impl CoiPort for CoiPort {
        type Engine = u32;
        type Process = u32;
        type Library = u32;
        type Function = u32;
        type Buffer = u32;
        type Pipeline = u32;
        type Event = u32;

        fn capabilities(&self) -> Capabilities;
        fn engine_count(&self) -> u32;
        fn engine(&self, index: u32) -> Result<u32, CoiError>;
        fn engine_info(&self, engine: &u32) -> Result<EngineInfo, CoiError>;
        fn create_process(&self, engine: &u32, program: &SinkProgram) -> Result<u32, CoiError>;
        fn check_process(&self, process: &u32) -> Result<(), CoiError>;
        fn stop_process(&self, process: &u32);
        fn load_library(&self, process: &u32, image: &[u8]) -> Result<u32, CoiError>;
        fn find_symbol(&self, process: &u32, library: &u32, name: &[u8])
            -> Result<DeviceAddr, CoiError>;
        fn unload_library(&self, process: &u32, library: u32) -> Result<(), CoiError>;
        fn find_function(&self, process: &u32, name: &str) -> Result<u32, CoiError>;
        fn create_buffer(&self, process: &u32, layout: Layout) -> Result<u32, CoiError>;
        fn create_shared_buffer(&self, process: &u32, len: ByteLen) -> Result<u32, CoiError>;
        fn wrap_memory(&self, process: &u32, memory: Span<DeviceAddr>) -> Result<u32, CoiError>;
        fn buffer_address(&self, buffer: &u32) -> DeviceAddr;
        fn destroy_buffer(&self, process: &u32, buffer: u32);
        unsafe fn write(
            &self, process: &u32, buffer: &u32,
            to: &Section<Offset>, from: &Section<HostAddr>, after: &[u32],
        ) -> Result<u32, CoiError>;
        unsafe fn read(
            &self, process: &u32, buffer: &u32,
            from: &Section<Offset>, to: &Section<HostAddr>, after: &[u32],
        ) -> Result<u32, CoiError>;
        fn create_pipeline(&self, process: &u32, options: &PipelineOptions)
            -> Result<u32, CoiError>;
        fn destroy_pipeline(&self, process: &u32, pipeline: u32);
        unsafe fn run(
            &self, process: &u32, pipeline: &mut u32, function: &u32,
            input: &[u8], output: Span<HostAddr>, after: &[u32],
        ) -> Result<u32, CoiError>;
        fn wait(&self, process: &u32, event: &u32) -> Result<(), CoiError>;
        fn poll(&self, process: &u32, event: &u32) -> Option<Result<(), CoiError>>;
        fn was_immediate(&self, event: &u32) -> bool;
    }
}
