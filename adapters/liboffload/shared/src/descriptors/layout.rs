//! The C structs. Those that end in an array take its length as a parameter.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use offsim_domain::MapError;
use offsim_domain::intel::{Kind, Kinds};

/// `VarDesc`: one variable of an offload.
///
/// On the sink, only the kinds, `ptr` and `into` count, and both point at the variables
/// themselves, never at their sections.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct VarDesc {
    /// The source's kind in the high four bits, and the destination's in the low ones.
    pub kinds: u8,
    /// [`IN`](Self::IN), [`OUT`](Self::OUT), both or neither.
    pub direction: u8,
    /// Not 0 to take a reference to the device's memory, and allocate it if there is none.
    pub alloc_if: u8,
    /// Not 0 to drop a reference afterwards. The memory is freed with its last reference.
    pub free_if: u8,
    /// The alignment of new memory: a power of two up to 2 MiB, or 0 for the default.
    pub align: u32,
    /// offsim ignores this field.
    pub mic_offset: u32,
    /// The other modifiers.
    pub flags: Flags,
    /// A member's offset, for the `*_ptr_ptr` kinds and for [`Flags::IS_POINTER`].
    pub offset: i64,
    /// The bytes of an element, or of a dope vector. For a string, 0 asks for its own length.
    pub size: i64,
    /// The number of elements. A section has its own.
    pub count: i64,
    /// The [`ArrayDesc`] of `alloc(...)`, or null.
    pub alloc: *const c_void,
    /// The destination, in the form that `ptr` has for its kind, or null.
    pub into: *mut c_void,
    /// The variable, or the struct that describes it. That depends on the kind.
    pub ptr: *mut c_void,
}

impl VarDesc {
    /// The direction that moves nothing.
    pub const NOCOPY: u8 = 0;
    /// The direction to the device.
    pub const IN: u8 = 1;
    /// The direction to the host.
    pub const OUT: u8 = 2;
    /// Both directions.
    pub const INOUT: u8 = 3;

    /// A variable that is neither copied, allocated nor freed. A kind above 15 must go through an
    /// [`ExtendedType`], or the variable is refused.
    pub const fn new<T>(kind: Kind, ptr: *const T) -> Self {
        Self {
            kinds: nibble(kind) * 0x11,
            direction: Self::NOCOPY,
            alloc_if: 0,
            free_if: 0,
            align: 0,
            mic_offset: 0,
            flags: Flags::empty(),
            offset: 0,
            size: 0,
            count: 0,
            alloc: null(),
            into: null_mut(),
            ptr: ptr.cast_mut().cast(),
        }
    }

    /// The same descriptor, with this destination.
    #[must_use]
    pub const fn with_into<T>(self, kind: Kind, into: *const T) -> Self {
        Self { kinds: self.kinds & 0xF0 | nibble(kind), into: into.cast_mut().cast(), ..self }
    }

    /// The real kinds, and the source and the destination that go with them.
    ///
    /// # Safety
    /// A pointer whose kind is the extended one must be null, or point at an [`ExtendedType`].
    #[inline]
    pub(super) unsafe fn ends(&self) -> Result<(Kinds, *mut c_void, *mut c_void), MapError> {
        let end = |code: u8, ptr: *mut c_void| {
            let (code, ptr) = match ptr.cast::<ExtendedType>() {
                _ if code != Kind::ExtendedType as u8 => (code.into(), ptr),
                extended if extended.is_null() => return Ok(None),
                // SAFETY: this pointer's kind is the extended one, so our caller has promised that
                // it is null or points at an `ExtendedType`.
                extended => unsafe { ((*extended).kind, (*extended).ptr) },
            };
            let kind = Kind::from_code(code).ok_or(MapError::UnknownKind(code))?;
            Ok(Some((kind, ptr)))
        };
        let (source, ptr) = end(self.kinds >> 4, self.ptr)?
            .ok_or(MapError::Malformed("its extended type is null"))?;
        let (destination, into) = end(self.kinds & 0xF, self.into)?.unwrap_or((source, null_mut()));
        Ok((Kinds { source, destination }, ptr, into))
    }
}

