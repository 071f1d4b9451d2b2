//! What the host asks of a device besides running kernels.

use std::ops::Range;

use offsim_ports::MAX_MESSAGE;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, TryFromBytes};

/// The most bytes that go with one [`Request`], or that come back after its [`Answer`].
pub(crate) const MAX_PAYLOAD: usize = MAX_MESSAGE - size_of::<Answer>();

/// What a [`Request`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u16)]
pub(crate) enum Operation {
    /// Gives the number of the host's sample addresses that the device has mapped too.
    Hello,
    /// Adds the bytes to the image that is being sent.
    AppendImage,
    /// Loads that image, and gives the library's number. With an operand of 1, later libraries see
    /// its symbols.
    LoadImage,
    /// Gives the address of the named symbol in the library whose number is the operand, or 0.
    FindSymbol,
    /// Unloads the library whose number is the operand.
    UnloadLibrary,
    /// Gives the position of the named run function.
    FindFunction,
    /// Starts a thread that serves the channel whose index is the operand.
    StartPipeline,
    /// Confines the thread of the channel whose index is the operand. The bytes are 4-byte
    /// positions among the cores that the device may use. With no bytes, it may use all of those.
    ConfinePipeline,
    /// Makes the [`GuardChange`]s that the bytes list, in order.
    Protect,
    /// Gives back the private pages at the operand. The bytes are their length.
    Discard,
    /// Fills the payload with the memory at the operand, and gives 1 if all of it was there.
    Read,
    /// Copies the bytes to the memory at the operand, and gives 1 if all of it could be written.
    Write,
    /// Changes the shadow memory at the operand atomically, and gives 1 if it is there. The first
    /// half of the bytes has the bits to clear, and the second half the bits to set.
    UpdateBits,
    /// Exits, with no answer.
    Exit,
}

impl Operation {
    /// Whether it only touches the device's memory, and so never waits for the device's loader.
    pub(crate) fn is_about_memory(self) -> bool {
        matches!(self, Self::Protect | Self::Discard | Self::Read | Self::Write | Self::UpdateBits)
    }
}

/// The function by which a pipeline's own thread takes an [`Operation::Protect`], which saves waking another.
pub(crate) const PROTECT_ON_PIPELINE: u16 = u16::MAX;

/// A change to the device's view of some pages of a guarded arena. All numbers are offsets in the arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct GuardChange {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// [`Self::CLOSE`], [`Self::OPEN`], or the start of the pages with which these change places.
    pub(crate) action: u64,
}

impl GuardChange {
    pub(crate) const CLOSE: u64 = u64::MAX;
    pub(crate) const OPEN: u64 = u64::MAX - 1;

    pub(crate) fn new(Range { start, end }: Range<u64>, action: u64) -> Self {
        Self { start, end, action }
    }
}

/// A call on the control channel or the inspection channel. The operation is the call's function,
/// and its input is the operand and then the bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request<'a> {
    pub(crate) operation: Operation,
    pub(crate) operand: u64,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Request<'a> {
    pub(crate) fn new(operation: Operation, operand: u64, bytes: &'a [u8]) -> Self {
        Self { operation, operand, bytes }
    }

    /// The call's function and input.
    pub(crate) fn encode(self) -> (u16, Vec<u8>) {
        (self.operation as u16, [self.operand.as_bytes(), self.bytes].concat())
    }

    pub(crate) fn decode(function: u16, input: &'a [u8]) -> Option<Self> {
        let operation = Operation::try_read_from_bytes(function.as_bytes()).ok()?;
        let (operand, bytes) = u64::read_from_prefix(input).ok()?;
        Some(Self { operation, operand, bytes })
    }
}

/// The start of a [`Request`]'s output.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Answer {
    value: u64,
    /// The length of the reason for a failure, plus one, or 0 after a success.
    failure: u64,
    reason: [u8; 496],
}

impl From<Result<u64, String>> for Answer {
    fn from(outcome: Result<u64, String>) -> Self {
        let mut answer = Self::new_zeroed();
        match outcome {
            Ok(value) => answer.value = value,
            Err(reason) => {
                let len = reason.floor_char_boundary(answer.reason.len());
                answer.reason[..len].copy_from_slice(&reason.as_bytes()[..len]);
                answer.failure = len as u64 + 1;
            }
        }
        answer
    }
}

impl From<Answer> for Result<u64, String> {
    fn from(Answer { value, failure, reason }: Answer) -> Self {
        match failure.checked_sub(1) {
            None => Ok(value),
            Some(len) => {
                Err(String::from_utf8_lossy(&reason[..reason.len().min(len as usize)]).into())
            }
        }
    }
}
