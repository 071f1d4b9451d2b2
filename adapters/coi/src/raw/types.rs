//! COI's types and constants, on x86-64 Linux.

use std::ffi::c_void;

use zerocopy::FromZeros;

/// `COIRESULT`.
pub(crate) type Code = u32;
/// `COI_CPU_MASK`.
pub(crate) type Mask = [u64; 16];
/// `COI_EVENT_CALLBACK`.
pub(crate) type Callback = unsafe extern "C" fn(Event, Code, *const c_void);

macro_rules! handles {
    ($($name:ident),*) => {$(
        /// An opaque pointer, which only COI follows.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub(crate) struct $name(usize);
    )*};
}

handles!(Engine, Process, Pipeline, Function, Buffer, Library, Mapping);

impl Process {
    /// Stands for the host in a call that sets a buffer's state.
    pub(crate) const SOURCE: Self = Self(usize::MAX);
}

/// `COIEVENT`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Event([u64; 2]);

/// `COI_ENGINE_INFO`.
#[derive(FromZeros)]
#[repr(C)]
pub(crate) struct EngineInfo {
    pub(super) driver_version: [i32; 255],
    pub(crate) device_type: u32,
    pub(super) cores: u32,
    pub(super) flags: u32,
    pub(crate) threads: u32,
    pub(super) megahertz: u32,
    pub(super) load: [u32; 1024],
    pub(crate) memory: u64,
    pub(super) free_memory: u64,
    pub(super) swap: [u64; 2],
    pub(super) identifiers: [u16; 5],
}

/// `dim_desc`: the indices `lower`, `lower + stride` … `upper`, each `size` bytes apart.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Dimension {
    pub(crate) size: i64,
    pub(crate) first_index: i64,
    pub(crate) lower: i64,
    pub(crate) upper: i64,
    pub(crate) stride: i64,
}

/// `arr_desc`, whose dimensions are outermost first.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Array {
    pub(crate) base: i64,
    pub(crate) rank: i64,
    pub(crate) dimensions: [Dimension; MAX_RANK],
}

/// Defines each constant, and lists it beside its name in the headers.
macro_rules! constants {
    ($($name:ident: $type:ty = $value:literal, $header:literal;)*) => {
        $(pub(crate) const $name: $type = $value;)*
        #[cfg(test)]
        pub(super) const CONSTANTS: &[(&str, u64)] = &[$(($header, $value)),*];
    };
}

constants! {
    SUCCESS: Code = 0, "COI_SUCCESS";
    ANY_CARD: u32 = 2, "COI_DEVICE_MIC";
    KNIGHTS_CORNER: u32 = 4, "COI_DEVICE_KNC";
    KNIGHTS_LANDING: u32 = 5, "COI_DEVICE_KNL";
    NORMAL_BUFFER: u32 = 1, "COI_BUFFER_NORMAL";
    SINK_MEMORY: u32 = 0x100, "COI_SINK_MEMORY";
    SINK_WRITES: u32 = 2, "COI_SINK_WRITE";
    MAP_READ_WRITE: u32 = 1, "COI_MAP_READ_WRITE";
    ANY_COPY: u32 = 0, "COI_COPY_UNSPECIFIED";
    VALID: u32 = 0, "COI_BUFFER_VALID";
    INVALID: u32 = 1, "COI_BUFFER_INVALID";
    NO_MOVE: u32 = 1, "COI_BUFFER_NO_MOVE";
    LOAD_NOW: u32 = 2, "COI_LOADLIBRARY_NOW";
    LOAD_GLOBAL: u32 = 0x100, "COI_LOADLIBRARY_GLOBAL";
    MAX_PIPELINES: usize = 512, "COI_PIPELINE_MAX_PIPELINES";
    MAX_MISC_DATA: usize = 32768, "COI_PIPELINE_MAX_IN_MISC_DATA_LEN";
    MAX_ENGINES: u32 = 128, "COI_MAX_ISA_MIC_DEVICES";
    MAX_RANK: usize = 3, "sizeof(arr_desc::dim) / sizeof(dim_desc)";
}

/// Buffers' addresses and pipelines' stacks are multiples of this.
pub(crate) const PAGE: u64 = 4096;
/// The least stack that a pipeline may ask for.
pub(crate) const MIN_STACK: u64 = 16384;
