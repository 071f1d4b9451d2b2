//! The items of a construct's data clauses.

use crate::table::Counter;
use crate::{HostAddr, Span};

/// One item of a construct, after the front end has expanded any mapper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapItem {
    /// A kernel argument that is passed by value.
    Literal(u64),
    /// A kernel argument with a copy of its own on the device, for this region alone.
    Private {
        /// The start of the object.
        base: HostAddr,
        /// The bytes that the copy stands for.
        span: Span<HostAddr>,
        /// Whether it starts with the host's value (`firstprivate`).
        initialized: bool,
    },
    /// Data in the device's data environment.
    Map(Mapping),
    /// The device address of data that other items have mapped, such as a mapper's components.
    AddressOf {
        /// The address to translate.
        base: Base,
        /// Some of these bytes are mapped.
        span: Span<HostAddr>,
        /// Who wants the address.
        role: Role,
    },
    /// A pointer to attach, if other items or earlier constructs have mapped it and its target.
    Attach {
        /// The pointer's address.
        pointer: HostAddr,
        /// The first byte that is wanted through it.
        target: HostAddr,
        /// Whether to attach it even if this construct has mapped neither.
        always: bool,
    },
    /// A variable that a lambda has captured by reference.
    Capture {
        /// The position of the lambda's item.
        lambda: usize,
        /// Where the lambda keeps the reference.
        field: HostAddr,
        /// The variable.
        variable: Span<HostAddr>,
    },
}

/// An item of a `map` clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The start of the object.
    pub base: Base,
    /// The bytes to map. An empty span only looks for a mapping that its address belongs to.
    pub span: Span<HostAddr>,
    /// The map type and its modifiers.
    pub modifiers: Modifiers,
    /// Who wants the device address of the base.
    pub role: Role,
}

/// How the start of a mapped object is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// The object starts at this address.
    Direct(HostAddr),
    /// The object starts where the pointer at this address points. The pointer gets attached: its
    /// copy on the device is made to point at the object's copy.
    Pointer(HostAddr),
}

/// What a device address is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Nobody wants the address.
    None,
    /// The address is the kernel's next argument.
    Argument,
    /// The address is one of the plan's answers (`use_device_ptr`, `use_device_addr`).
    Answer,
}

bitflags::bitflags! {
    /// The map type of an item, and its modifiers.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Modifiers: u16 {
        /// Copy to the device.
        const TO = 1;
        /// Copy to the host.
        const FROM = 1 << 1;
        /// Copy whatever the reference count is.
        const ALWAYS = 1 << 2;
        /// On exit, drop all references.
        const DELETE = 1 << 3;
        /// The data must be mapped already.
        const PRESENT = 1 << 4;
        /// The compiler added the item, so it makes do with whatever part is mapped.
        const IMPLICIT = 1 << 5;
        /// Use the count that `delete` leaves alone (`ompx_hold`).
        const HOLD = 1 << 6;
        /// The item belongs to a struct that an earlier item maps.
        const MEMBER = 1 << 7;
        /// The item spans the mapped members of a struct.
        const STRUCT = 1 << 8;
        /// The device can reach the host's bytes, and uses those unless they have a copy already.
        const IN_PLACE = 1 << 9;
    }
}

impl Modifiers {
    #[inline]
    pub(super) fn demands_presence(self) -> bool {
        self.contains(Self::PRESENT) && !self.contains(Self::IN_PLACE)
    }

    #[inline]
    pub(super) fn counter(self) -> Counter {
        if self.contains(Self::HOLD) { Counter::Hold } else { Counter::Dynamic }
    }
}
