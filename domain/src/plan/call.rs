//! A plan's call, and what the sink does with each variable.

use super::{Direction, Kinds, Word};
use crate::{ByteLen, DeviceAddr, HostAddr, Span};

/// How a C function takes the words that are its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// Each word is a parameter.
    ByValue,
    /// The one parameter points at an array, which has the address of each word.
    ByAddress,
    /// The one parameter points at an array of the words, some of which may point into that array.
    InArray,
}

/// A kernel, and the convention by which it takes its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// A C function whose arguments are all machine words, as OpenMP compilers emit.
    Words {
        /// The function.
        function: DeviceAddr,
        /// The most threads that it may use, or zero for no limit.
        thread_limit: u32,
        /// How the function takes its arguments.
        passing: Passing,
        /// See [`Kernel::loop_scale`](crate::openmp::Kernel::loop_scale).
        loop_scale: u8,
    },
    /// An *entry* (a function on the sink) that takes each variable as a parameter, as Rust kernels
    /// do.
    Vars {
        /// A number by which the sink knows the entry.
        entry: u64,
    },
    /// An entry that the sink knows by name, and that lists its own variables for the sink to fill,
    /// as Intel's compiler emits.
    Entry,
}

/// What the sink gets for a variable, and what it gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Var {
    /// Bytes that travel in the message and its reply.
    Value { span: Span<HostAddr>, direction: Direction },
    /// A device pointer, and the number of bytes that the kernel may reach through it.
    Pointer { address: Word, len: ByteLen },
    /// A value with gaps, or with another shape on each side. The plan has its sections.
    Strided { sections: usize, direction: Direction },
    /// A large value, which is copied through a buffer at `address`. The plan has its sections.
    Staged { sections: usize, address: Word, direction: Direction },
    /// The function pointer `at` an address, which had this `value`. It travels as a name.
    Function { at: HostAddr, value: HostAddr, direction: Direction },
    /// Nothing moves. The sink only checks that both sides agree on the variable's kinds.
    Nothing,
}

/// A place in the sink's memory, given as the path to it from one of the variables that the entry
/// lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    /// The variable's position in the list.
    pub variable: u32,
    /// The kinds that it must have.
    pub kinds: Kinds,
    /// Whether the path starts at the variable's `into` operand.
    pub is_into: bool,
    /// The number of pointers to follow from there.
    pub indirections: u8,
    /// The number of bytes to add after the last pointer.
    pub offset: i64,
}

impl Cell {
    #[inline]
    pub(crate) fn moved(self, bytes: i64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}
