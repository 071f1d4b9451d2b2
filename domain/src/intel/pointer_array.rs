//! Arrays of pointers: `in(rows[0:n] : extent(0:len[0:n]) alloc_if(fresh[0:n]))`.

use super::{Modifiers, Pattern, Sides};
use crate::HostAddr;

/// A clause for each pointer in a section of an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PointerArray {
    /// What the pointers point at.
    pub pointee: Pointee,
    /// The pointers. An `into` has at least as many as the source.
    pub sides: Sides<List>,
    /// The size of an element behind a pointer.
    pub size: i64,
    /// The elements that move.
    pub extent: Range,
    /// Where they go under an `into`. A length of 0 means the length of the source.
    pub into_extent: Range,
    /// The elements to allocate. A length of 0 gives the default.
    pub alloc_extent: Range,
    /// Each pointer's alignment.
    pub align: Each,
    /// Not 0 for each pointer that takes a reference.
    pub alloc_if: Each,
    /// Not 0 for each pointer that drops a reference.
    pub free_if: Each,
    /// The other modifiers, which are the same for all pointers.
    pub modifiers: Modifiers,
}

/// What the pointers of a [`PointerArray`] point at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointee {
    /// Elements.
    Data,
    /// C strings.
    Text,
    /// Functions.
    Function,
    /// Nothing that is copied. The pointers' own values are.
    Void,
}

/// A section of an array of integers or pointers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List {
    /// The array's first element.
    pub origin: HostAddr,
    /// The section.
    pub pattern: Pattern,
    /// The size of an element: 1, 2, 4 or 8.
    pub width: u64,
}

/// A number for each pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Each {
    /// The same number for every pointer.
    Same(i64),
    /// The numbers in this list, in order.
    Listed(List),
}

/// A run of elements for each pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    /// The index of the first element.
    pub start: Each,
    /// The number of elements.
    pub length: Each,
}
