//! Shadow memory, which makes code with AddressSanitizer's inline checks call offsim's hooks.
//!
//! A *granule* is eight aligned bytes of the program's memory, and is known by its address divided
//! by eight. Each granule has two bytes that describe it:
//!
//! - Its *shadow byte* is where the compiler expects it. Unless that byte is zero the granule is
//!   *poisoned*, and instrumented code calls a hook before it touches the granule.
//! - Its *byte mask* is offsim's addition. It has a bit for each byte that is poisoned. It counts
//!   only while the shadow byte [`has_mask`], because compiled code resets the shadow bytes of its
//!   stack frames and knows nothing of masks.
//!
//! The checker changes both bytes while the program's threads clear them, so every access is atomic.

use std::arch::asm;
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use crate::mailbox::Mailbox;
use crate::mapping::{Mapping, USER_ADDRESS_END, is_mapped};

/// The number of bytes that share a shadow byte.
pub const GRANULE: u64 = 8;
const GRANULE_COUNT: u64 = USER_ADDRESS_END / GRANULE;

/// The addresses of all shadow bytes. The compiler fixes them.
pub const SHADOW: Range<u64> = 0x7FFF_8000..0x7FFF_8000 + GRANULE_COUNT;
/// The addresses of all byte masks. They leave free the addresses at which Linux puts libraries
/// under `ulimit -s unlimited` (below `0x1556_0000_0000`) and in its legacy layout (from
/// `0x2AAA_0000_0000`).
pub const BYTE_MASKS: Range<u64> = 0x1800_0000_0000..0x1800_0000_0000 + GRANULE_COUNT;

// The shadow bytes that have a mask. Where a granule has bytes of several sorts, the greatest counts.

/// Nothing has written the poisoned bytes. A store only unpoisons them.
pub const UNWRITTEN: u8 = 0xE1;
/// The other side has changed the poisoned bytes. A store only unpoisons them.
pub const STALE: u8 = 0xE2;
/// The checker wants to hear of each use of the poisoned bytes.
pub const WATCHED: u8 = 0xE3;
/// The whole granule lies outside a buffer. Here the mask has the bytes that no access has touched.
pub const RED_ZONE: u8 = 0xE4;

/// Makes instrumented code call a hook, and means nothing else. The low three bits are the shadow
/// byte that the granule would otherwise have.
pub const TRACED: u8 = 0xD8;

// The shadow bytes that tell where an object ends. From 1 to 7, a shadow byte is the number of the
// granule's bytes that still belong to an object.

/// Follows a heap block. The low three bits count the bytes between the block and this granule.
pub const HEAP_END: u8 = 0xB0;
/// Follows a block from `alloca`.
pub const ALLOCA_END: u8 = 0xCB;
/// Follows a global variable.
pub const GLOBAL_END: u8 = 0xF9;
/// Lie between the variables of a stack frame, and after the last one.
const STACK_GAPS: [u8; 2] = [0xF2, 0xF3];

/// Whether the granule's mask counts, which is so if the checker has set this shadow byte.
#[inline]
pub fn has_mask(shadow: u8) -> bool {
    (UNWRITTEN..=RED_ZONE).contains(&shadow)
}

/// What a shadow byte would be if its granule were not [`TRACED`].
#[inline]
pub fn untraced(shadow: u8) -> u8 {
    if shadow & !7 == TRACED { shadow & 7 } else { shadow }
}

/// The reverse of [`untraced`]. Other poison makes code call a hook anyway, and stays as it is.
#[inline]
pub fn traced(shadow: u8) -> u8 {
    if shadow <= 7 { shadow | TRACED } else { shadow }
}

/// Whether the shadow byte says that no variable has the granule at present.
#[inline]
pub fn is_outside_variables(shadow: u8) -> bool {
    shadow >= 0xF0
}

/// Whether the shadow byte follows a heap block or a global variable.
#[inline]
pub fn follows_heap_or_global(shadow: u8) -> bool {
    shadow & !7 == HEAP_END || shadow == GLOBAL_END
}

/// The address at which an object ends, if `shadow` is the shadow byte of `granule` and says so.
#[inline]
pub fn object_end(granule: u64, shadow: u8) -> Option<u64> {
    let start = granule * GRANULE;
    match shadow {
        1..=7 => Some(start + u64::from(shadow)),
        ALLOCA_END | GLOBAL_END => Some(start),
        _ if shadow & !7 == HEAP_END => Some(start - u64::from(shadow & 7)),
        _ => STACK_GAPS.contains(&shadow).then_some(start),
    }
}

/// The granules that have any of `bytes`.
#[inline]
pub fn granules(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / GRANULE..bytes.end.div_ceil(GRANULE)
}

/// The bits that stand for `bytes` in the mask of `granule`.
#[inline]
pub fn mask_of(granule: u64, bytes: &Range<u64>) -> u8 {
    let below = |address: u64| (1u16 << address.saturating_sub(granule * GRANULE).min(GRANULE)) - 1;
    (below(bytes.end) & !below(bytes.start)) as u8
}

