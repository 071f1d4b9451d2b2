//! The description of one variable, as a compiler gives it.

use super::{Direction, Kinds, Modifiers, Operand, PointerArray, Sides};
use crate::{HostAddr, MapError, Span};

/// One variable of an offload. The sink's entry lists its own variable in the same position.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VarDesc {
    /// What the sink's entry must list.
    pub kinds: Kinds,
    /// For the member of a struct, its offset. The sink's variable points at that struct.
    pub member: Option<i64>,
    /// What is to be done with it.
    pub clause: Clause,
}

/// What is to be done with a variable. Every kind of descriptor is translated into one of these.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "the large one is the usual one, and none is stored")]
pub enum Clause {
    /// Nothing: the sink's variable keeps its value.
    Idle,
    /// Move bytes, and allocate or free the memory for them.
    Data(Sides<Operand>, Modifiers),
    /// Move the function pointer at an address, by its function's name.
    Function(Sides<HostAddr>),
    /// Send a *dope vector* (a Fortran array's descriptor), except for its first word. That word is
    /// the array's address, and each side keeps its own.
    DopeVector(Sides<Span<HostAddr>>),
    /// Apply a clause to each pointer in an array.
    Pointers(Box<PointerArray>),
    /// Give the sink's pointer the copy of this block of the caller's locals. It starts as zeros,
    /// and lasts until the caller is known to have returned.
    Frame(Span<HostAddr>),
    /// `use_device_ptr`: going in, the host's pointer at this address gets its device address.
    /// Going out, it gets its own value back.
    UseDevicePointer(HostAddr, Direction),
}

/// An offload's variables. They are read one at a time, so that nothing stores them all.
pub trait VarDescs {
    /// The number of variables.
    fn count(&self) -> usize;

    /// The variable at `position`, or an error if its descriptor is malformed.
    fn get(&self, position: usize) -> Result<VarDesc, MapError>;

    /// A fast path for the commonest variable: a `c_data` that moves whole, is not a static or in a
    /// stack buffer, and has no `into`. Returns its bytes and its direction.
    #[inline]
    fn plain_value(&self, position: usize) -> Option<(Span<HostAddr>, Direction)> {
        let _ = position;
        None
    }
}

impl VarDescs for [VarDesc] {
    fn count(&self) -> usize {
        self.len()
    }

    fn get(&self, position: usize) -> Result<VarDesc, MapError> {
        Ok(self[position].clone())
    }
}
