//! The reasons for which a planner refuses an offload.

use crate::{ByteLen, HostAddr, Span};

/// The most dimensions that a section may have, which is Fortran's limit.
pub const MAX_RANK: usize = 31;

/// What is wrong with the description of one variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MapError {
    /// The range lies partly inside an association and partly outside it.
    #[error("the range of {wanted} partly overlaps the mapping of {mapped}")]
    PartialOverlap {
        /// The range that was asked for.
        wanted: Span<HostAddr>,
        /// An association that it overlaps.
        mapped: Span<HostAddr>,
    },
    /// The range must be on the device already, and is not.
    #[error("the range of {0} must be present on the device, but is not mapped")]
    NotPresent(Span<HostAddr>),
    /// The range is mapped, so it cannot be associated with other device memory.
    #[error("the range of {0} is already mapped to other device memory")]
    AlreadyMapped(Span<HostAddr>),
    /// No explicit association that may be ended starts at the address.
    #[error("no explicit association that can be ended starts at {0}")]
    NotAssociated(HostAddr),
    /// The range runs past the end of the address space.
    #[error("a size of {len} at {start:#x} overflows the address space")]
    Overflow {
        /// Where the range starts.
        start: u64,
        /// The length of the range.
        len: ByteLen,
    },
    /// A length is below zero.
    #[error("the length {0} is negative, or its computation overflowed")]
    NegativeLength(i64),
    /// The bytes would be reached through a null pointer.
    #[error("the range of {0} lies behind a null pointer")]
    NullPointer(Span<HostAddr>),
    /// A section's size or extent does not fit an `i64`.
    #[error("the section's size overflows the address space")]
    SectionOverflow,
    /// A section steps by zero.
    #[error("the section has a stride of zero")]
    ZeroStride,
    /// A section has too many dimensions, or none.
    #[error("the section has {0} dimensions, and must have from 1 to {MAX_RANK}")]
    Rank(usize),
    /// The two sides of a copy have different sizes.
    #[error("one side of the copy has {0}, and the other {1}")]
    SizesDiffer(ByteLen, ByteLen),
    /// A section leaves the memory that is allocated for it.
    #[error("the section covers {section}, outside its allocation of {allocation}")]
    OutsideAllocation {
        /// The range that the section covers.
        section: Span<HostAddr>,
        /// The range of the allocation.
        allocation: Span<HostAddr>,
    },
    /// The compiler's description of a strided section fits more than one array.
    #[error(
        "the compiler does not say where dimension {dimension} of the section starts, \
         as it has both a lower bound and a stride; write the stride as a literal and build with -g"
    )]
    AmbiguousStride {
        /// The dimension, counted from the outermost.
        dimension: usize,
    },
    /// A lambda's capture lies outside the lambda.
    #[error("the captured variable does not belong to a mapped lambda")]
    StrayCapture,
    /// The two sides of a copy are cut into runs that do not fit one another.
    #[error("the source has runs of {0} and the destination of {1}, and neither divides the other")]
    ShapesDiffer(ByteLen, ByteLen),
    /// The source is smaller than a strided destination, and ends in the middle of one of its rows.
    #[error(
        "the source's {0} end inside a row of the destination, which has gaps; cut that to fit"
    )]
    PartOfRow(ByteLen),
    /// A slice of an array with gaps has another rank than the array.
    #[error("the slice has {slice} dimensions, and its array, which has gaps, has {array}")]
    RanksDiffer {
        /// The rank of the slice.
        slice: usize,
        /// The rank of the array.
        array: usize,
    },
    /// An allocation, or a variable that moves by value, has a length of zero.
    #[error("the length is zero")]
    ZeroLength,
    /// The requested alignment is not supported.
    #[error("the alignment {0} is not a power of two up to 2 MiB")]
    Alignment(u64),
    /// A descriptor's kind number is unknown, or that kind is not allowed in this position.
    #[error("{0} is not the number of a kind that can stand here")]
    UnknownKind(u32),
    /// A descriptor cannot be read, for this reason.
    #[error("the descriptor is malformed: {0}")]
    Malformed(&'static str),
    /// A function pointer cannot be sent, since its function has no name.
    #[error("the function at {0} is not in the function table")]
    UnknownFunction(HostAddr),
    /// A list that goes with an array of pointers is too short.
    #[error("{what}: there are {len} values for {wanted} pointers")]
    ShortList {
        /// What the list holds, such as the alignments.
        what: &'static str,
        /// The length of the list.
        len: u64,
        /// The number of pointers.
        wanted: u64,
    },
    /// A list that goes with an array of pointers has elements whose size is not that of an
    /// integer.
    #[error("{what}: an element has {width} bytes, and must have 1, 2, 4 or 8")]
    ListWidth {
        /// What the list holds, such as the alignments.
        what: &'static str,
        /// The size of an element.
        width: u64,
    },
    /// Bytes would be sent to memory that the kernel has yet to allocate.
    #[error("a `preallocated` pointer with `alloc_if(1)` cannot be `in`")]
    InWithPreallocated,
    /// A clause moves the bytes of a `targetptr`, which has no copy on the host, without an `into`.
    #[error("a `targetptr` has no copy on the host, so moving its bytes needs an `into`")]
    TargetWithoutInto,
    /// A variable is in a stack buffer, but no earlier descriptor of the offload describes that
    /// buffer.
    #[error("the variable is in a stack buffer, and the offload has none")]
    NoFrame,
    /// A transfer that names no entry has a variable that only an entry can reach.
    #[error("the variable moves by value, so the transfer needs an entry")]
    NoEntry,
    /// `use_device_ptr` would translate a pointer twice, or restore one that it has not translated.
    #[error("`use_device_ptr` does not alternate between `in` and `out` for this pointer")]
    UnbalancedUseDevicePtr,
}

/// Why a planner stopped. The table is left unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// Another plan is still filling or emptying a mapping. Plan again when it is done.
    #[error("a mapping is still in flight")]
    InFlight,
    /// The description of a variable is wrong.
    #[error(transparent)]
    Refused(#[from] MapError),
}