const fn nibble(kind: Kind) -> u8 {
    if (kind as u8) < 16 { kind as u8 } else { 0 }
}

bitflags::bitflags! {
    /// The modifiers of a [`VarDesc`] that are only on or off. Other bits are ignored.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct Flags: u32 {
        /// The source is a static.
        const IS_STATIC = 1;
        /// The destination is a static.
        const IS_STATIC_DSTN = 1 << 1;
        /// `count` replaces a dope vector's own length.
        const HAS_LENGTH = 1 << 2;
        /// The first variable is the caller's block of `count` bytes of locals. A later one is
        /// kept in that block's copy, at the place that its device-side address has in the block.
        const IS_STACK_BUF = 1 << 3;
        /// The device-side pointer holds a device address, and has no copy on the host.
        const TARGETPTR = 1 << 4;
        /// As `TARGETPTR`, but the kernel allocates and frees the memory.
        const PREALLOCATED = 1 << 5;
        /// On the sink, the array of pointers is `offset` bytes behind one more pointer.
        const IS_POINTER = 1 << 6;
        /// The bytes move whatever OpenMP's reference count is.
        const ALWAYS_COPY = 1 << 11;
        /// `free_if` drops every reference.
        const ALWAYS_DELETE = 1 << 12;
        /// The host-side pointer points at a [`NonContiguous`].
        const IS_NON_CONT_STRUCT = 1 << 13;
        /// A `nocopy` only pins the host's memory, and allocates none on the device.
        const PIN = 1 << 14;
        /// The pointer holds a device address already.
        const IS_DEVICE_PTR = 1 << 15;
        /// `in` gives the host's pointer its device address, and `out` its own value back.
        const USE_DEVICE_PTR = 1 << 16;
    }
}

/// `VarDescExtendedType`: a kind that does not fit four bits, and the pointer that goes with it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ExtendedType {
    /// The number of the real kind.
    pub kind: u32,
    /// The real pointer.
    pub ptr: *mut c_void,
}

/// `Arr_Desc`: a section.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ArrayDesc<const RANK: usize> {
    /// What `ptr` would be without the section: the array, its pointer or its dope vector.
    pub base: *mut c_void,
    /// The number of dimensions, from 1 to 31.
    pub rank: i64,
    /// The dimensions, outermost first.
    pub dims: [ArrayDim; RANK],
}

/// `Dim_Desc`: one dimension of an [`ArrayDesc`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ArrayDim {
    /// The bytes from one index of the array to the next.
    pub size: i64,
    /// The array's first index.
    pub lindex: i64,
    /// The section's first index.
    pub lower: i64,
    /// The section's last index.
    pub upper: i64,
    /// The step between its indices. It may be negative.
    pub stride: i64,
}

/// `ArrDesc`: Intel Fortran's description of an array.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct DopeVector<const RANK: usize> {
    /// The first element.
    pub base: *mut c_void,
    /// The bytes of an element.
    pub len: i64,
    /// offsim ignores this field.
    pub offset: i64,
    /// [`ALLOCATED`](Self::ALLOCATED), or not. The other bits are not read.
    pub flags: i64,
    /// The number of dimensions, up to 31.
    pub rank: i64,
    /// offsim ignores this field.
    pub reserved: i64,
    /// The dimensions, starting with the one that varies fastest.
    pub dims: [DopeDim; RANK],
}

impl<const RANK: usize> DopeVector<RANK> {
    /// The flag of an array that has elements to move.
    pub const ALLOCATED: i64 = 1;
}

/// `DimDesc`: one dimension of a [`DopeVector`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct DopeDim {
    /// The number of indices.
    pub extent: i64,
    /// The bytes from one index to the next. It may be negative.
    pub mult: i64,
    /// The first index.
    pub lower_bound: i64,
}

