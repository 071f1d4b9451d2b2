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
    /// A small private value that travels with the kernel's arguments. The argument is its address.
    Value(Span<HostAddr>),
    /// A Fortran array descriptor, whose pointer the next item translates, or one of an array's bounds.
    /// Unless it lies in mapped data, it travels as a [`Value`](Self::Value) does.
    Descriptor {
        /// The descriptor.
        span: Span<HostAddr>,
        /// Where its bytes are now. A deferred construct has a copy, since the original may be gone.
        source: HostAddr,
    },
    /// A pointer or a reference that is listed after its target. The argument is its address.
    Pointer(Pointer),
}

/// A pointer through which a kernel reaches mapped data.
///
/// If the pointer itself lies in mapped data, it is attached there. If not, its translated value
/// travels with the kernel's arguments. It is then most often one of the compiler's temporaries,
/// which must leave no mapping behind on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer {
    /// The pointer's address.
    pub at: HostAddr,
    /// The pointer's value on the host.
    pub value: HostAddr,
    /// The distance from there to the section that is mapped.
    pub bias: i64,
    /// What to do with the pointer.
    pub action: PointerAction,
    /// Whether the pointer becomes null if its target is not mapped. If not, it keeps its value.
    pub is_null_if_absent: bool,
}

/// What a construct does with a [`Pointer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerAction {
    /// Attach it, unless it is attached to that target already.
    Translate,
    /// Attach it, whatever a kernel has stored in it meanwhile.
    Overwrite,
    /// Attach it, and count that. A structured construct detaches it again at its end.
    Attach,
    /// Take back one attachment. After the last, the device has the host's value again.
    Detach,
    /// Take back every attachment.
    DetachAll,
    /// The word may be no pointer at all. Translate it if it points at mapped data, and is not itself
    /// mapped.
    Guess,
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
        /// Use the count that `delete` leaves alone (`ompx_hold`, or OpenACC's structured count).
        const HOLD = 1 << 6;
        /// The item belongs to a struct that an earlier item maps.
        const MEMBER = 1 << 7;
        /// The item spans the mapped members of a struct.
        const STRUCT = 1 << 8;
        /// The device can reach the host's bytes, and uses those unless they have a copy already.
        const IN_PLACE = 1 << 9;
        /// Nothing is mapped unless it is present already (`no_create`).
        const IF_PRESENT = 1 << 10;
        /// A kernel gets null for data that is not mapped, and not the host's address.
        const NULL_IF_ABSENT = 1 << 11;
        /// The item changes the count by itself, as in OpenACC, whatever the other items do.
        const PER_ITEM = 1 << 12;
        /// It is an error if only some of the bytes to update or to release are mapped.
        const WHOLE = 1 << 13;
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