/// Whether a program with shadow memory can have a stack, a library or a large block at `address`.
pub fn is_high_memory(address: u64) -> bool {
    (SHADOW.end..USER_ADDRESS_END).contains(&address) && !BYTE_MASKS.contains(&address)
}

/// [`ShadowMemory::update_bits`] for a process that may have no shadow memory.
pub fn update_bits(address: u64, clear: &[u8], set: &[u8]) -> bool {
    ShadowMemory::find().is_some_and(|memory| memory.update_bits(address, clear, set))
}

/// This process's shadow bytes and byte masks. A value is proof that they are mapped.
#[derive(Clone, Copy, Debug)]
pub struct ShadowMemory(());

impl ShadowMemory {
    /// Maps the shadow memory, full of zeros, until the process ends. It does not allocate.
    pub fn map() -> io::Result<Self> {
        let map = |range: Range<u64>| Mapping::zeroed(range.start, GRANULE_COUNT);
        for mapping in [map(SHADOW)?, map(BYTE_MASKS)?] {
            mapping.keep_sparse();
            mapping.leak();
        }
        Ok(Self(()))
    }

    /// The shadow memory that another module of this process has mapped. Nothing but [`Self::map`]
    /// maps both ends of both these vast ranges.
    pub fn find() -> Option<Self> {
        let ends = [BYTE_MASKS.start, BYTE_MASKS.end - 1, SHADOW.start, SHADOW.end - 1];
        ends.into_iter().all(is_mapped).then_some(Self(()))
    }

    #[inline]
    #[expect(clippy::unused_self, reason = "it is the proof that the planes are mapped")]
    fn byte_in(self, plane: &Range<u64>, granule: u64) -> &'static AtomicU8 {
        // SAFETY: the remainder keeps the address inside the plane, which `self` proves to be
        // mapped until the process ends. Rust code uses that memory only through atomics.
        unsafe { AtomicU8::from_ptr((plane.start + granule % GRANULE_COUNT) as *mut u8) }
    }

    /// The shadow byte of `granule`.
    #[inline]
    pub fn byte(self, granule: u64) -> &'static AtomicU8 {
        self.byte_in(&SHADOW, granule)
    }

    /// The byte mask of `granule`.
    #[inline]
    pub fn mask(self, granule: u64) -> &'static AtomicU8 {
        self.byte_in(&BYTE_MASKS, granule)
    }

    /// The eight bytes that `plane` has for the granules from `first`, which is a multiple of eight.
    #[inline]
    fn word_in(self, plane: &Range<u64>, first: u64) -> u64 {
        let word;
        // SAFETY: both planes are aligned and mapped, so the word lies in mapped memory. Rust has no
        // atomic load that may race with stores of another size; this instruction is the same as
        // eight relaxed loads of a byte.
        unsafe {
            asm!(
                "mov {word}, [{address}]",
                word = lateout(reg) word,
                address = in(reg) self.byte_in(plane, first & !7).as_ptr(),
                options(nostack, preserves_flags, readonly),
            );
        }
        word
    }

    /// Those of `granules` that are poisoned, each with its [`untraced`] shadow byte.
    #[inline]
    pub fn poisoned(self, mut granules: Range<u64>) -> impl Iterator<Item = (u64, u8)> {
        std::iter::from_fn(move || {
            loop {
                while granules.start.is_multiple_of(8)
                    && granules.start + 8 <= granules.end
                    && self.word_in(&SHADOW, granules.start) == 0
                {
                    granules.start += 8;
                }
                let granule = granules.next()?;
                if let shadow @ 1.. = untraced(self.byte(granule).load(Relaxed)) {
                    return Some((granule, shadow));
                }
            }
        })
    }

    /// Zeroes the shadow bytes of `granules`. Pages that have no poison stay untouched, and so take
    /// no memory.
    pub fn clear(self, granules: Range<u64>) {
        self.poisoned(granules).for_each(|(granule, _)| self.byte(granule).store(0, Relaxed));
    }

    /// The words by which this process and its checker speak about a kernel.
    #[inline]
    pub fn mailbox(self) -> &'static Mailbox {
        // SAFETY: the address is aligned, and lies in a plane that is mapped until the process ends. It
        // describes no memory of the program's. Any bytes are a valid mailbox.
        unsafe { &*(Mailbox::ADDRESS as *const Mailbox) }
    }

    /// Unpoisons `bytes` in each granule that has a mask, and whose shadow byte `is_wanted`.
    #[inline]
    pub fn unpoison(self, bytes: &Range<u64>, is_wanted: impl Fn(u8) -> bool) {
        let is_wanted = |&(_, shadow): &(u64, u8)| has_mask(shadow) && is_wanted(shadow);
        for (granule, _) in self.poisoned(granules(bytes)).filter(is_wanted) {
            let clean = if self.mailbox().is_traced() { TRACED } else { 0 };
            let (shadow, mask, bits) =
                (self.byte(granule), self.mask(granule), mask_of(granule, bytes));
            if bits == u8::MAX {
                mask.store(0, Relaxed);
                shadow.store(clean, Relaxed);
            } else if mask.fetch_and(!bits, SeqCst) & !bits == 0 {
                // The checker may be poisoning another byte of the granule. It sets the mask first,
                // so either this thread sees that mask, or the checker's shadow byte comes last.
                let previous = shadow.swap(clean, SeqCst);
                if mask.load(SeqCst) != 0 {
                    shadow.fetch_max(previous, SeqCst);
                }
            }
        }
    }

    /// Copies from the shadow bytes or masks at `address`, and says whether they lie there.
    pub fn read(self, address: u64, bytes: &mut [u8]) -> bool {
        let Some((plane, first)) = locate(address, bytes.len()) else { return false };
        let (head, rest) = bytes.split_at_mut(bytes.len().min(first.wrapping_neg() as usize % 8));
        let (words, tail) = rest.as_chunks_mut::<8>();
        let first_word = first + head.len() as u64;
        let first_of_tail = first_word + 8 * words.len() as u64;
        for (granule, word) in (first_word..).step_by(8).zip(words) {
            *word = self.word_in(&plane, granule).to_ne_bytes();
        }
        for (granule, byte) in (first..).zip(head).chain((first_of_tail..).zip(tail)) {
            *byte = self.byte_in(&plane, granule).load(Relaxed);
        }
        true
    }

    /// Changes each shadow byte or mask at `address + i` to `old & !clear[i] | set[i]`, in one atomic
    /// step for each byte. The result says whether shadow bytes or masks lie there.
    pub fn update_bits(self, address: u64, clear: &[u8], set: &[u8]) -> bool {
        let Some((plane, first)) = locate(address, clear.len()) else { return false };
        let (mut at, len) = (0, clear.len().min(set.len()));
        while at < len {
            let granule = first + at as u64;
            let word = |bytes: &[u8]| bytes[at..].first_chunk().map(|&it| u64::from_ne_bytes(it));
            at += match (granule.is_multiple_of(8), word(clear), word(set)) {
                (true, Some(0), Some(0)) => 8,
                (true, Some(u64::MAX), Some(set)) => {
                    self.store_word(&plane, granule, set);
                    8
                }
                _ => {
                    let (byte, clear, set) = (self.byte_in(&plane, granule), clear[at], set[at]);
                    match (clear, set) {
                        (0, 0) => {}
                        (u8::MAX, _) => byte.store(set, Release),
                        _ => _ = byte.update(SeqCst, Relaxed, |old| old & !clear | set),
                    }
                    1
                }
            };
        }
        true
    }

    /// The reverse of [`Self::word_in`].
    #[inline]
    fn store_word(self, plane: &Range<u64>, first: u64, word: u64) {
        // SAFETY: the word lies in mapped memory, as it does for a load. This instruction is the same as eight
        // releasing stores of a byte.
        unsafe {
            asm!(
                "mov [{address}], {word}",
                word = in(reg) word,
                address = in(reg) self.byte_in(plane, first & !7).as_ptr(),
                options(nostack, preserves_flags),
            );
        }
    }
}

