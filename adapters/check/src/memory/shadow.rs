//! Reading and changing the poison of either side. [`offsim_linux::asan`] describes the layout.
//!
//! A hook removes a byte's poison when the program stores to it, and the checker takes that as its
//! evidence of the store. So a change must never put back poison that a hook has removed, even at
//! the same moment. A change is therefore a set of bits to clear and a set of bits to set, which are
//! applied atomically, and which leave all other bits alone.

use std::ops::Range;

use offsim_domain::check::Bits;
use offsim_domain::{Address, ByteLen, DeviceAddr, Span};
use offsim_linux::asan::{
    BYTE_MASKS, GRANULE, SHADOW, ShadowMemory, TRACED, granules, has_mask, is_outside_variables,
    mask_of, traced, untraced,
};
use offsim_ports::Inspector;

/// The most bytes that one call of [`Inspector::update_bits`] takes.
const MAX_UPDATE: usize = 4 << 10;

/// The shadow memory of one side. A device with no instrumented image has none, and ignores changes.
#[derive(Clone, Copy)]
pub(crate) enum Shadow<'a> {
    Host(ShadowMemory),
    /// A device on which a kernel may be using the bytes. The device must make each change itself.
    /// The flag says whether its buffers are traced.
    BusyDevice(&'a dyn Inspector, bool),
    /// A device on which no kernel can be using the bytes, so a plain write will do.
    IdleDevice(&'a dyn Inspector, bool),
}

/// Bytes that are to be poisoned, counted from the start of a range, and their shadow byte.
pub(crate) type Layer = (Bits, u8);

/// For each granule of a range, the bits to clear and then to set in one of its two bytes.
struct Change {
    clear: Vec<u8>,
    set: Vec<u8>,
}

/// How one side's poison changes.
#[derive(Clone, Copy)]
struct Rules {
    /// A kernel that waits for a store to a watched byte must not lose it to another's change.
    never_lowers: bool,
    /// The shadow byte of a granule that has no poison.
    clean: u8,
}

impl Rules {
    /// The changes to the masks and to the shadow bytes. For each granule it is given the old shadow byte and mask, the
    /// wanted ones, and the bytes that are to be left as they are.
    fn changes(self, planes: [&[u8]; 5]) -> [Change; 2] {
        let new = || Change { clear: vec![0; planes[0].len()], set: vec![0; planes[0].len()] };
        let [mut masks, mut shadows] = [new(), new()];
        self.fill(planes, &mut masks.clear, &mut masks.set, &mut shadows.clear, &mut shadows.set);
        [masks, shadows]
    }

    /// The loop is vectorised only if it has no branch, and if its results are parameters, which cannot overlap.
    #[inline(never)]
    #[expect(clippy::needless_bitwise_bool, reason = "the lazy operators are branches")]
    fn fill(
        self,
        planes: [&[u8]; 5],
        mask_clear: &mut [u8],
        mask_set: &mut [u8],
        shadow_clear: &mut [u8],
        shadow_set: &mut [u8],
    ) {
        let count = planes[0].len();
        let [old_shadows, old_masks, shadows, wanted, kept] = planes.map(|plane| &plane[..count]);
        let [mask_clear, mask_set, shadow_clear, shadow_set] =
            [mask_clear, mask_set, shadow_clear, shadow_set].map(|plane| &mut plane[..count]);
        for at in 0..count {
            let (old_shadow, old_mask) = (old_shadows[at], old_masks[at]);
            let (added, staying) = (wanted[at] & !kept[at], wanted[at] & kept[at] & old_mask);
            let is_poisoned = added | staying != 0;
            let is_ours = !is_outside_variables(old_shadow) & (is_poisoned | has_mask(old_shadow));
            let least = old_shadow & only_if(self.never_lowers & (staying != 0));
            let shadow =
                shadows[at].max(least) & only_if(is_poisoned) | self.clean & only_if(!is_poisoned);
            let of_mask = only_if(is_ours & (added | staying != old_mask));
            (mask_clear[at], mask_set[at]) = (!staying & of_mask, added & of_mask);
            let of_shadow = only_if(is_ours & ((shadow != old_shadow) | (added & !old_mask != 0)));
            (shadow_clear[at], shadow_set[at]) = (of_shadow, shadow & of_shadow);
        }
    }
}

/// A byte that keeps all of another's bits if `condition` holds, and none otherwise.
#[inline]
fn only_if(condition: bool) -> u8 {
    u8::from(condition).wrapping_neg()
}

impl Shadow<'_> {
    /// The shadow bytes of the granules that have any of `bytes`.
    pub(crate) fn bytes(self, bytes: &Range<u64>) -> Vec<u8> {
        self.load(&SHADOW, &granules(bytes)).into_iter().map(untraced).collect()
    }

    /// Makes each access to `bytes` call a hook, or ends that. No kernel may be running.
    pub(crate) fn trace(device: &dyn Inspector, bytes: &Range<u64>, is_traced: bool) {
        const PART: u64 = 1 << 20;
        let (all, change) = (granules(bytes), if is_traced { traced } else { untraced });
        for start in all.clone().step_by(PART as usize) {
            let old = Shadow::IdleDevice(device, false)
                .load(&SHADOW, &(start..all.end.min(start + PART)));
            let new: Vec<_> = old.iter().copied().map(change).collect();
            if new != old {
                device.write(DeviceAddr::new(SHADOW.start + start), &new);
            }
        }
    }

    /// Those of `bytes` that the checker has poisoned, and that are poisoned still.
    pub(crate) fn poisoned(self, bytes: &Range<u64>) -> Bits {
        let len = (bytes.end - bytes.start) as usize;
        Bits::from_masks(&self.bytes_and_masks(bytes).1, (bytes.start % GRANULE) as u32, len)
    }

    /// Gives all of `bytes` the shadow byte `shadow`.
    pub(crate) fn poison(self, bytes: &Range<u64>, shadow: u8) {
        let all = Bits::full((bytes.end - bytes.start) as usize);
        self.set(bytes, &[(all, shadow)], &Bits::default());
    }

    /// Takes the checker's poison off `bytes`.
    pub(crate) fn unpoison(self, bytes: &Range<u64>) {
        self.set(bytes, &[], &Bits::default());
    }

    /// Poisons those of `bytes` that are in a layer, and unpoisons the rest. The bytes in `kept` were
    /// poisoned before, so if they are no longer poisoned they are left so.
    pub(crate) fn set(self, bytes: &Range<u64>, layers: &[Layer], kept: &Bits) {
        let ((old_shadows, old_masks), granules) = (self.bytes_and_masks(bytes), granules(bytes));
        let (lead, count) = ((bytes.start % GRANULE) as u32, old_shadows.len());
        let (mut wanted, mut shadows) = (vec![0; count], vec![0; count]);
        for &(ref bits, shadow) in layers.iter().filter(|(bits, _)| !bits.is_empty()) {
            for ((all, worst), bits) in
                wanted.iter_mut().zip(&mut shadows).zip(bits.masks(lead, count))
            {
                (*all, *worst) = (*all | bits, (*worst).max(shadow & only_if(bits != 0)));
            }
        }
        let mut kept = kept.masks(lead, count);
        // The neighbours of `bytes` in the first and the last granule keep their poison.
        for granule in [granules.clone().next(), granules.clone().next_back()].into_iter().flatten()
        {
            let at = (granule - granules.start) as usize;
            if let neighbours @ 1.. = old_masks[at] & !mask_of(granule, bytes) {
                (wanted[at], kept[at]) = (wanted[at] | neighbours, kept[at] | neighbours);
                shadows[at] = shadows[at].max(old_shadows[at]);
            }
        }

        let is_traced = matches!(self, Self::BusyDevice(_, true) | Self::IdleDevice(_, true));
        let rules = Rules {
            never_lowers: !matches!(self, Self::Host(_)),
            clean: if is_traced { TRACED } else { 0 },
        };
        let [of_masks, of_shadows] =
            rules.changes([&old_shadows, &old_masks, &shadows, &wanted, &kept]);
        // A hook looks at a mask only after it has seen the shadow byte.
        self.apply(BYTE_MASKS.start + granules.start, &of_masks, old_masks);
        let old_shadows = if is_traced { self.load(&SHADOW, &granules) } else { old_shadows };
        self.apply(SHADOW.start + granules.start, &of_shadows, old_shadows);
    }

    /// Zeroes the pages of a device's shadow memory that describe any of `bytes`, which takes less
    /// time than [`Self::unpoison`] if they are many. It waits for the device.
    pub(crate) fn discard(device: &dyn Inspector, bytes: &Range<u64>) {
        let granules = granules(bytes);
        for plane in [SHADOW, BYTE_MASKS] {
            let start = DeviceAddr::new(plane.start + granules.start);
            if let Ok(span) = Span::new(start, ByteLen::new(granules.end - granules.start)) {
                device.discard(span);
            }
        }
    }

    /// The shadow bytes of `bytes`, and their masks. A mask that does not count is given as zero.
    fn bytes_and_masks(self, bytes: &Range<u64>) -> (Vec<u8>, Vec<u8>) {
        let shadows = self.bytes(bytes);
        if !shadows.iter().fold(false, |any, &shadow| any | has_mask(shadow)) {
            let masks = vec![0; shadows.len()];
            return (shadows, masks);
        }
        let mut masks = self.load(&BYTE_MASKS, &granules(bytes));
        masks.iter_mut().zip(&shadows).for_each(|(mask, &it)| *mask *= u8::from(has_mask(it)));
        (shadows, masks)
    }

    /// What `plane` has for `granules`. Where there is no shadow memory, that is zeros.
    fn load(self, plane: &Range<u64>, granules: &Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; granules.end.saturating_sub(granules.start) as usize];
        let at = plane.start + granules.start;
        let _is_there = match self {
            _ if plane.start + granules.end > plane.end => false,
            Self::Host(memory) => memory.read(at, &mut bytes),
            Self::BusyDevice(device, _) | Self::IdleDevice(device, _) => {
                device.read(DeviceAddr::new(at), &mut bytes)
            }
        };
        bytes
    }

    /// Makes a change to the bytes at `address`, which were last seen as `old`.
    fn apply(self, address: u64, Change { clear, set }: &Change, mut old: Vec<u8>) {
        // Parts of this size are quick to test, since that needs no branch for each byte.
        const PART: usize = 64;
        let parts = clear.chunks(PART).zip(set.chunks(PART)).enumerate();
        let mut changed = parts.filter(|(_, (clear, set))| {
            clear.iter().zip(*set).fold(0, |any, (clear, set)| any | clear | set) != 0
        });
        let Some((first, _)) = changed.next() else { return };
        let last = changed.next_back().map_or(first, |(last, _)| last);
        let (first, end) = (first * PART, old.len().min((last + 1) * PART));
        let (clear, set, address) = (&clear[first..end], &set[first..end], address + first as u64);
        let _is_there = match self {
            Self::Host(memory) => memory.update_bits(address, clear, set),
            Self::BusyDevice(device, _) => {
                let parts = clear.chunks(MAX_UPDATE).zip(set.chunks(MAX_UPDATE));
                parts.zip((address..).step_by(MAX_UPDATE)).all(|((clear, set), address)| {
                    device.update_bits(DeviceAddr::new(address), clear, set)
                })
            }
            Self::IdleDevice(device, _) => {
                let bytes = &mut old[first..end];
                for (byte, (clear, set)) in bytes.iter_mut().zip(clear.iter().zip(set)) {
                    *byte = *byte & !clear | set;
                }
                device.write(DeviceAddr::new(address), bytes)
            }
        };
    }
}
