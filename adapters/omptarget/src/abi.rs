//! The C layouts and constants of LLVM's offload interface.

use std::ffi::{CStr, c_char, c_void};

use offsim_domain::HostAddr;

/// The help for a program whose compiler uses a part of the interface that this library lacks.
pub(crate) const USE_KNOWN_CLANG: &str = "build the program with a clang from 16 to 23";

/// `ident_t`: where a directive is.
///
/// Only the compiler makes one, except for [`Ident::NOWHERE`], so its text is always null or a
/// constant C string.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Ident {
    reserved: [i32; 4],
    text: *const c_char,
}

impl Ident {
    /// The place of the calls that this library makes to libomp.
    pub(crate) const NOWHERE: Self =
        Self { reserved: [0, 2, 0, 0], text: c";unknown;unknown;0;0;;".as_ptr() };

    /// The place, in the form `;file;function;line;column;;`.
    pub(crate) fn text(&self) -> &[u8] {
        // SAFETY: the text is null or a constant C string, in the binary that has this record.
        unsafe { c_text(self.text) }
    }

    pub(crate) fn address_of_text(&self) -> HostAddr {
        HostAddr::of(self.text)
    }
}

/// `__tgt_bin_desc`: the images and the symbols of one executable or shared library.
#[repr(C)]
pub(crate) struct BinaryDescriptor {
    pub(crate) image_count: i32,
    pub(crate) images: *const DeviceImage,
    pub(crate) entries_begin: *const u8,
    pub(crate) entries_end: *const u8,
}

/// `__tgt_device_image`.
#[repr(C)]
pub(crate) struct DeviceImage {
    pub(crate) start: *const u8,
    pub(crate) end: *const u8,
    /// The descriptor's entries again, which this library does not use.
    entries: [*const u8; 2],
}

/// The fields that every version of `KernelArgsTy` starts with.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct KernelArguments {
    pub(crate) version: u32,
    pub(crate) count: u32,
    pub(crate) arrays: MapArrays,
}

/// How the later versions of `KernelArgsTy` start. The rest is for GPUs.
#[repr(C)]
pub(crate) struct FlaggedKernelArguments {
    common: KernelArguments,
    trip_count: u64,
    flags: u64,
}

impl FlaggedKernelArguments {
    #[inline]
    pub(crate) fn is_nowait(&self) -> bool {
        self.flags & 1 != 0
    }

    /// The number of bits in the trip count, which is zero unless the region is one distributed loop.
    #[inline]
    pub(crate) fn loop_scale(&self) -> u8 {
        (u64::BITS - self.trip_count.leading_zeros()) as u8
    }
}

/// A construct's items, as parallel arrays. `names` and `mappers` may be null, and so may their
/// elements. With no items, all may be.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct MapArrays {
    pub(crate) bases: *mut *mut c_void,
    pub(crate) begins: *const *mut c_void,
    pub(crate) sizes: *const i64,
    pub(crate) types: *const MapType,
    /// Each is `;expression;file;line;column;;`.
    pub(crate) names: *const *const c_char,
    pub(crate) mappers: *const Option<Mapper>,
}

/// A function that the compiler makes from `declare mapper`. It takes a handle and an item, and
/// pushes the item's components to the handle.
pub(crate) type Mapper =
    unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_void, i64, MapType, *const c_char);

/// One item. It is also the layout of a mapper's component.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RawItem {
    pub(crate) base: *mut c_void,
    pub(crate) begin: *mut c_void,
    pub(crate) size: i64,
    pub(crate) map_type: MapType,
    pub(crate) name: *const c_char,
}

impl MapArrays {
    /// The item at `index`, and its mapper.
    ///
    /// # Safety
    /// The arrays are the compiler's, and have an element at `index`.
    #[inline]
    pub(crate) unsafe fn item(&self, index: usize) -> (RawItem, Option<Mapper>) {
        // SAFETY: `index` is within every array. Only names and mappers may be null, and those are
        // tested first.
        unsafe {
            let item = RawItem {
                base: *self.bases.add(index),
                begin: *self.begins.add(index),
                size: *self.sizes.add(index),
                map_type: *self.types.add(index),
                name: if self.names.is_null() { std::ptr::null() } else { *self.names.add(index) },
            };
            (item, if self.mappers.is_null() { None } else { *self.mappers.add(index) })
        }
    }
}

impl RawItem {
    #[inline]
    pub(crate) fn base(&self) -> HostAddr {
        HostAddr::of(self.base)
    }

    #[inline]
    pub(crate) fn begin(&self) -> HostAddr {
        HostAddr::of(self.begin)
    }
}

bitflags::bitflags! {
    /// An item's flags, and in the top 16 bits the position of its parent plus one.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[repr(transparent)]
    pub(crate) struct MapType: u64 {
        const TO = 0x1;
        const FROM = 0x2;
        const ALWAYS = 0x4;
        const DELETE = 0x8;
        const PTR_AND_OBJ = 0x10;
        const TARGET_PARAM = 0x20;
        const RETURN_PARAM = 0x40;
        const PRIVATE = 0x80;
        const LITERAL = 0x100;
        const IMPLICIT = 0x200;
        const CLOSE = 0x400;
        const PRESENT = 0x1000;
        const OMPX_HOLD = 0x2000;
        const ATTACH = 0x4000;
        const NULL_IF_UNMAPPED = 0x8000;
        const NON_CONTIG = 1 << 44;
        const MEMBER_OF = 0xFFFF << 48;
    }
}

impl MapType {
    pub(crate) const LAMBDA_CAPTURE: Self =
        Self::PTR_AND_OBJ.union(Self::LITERAL).union(Self::IMPLICIT);

    /// The position of the item that this one is a member of.
    #[inline]
    pub(crate) fn parent(self) -> Option<usize> {
        ((self.bits() >> 48) as usize).checked_sub(1)
    }
}

/// `__tgt_target_non_contig`: one dimension of a strided section. The last is the element.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct NonContiguous {
    pub(crate) offset: u64,
    pub(crate) count: u64,
    pub(crate) stride: u64,
}

impl NonContiguous {
    /// Whether this may be the element's record, as releases before 23 write that.
    pub(crate) fn is_element(&self) -> bool {
        (self.offset, self.count) == (0, 1)
    }
}

/// The bytes of a C string, or none for a null pointer.
///
/// # Safety
/// `text` is null, or a C string that lives for `'a`.
pub(crate) unsafe fn c_text<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: `text` is not null here, so it is a C string that lives for `'a`.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// The `len` elements at `start`, or none for a null pointer.
///
/// # Safety
/// `start` is null, or points at `len` elements that live for `'a`.
pub(crate) unsafe fn c_array<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: `start` is not null here, so it points at `len` elements that live for `'a`.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}
