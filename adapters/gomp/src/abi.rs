//! The arguments that GCC passes for a directive, and what their numbers mean.

use std::ffi::c_void;

use offsim_domain::openmp::{Modifiers, PointerAction};

/// The size of Fortran's double complex. GCC may pass a scalar in a temporary that has no name.
pub(crate) const LARGEST_SCALAR: u64 = 16;

/// A kernel. It takes an array that has a word for each item.
pub(crate) type Kernel = unsafe extern "C" fn(*mut c_void);

/// The device number that stands for the default device.
pub(crate) const DEFAULT_DEVICE: i32 = -1;
/// The device number of a directive that must run on the host, as one with a false `if` clause must.
pub(crate) const ON_HOST: i32 = -2;
/// A flag of OpenMP's directives: there is a `nowait` clause.
pub(crate) const NOWAIT: u32 = 1;
/// The kind of an item whose address is itself the value to pass.
pub(crate) const WORD_KIND: u16 = 0x0D;

/// One item of a directive, as GCC passes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RawItem {
    pub(crate) address: u64,
    /// The size in bytes. For a pointer it is the distance to the section that is mapped, and for a
    /// struct it is the number of members that follow.
    pub(crate) size: u64,
    /// The low byte is the map kind, and the high byte is the logarithm of the alignment.
    pub(crate) kind: u16,
}

/// What an item is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Data to map, or to unmap.
    Data(Modifiers),
    /// What a pointer points at, which is used only if it is mapped already.
    Target(Modifiers),
    /// A pointer to the data of the item before it.
    Pointer { action: PointerAction, is_null_if_absent: bool },
    /// A Fortran array descriptor.
    Descriptor,
    /// A struct, of which only the members that follow are mapped.
    Struct,
    /// A `firstprivate` variable.
    Private,
    /// A value that is passed in place of an address.
    Word,
    /// A pointer that holds a device's address already.
    DevicePointer,
    /// An address that the host wants translated, as for `use_device_ptr`.
    UseDevice { is_optional: bool },
}

/// The flag that older kinds have for "must not be present yet", and OpenACC's for "must be" in an
/// update, or for `finalize` in an exit.
const FORCE: u8 = 0x80;

impl RawItem {
    /// The number of the item's map kind.
    pub(crate) fn code(self) -> u8 {
        self.kind.to_le_bytes()[0]
    }

    pub(crate) fn is_forced(self) -> bool {
        self.code() & FORCE != 0
    }

    pub(crate) fn alignment(self) -> u64 {
        1 << (self.kind >> 8).min(12)
    }

    /// What the item is, if any release of GCC up to 16 has its kind.
    #[inline]
    pub(crate) fn decode(self) -> Option<Kind> {
        use PointerAction::{Attach, Detach, DetachAll, Overwrite, Translate};
        let pointer = |action, is_null_if_absent| Kind::Pointer { action, is_null_if_absent };
        // The two low bits of the kinds of data say `to` and `from`, as ours do.
        let copies = Modifiers::from_bits_truncate((self.code() & 3).into());
        Some(match self.code() {
            0x00..=0x03 | 0x80..=0x83 => Kind::Data(copies),
            // These are `release`, and OpenACC's `device_resident` and `link`.
            0x17 | 0x09 | 0x0A => Kind::Data(Modifiers::empty()),
            0x11..=0x13 => Kind::Data(copies | Modifiers::ALWAYS),
            0x60..=0x63 | 0xE0..=0xE3 => Kind::Data(copies | Modifiers::IMPLICIT),
            0x95..=0x97 => Kind::Data(copies | Modifiers::ALWAYS | Modifiers::PRESENT),
            0x06 => Kind::Data(Modifiers::PRESENT),
            0x07 => Kind::Data(Modifiers::DELETE),
            0x0B => Kind::Data(Modifiers::IF_PRESENT),
            0x0F => Kind::Target(Modifiers::empty()),
            0x1F => Kind::Target(Modifiers::DELETE),
            0x04 => pointer(Translate, false),
            0x1E => pointer(Translate, true),
            0x1D => pointer(Overwrite, true),
            0x50 => pointer(Attach, false),
            0x52 => pointer(Attach, true),
            0x51 => pointer(Detach, false),
            0xD1 => pointer(DetachAll, false),
            0x05 => Kind::Descriptor,
            0x1C | 0x5C => Kind::Struct,
            0x0C => Kind::Private,
            0x0D => Kind::Word,
            0x08 => Kind::DevicePointer,
            0x0E => Kind::UseDevice { is_optional: false },
            0x10 => Kind::UseDevice { is_optional: true },
            _ => return None,
        })
    }
}

/// The three lists in which GCC passes a directive's items.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MapArrays {
    pub(crate) count: usize,
    pub(crate) addresses: *mut u64,
    pub(crate) sizes: *const u64,
    pub(crate) kinds: *const u16,
}

impl MapArrays {
    /// # Safety
    /// Each list has `count` entries for as long as the result is used.
    #[inline]
    pub(crate) unsafe fn items(self) -> impl Iterator<Item = RawItem> {
        // SAFETY: each index is below `count`.
        (0..self.count).map(move |at| unsafe {
            let (address, size) = (*self.addresses.add(at), *self.sizes.add(at));
            RawItem { address, size, kind: *self.kinds.add(at) }
        })
    }
}

/// The number of teams and the limit on threads that a target region asks for, or zero for either.
///
/// # Safety
/// `list` is null, or is the compiler's list of a region's launch arguments.
#[inline]
pub(crate) unsafe fn teams_and_thread_limit(mut list: *const i64) -> [u32; 2] {
    const DEVICE_TYPE: i64 = 0x7F;
    const VALUE_FOLLOWS: i64 = 0x80;
    /// From GCC 13 on, a region without `teams` has this in place of one team.
    const NO_TEAMS: i64 = -2;
    let mut values = [0; 2];
    // SAFETY: the list ends with a zero, and a word that announces a value is followed by one.
    let mut next = || (!list.is_null()).then(|| unsafe { (*list, list = list.add(1)).0 });
    while let Some(word) = next().filter(|&word| word != 0) {
        let value = if word & VALUE_FOLLOWS == 0 { Some(word >> 16) } else { next() };
        if let (0, id @ (1 | 2)) = (word & DEVICE_TYPE, word >> 8 & 0xFF) {
            let value = value.map(|it| if it == NO_TEAMS { 1 } else { it });
            let value = value.and_then(|it| it.min(i32::MAX.into()).try_into().ok());
            values[usize::from(id == 2)] = value.unwrap_or(0);
        }
    }
    values
}
