//! What the host asks of the device's main thread.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, TryFromBytes};

/// The function of a call on the control channel. Its input is an 8-byte operand, then bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u16)]
pub(crate) enum Operation {
    /// Gives the number of the host's landmarks that the device has mapped too.
    Hello,
    /// Adds the bytes to the image that is being sent.
    AppendImage,
    /// Loads that image, and gives its handle. With an operand of 1, it shares its symbols.
    LoadImage,
    /// Gives the address of the named symbol in the library whose handle is the operand, or 0.
    FindSymbol,
    /// Unloads the library whose handle is the operand.
    UnloadLibrary,
    /// Gives the position of the named run function.
    FindFunction,
    /// Starts a thread that serves the channel whose index is the operand.
    StartPipeline,
    /// Confines the thread of the channel whose index is the operand. The bytes are 4-byte
    /// positions among the cores that the device may use. With none, it may use them all.
    ConfinePipeline,
    /// Opens ranges of the arena if the operand is 1, and else closes them. The bytes are a start
    /// and a length for each.
    Protect,
    /// Gives back the pages at the operand, whose length the bytes are.
    Discard,
    /// Exits, with no answer.
    Exit,
}

/// The output of an [`Operation`].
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
