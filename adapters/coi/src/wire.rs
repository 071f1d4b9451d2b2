//! What the host and the sink agree on.

use std::ffi::{CStr, OsString};

use offsim_domain::section::{Dim, Section, Shape};
use offsim_domain::{Address, ByteLen, DeviceAddr};
use zerocopy::{FromBytes, Immutable, IntoBytes, TryFromBytes};

/// The one function that a sink exports.
pub(crate) const RUN_FUNCTION: &CStr = c"offsim_coi_run";
/// The exit status of a sink that does not export [`RUN_FUNCTION`].
pub(crate) const NOT_EXPORTED: i32 = 86;
/// The signal of which a sink dies after a stack overflow. Linux itself never sends it.
pub(crate) const STACK_OVERFLOW: i32 = offsim_linux::signal::SIGSTKFLT;
/// The variable that gives a sink its [`Identity`].
pub(crate) const SINK_VARIABLE: &str = "OFFSIM_COI_SINK";

/// Which sink a process is, and where it runs. COI would tell it the index too late, and
/// the rest not at all.
#[derive(Debug)]
pub(crate) struct Identity {
    pub(crate) index: u32,
    pub(crate) count: u32,
    pub(crate) name: String,
}

impl Identity {
    pub(crate) fn to_value(&self) -> OsString {
        format!("{}/{}/{}", self.index, self.count, self.name).into()
    }

    /// This process's identity, if it was started as a sink.
    pub(crate) fn from_environment() -> Option<Self> {
        let value = std::env::var(SINK_VARIABLE).ok()?;
        let mut parts = value.splitn(3, '/');
        let mut number = || parts.next()?.parse().ok();
        Some(Self { index: number()?, count: number()?, name: parts.next()?.to_owned() })
    }
}

/// What a request asks for. Each operation but the first two is answered with one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Immutable, IntoBytes, TryFromBytes)]
#[repr(u32)]
pub(crate) enum Operation {
    /// Call the function whose position is the operand.
    Call,
    /// Keep the bytes for the next request on this pipeline, which is too long for COI.
    Keep,
    /// Let this pipeline's thread release its stack when it ends. The emulator never joins it.
    Detach,
    /// Give the position of the function that the bytes name.
    FindFunction,
    /// Keep the request's buffer on the device, and clear as many bytes of it as the operand says.
    Pin,
    /// Undo [`Self::Pin`] for the buffer at the operand.
    Unpin,
    /// Load the library in the request's buffer, whose length is the operand, and number it. The
    /// one byte says whether it shares its symbols.
    LoadLibrary,
    /// Number the library that COI has loaded under the name in the bytes.
    AdoptLibrary,
    /// Give the address, or 0, of the symbol that the bytes name in the operand's library.
    FindSymbol,
    /// Close the library whose number is the operand.
    CloseLibrary,
    /// Copy the request's buffer to the section in the bytes, and give 1 if the whole section is
    /// accessible.
    Scatter,
    /// Copy the section in the bytes to the request's buffer, and give 1 if the whole section is
    /// accessible.
    Gather,
    /// Give the threads that start from now on a stack of the operand's size.
    SetStackSize,
    /// Exit as C's `exit` does.
    Exit,
}

/// The start of a request, which its bytes follow.
#[derive(Clone, Copy, Debug, Immutable, IntoBytes, TryFromBytes)]
#[repr(C)]
pub(crate) struct RequestHeader {
    pub(crate) operation: Operation,
    /// How many of the request's bytes came ahead of it, by [`Operation::Keep`].
    pub(crate) kept: u32,
    pub(crate) operand: u64,
}

/// The start of a reply. The output follows, or the reason for a failure.
#[derive(Clone, Copy, Debug, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub(crate) struct ReplyHeader {
    pub(crate) has_failed: u32,
    pub(crate) len: u32,
}

pub(crate) fn write_section(section: &Section<DeviceAddr>) -> Vec<u8> {
    let shape = section.shape();
    let dims = shape.dims().iter().flat_map(|dim| [dim.count, dim.step.cast_unsigned()]);
    let words = [section.start().get(), shape.run().get()].into_iter().chain(dims);
    words.flat_map(u64::to_ne_bytes).collect()
}

pub(crate) fn read_section(bytes: &[u8]) -> Option<Section<DeviceAddr>> {
    let mut pairs = bytes.chunks(size_of::<[u64; 2]>()).flat_map(<[u64; 2]>::read_from_bytes);
    let [start, run] = pairs.next()?;
    let dims = pairs.map(|[count, step]| Dim { count, step: step.cast_signed() });
    Section::new(DeviceAddr::new(start), Shape::new(ByteLen::new(run), dims).ok()?).ok()
}