/// `NonContigDesc`: the members of a struct that move.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct NonContiguous<const COUNT: usize> {
    /// The struct, its pointer or its dope vector.
    pub base: *mut c_void,
    /// The number of intervals.
    pub count: i64,
    /// The members.
    pub intervals: [Interval; COUNT],
}

/// Some bytes of a [`NonContiguous`].
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Interval {
    /// Their distance from the struct's start.
    pub offset: i64,
    /// Their number.
    pub size: i64,
}

/// `VarDesc3`: an array of pointers. Each option is as `fields` says: absent, an integer in the
/// pointer's place, or the [`ArrayDesc`] of an integer for each pointer.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct PointerArray {
    /// The [`ArrayDesc`] of the pointers.
    pub pointers: *const c_void,
    /// The alignments. By default, the [`VarDesc`] has it.
    pub align: *const c_void,
    /// Not 0 for each pointer that takes a reference. By default, the [`VarDesc`] has it.
    pub alloc_if: *const c_void,
    /// Not 0 for each pointer that drops one. By default, the [`VarDesc`] has it.
    pub free_if: *const c_void,
    /// The first element that moves.
    pub extent_start: *const c_void,
    /// Their number. By default, it is the [`VarDesc`]'s count.
    pub extent_elements: *const c_void,
    /// The destination's first element.
    pub into_start: *const c_void,
    /// The destination's number of elements.
    pub into_elements: *const c_void,
    /// The first element to allocate.
    pub alloc_start: *const c_void,
    /// Their number.
    pub alloc_elements: *const c_void,
    /// The [`Kind`] of the elements in the low six bits, and any of this type's constants.
    pub fields: u32,
}

impl PointerArray {
    /// `align` is an [`ArrayDesc`].
    pub const ALIGN_IS_ARRAY: u32 = 1 << 6;
    /// `alloc_if` is an [`ArrayDesc`].
    pub const ALLOC_IF_IS_ARRAY: u32 = 1 << 7;
    /// `free_if` is an [`ArrayDesc`].
    pub const FREE_IF_IS_ARRAY: u32 = 1 << 8;
    /// `extent_start` is an integer.
    pub const EXTENT_START_IS_SCALAR: u32 = 1 << 9;
    /// `extent_start` is an [`ArrayDesc`].
    pub const EXTENT_START_IS_ARRAY: u32 = 1 << 10;
    /// `extent_elements` is an integer.
    pub const EXTENT_ELEMENTS_IS_SCALAR: u32 = 1 << 11;
    /// `extent_elements` is an [`ArrayDesc`].
    pub const EXTENT_ELEMENTS_IS_ARRAY: u32 = 1 << 12;
    /// `into_start` is an integer.
    pub const INTO_START_IS_SCALAR: u32 = 1 << 13;
    /// `into_start` is an [`ArrayDesc`].
    pub const INTO_START_IS_ARRAY: u32 = 1 << 14;
    /// `into_elements` is an integer.
    pub const INTO_ELEMENTS_IS_SCALAR: u32 = 1 << 15;
    /// `into_elements` is an [`ArrayDesc`].
    pub const INTO_ELEMENTS_IS_ARRAY: u32 = 1 << 16;
    /// `alloc_start` is an integer.
    pub const ALLOC_START_IS_SCALAR: u32 = 1 << 17;
    /// `alloc_start` is an [`ArrayDesc`].
    pub const ALLOC_START_IS_ARRAY: u32 = 1 << 18;
    /// `alloc_elements` is an integer.
    pub const ALLOC_ELEMENTS_IS_SCALAR: u32 = 1 << 19;
    /// `alloc_elements` is an [`ArrayDesc`].
    pub const ALLOC_ELEMENTS_IS_ARRAY: u32 = 1 << 20;
}