/// The plane that has all `len` bytes at `address`, and the granule that the first describes.
fn locate(address: u64, len: usize) -> Option<(Range<u64>, u64)> {
    let has_all =
        |plane: &Range<u64>| plane.contains(&address) && len as u64 <= plane.end - address;
    let plane = [SHADOW, BYTE_MASKS].into_iter().find(has_all)?;
    let first = address - plane.start;
    Some((plane, first))
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;

    static MEMORY: LazyLock<ShadowMemory> = LazyLock::new(|| ShadowMemory::map().unwrap());

    #[test]
    fn a_granule_stays_poisoned_until_its_last_byte_is_stored() {
        let (memory, granule) = (*MEMORY, 0x1000);
        let start = granule * GRANULE;
        memory.mask(granule).store(0b1111_0011, Relaxed);
        memory.byte(granule).store(STALE, Relaxed);
        memory.unpoison(&(start..start + 4), |_| true);
        assert_eq!(memory.mask(granule).load(Relaxed), 0b1111_0000);
        assert!(memory.poisoned(granule - 20..granule + 20).eq([(granule, STALE)]));
        memory.unpoison(&(start + 4..start + 12), |_| true);
        assert_eq!(memory.byte(granule).load(Relaxed), 0);
    }

    #[test]
    fn bits_are_updated_and_read_at_any_alignment() {
        let (memory, address) = (*MEMORY, BYTE_MASKS.start + 0x2003);
        let first: Vec<u8> = (1..=23).collect();
        assert!(memory.update_bits(address, &[u8::MAX; 23], &first));
        assert!(update_bits(address + 2, &[0b01, 0], &[0b100, 0]));
        let mut bytes = [0; 23];
        assert!(memory.read(address, &mut bytes));
        assert_eq!((bytes[2], &bytes[3..]), (0b110, &first[3..]));
        assert!(!memory.read(BYTE_MASKS.end - 1, &mut bytes));
    }
}
