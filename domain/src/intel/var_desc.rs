//! The description of one variable.

use super::{CeanDim, Direction};
use crate::section::Section;
use crate::{HostAddr, Span};

/// One variable of an offload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum VarDesc<'a> {
    /// A variable that travels by value (`c_data`).
    Data {
        /// Its bytes.
        span: Span<HostAddr>,
        /// Which way they move.
        direction: Direction,
    },
    /// The elements behind a pointer (`c_data_ptr`).
    Pointer {
        /// Their bytes.
        span: Span<HostAddr>,
        /// Which way they move.
        direction: Direction,
        /// Where they are kept on the device.
        storage: Storage,
    },
    /// A section of the array behind a pointer (`c_cean_var_ptr`). The kernel gets the whole
    /// array, with the host's indices, and only the section moves.
    Cean {
        /// The array's bytes.
        array: Span<HostAddr>,
        /// The section, outermost dimension first.
        dims: &'a [CeanDim],
        /// Which way it moves.
        direction: Direction,
        /// Where the array is kept on the device.
        storage: Storage,
    },
    /// Any section, such as a dope vector's, whose device side is an automatic array with no gaps:
    /// `in(a[section] : into(packed[0:n]))`, and the reverse on the way back.
    Packed {
        /// Its bytes, in the order in which they are packed.
        section: &'a Section<HostAddr>,
        /// The alignment of an element, which is a power of two.
        align: u64,
        /// Which way they move.
        direction: Direction,
    },
}

/// Where a variable's bytes are kept on the device.
///
/// New memory that the offload does not fill starts as zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// In memory of this offload's own, as an automatic array is. It may overlap anything.
    Automatic,
    /// In an association, which later offloads find by the host's address.
    Associated {
        /// Take a reference first, and allocate if there is no association. If not, there must
        /// be one.
        alloc_if: bool,
        /// Drop a reference afterwards. The memory goes with the last.
        free_if: bool,
    },
}
