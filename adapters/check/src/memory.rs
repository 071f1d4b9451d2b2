//! Either side's bytes, and the marks that go with them.

use std::ops::Range;

use offsim_domain::check::Bits;
use offsim_domain::check::shadow::{BYTE_MASKS, GRANULE, SHADOW, granules, is_ours, share};
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};
use offsim_ports::Inspector;

/// Copies from the host's memory, and says whether all of it was there. The program may have
/// unmapped it.
pub(crate) fn read_host(at: HostAddr, bytes: &mut [u8]) -> bool {
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: at.as_ptr(), iov_len: bytes.len() };
    // SAFETY: it writes only to `bytes`, and Linux checks the other side.
    let len = unsafe {
        libc::process_vm_readv(libc::gettid(), &raw const local, 1, &raw const remote, 1, 0)
    };
    usize::try_from(len) == Ok(bytes.len())
}

pub(crate) fn addresses<A: Address>(span: Span<A>) -> Range<u64> {
    span.start().get()..span.end().get()
}

/// Proof that the hooks have mapped this process's marks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostMarks(());

impl HostMarks {
    /// # Safety
    /// The marks are mapped for good.
    pub(crate) unsafe fn new() -> Self {
        Self(())
    }
}

/// The marks of one side. A device that has no instrumented image has none, and keeps none.
#[derive(Clone, Copy)]
pub(crate) enum Marks<'a> {
    Host(HostMarks),
    Device(&'a dyn Inspector),
}

/// Some marked bytes, counted from the start of a range, and the trap that they call for.
pub(crate) type Layer<'a> = (&'a Bits, u8);

impl Marks<'_> {
    /// The traps or the masks of `granules`.
    fn load(self, plane: &Range<u64>, granules: &Range<u64>) -> Vec<u8> {
        let (at, mut bytes) = (plane.start + granules.start, vec![0; granules.clone().count()]);
        match self {
            _ if plane.start + granules.end > plane.end => {}
            // SAFETY: they lie in the plane, which is mapped. A hook may clear some meanwhile, as
            // it might have a moment later.
            Self::Host(_) => unsafe { bytes.as_mut_ptr().copy_from(at as *const u8, bytes.len()) },
            Self::Device(device) => _ = device.read(DeviceAddr::new(at), &mut bytes),
        }
        bytes
    }

    fn store(self, plane: &Range<u64>, first: u64, bytes: &[u8]) {
        let at = plane.start + first;
        match self {
            _ if at + bytes.len() as u64 > plane.end => {}
            // SAFETY: as in `load`.
            Self::Host(_) => unsafe { bytes.as_ptr().copy_to(at as *mut u8, bytes.len()) },
            Self::Device(device) => _ = device.write(DeviceAddr::new(at), bytes),
        }
    }

    pub(crate) fn traps(self, bytes: &Range<u64>) -> Vec<u8> {
        self.load(&SHADOW, &granules(bytes))
    }

    /// The traps of `bytes`, and the masks of those that are ours.
    fn both(self, bytes: &Range<u64>) -> (Vec<u8>, Vec<u8>) {
        let traps = self.traps(bytes);
        if !traps.iter().fold(false, |any, &trap| any | is_ours(trap)) {
            return (traps.clone(), vec![0; traps.len()]);
        }
        let mut masks = self.load(&BYTE_MASKS, &granules(bytes));
        masks.iter_mut().zip(&traps).for_each(|(mask, &trap)| *mask *= u8::from(is_ours(trap)));
        (traps, masks)
    }

    /// Those of `bytes` that are marked.
    pub(crate) fn get(self, bytes: &Range<u64>) -> Bits {
        Bits::from_masks(&self.both(bytes).1, (bytes.start % GRANULE) as u32, bytes.clone().count())
    }

    /// Marks those of `bytes` that are in a layer, and no others. Their neighbours keep theirs.
    pub(crate) fn set(self, bytes: &Range<u64>, layers: &[Layer<'_>]) {
        /// From here up, compiled code's own traps, for stack memory that no variable has now.
        const DEAD: u8 = 0xF0;
        let ((old_traps, old_masks), granules) = (self.both(bytes), granules(bytes));
        let (mut traps, mut masks) = (vec![0; old_traps.len()], vec![0; old_traps.len()]);
        for &(bits, trap) in layers.iter().filter(|(bits, _)| !bits.is_empty()) {
            let layer = bits.masks((bytes.start % GRANULE) as u32, masks.len());
            for ((mask, worst), bits) in masks.iter_mut().zip(&mut traps).zip(layer) {
                (*mask, *worst) = (*mask | bits, (*worst).max(if bits == 0 { 0 } else { trap }));
            }
        }
        for edge in [granules.clone().next(), granules.clone().next_back()].into_iter().flatten() {
            let at = (edge - granules.start) as usize;
            if let others @ 1.. = old_masks[at] & !share(edge, bytes) {
                (masks[at], traps[at]) = (masks[at] | others, traps[at].max(old_traps[at]));
            }
        }
        for (trap, &old) in traps.iter_mut().zip(&old_traps) {
            *trap = if old >= DEAD || (*trap == 0 && !is_ours(old)) { old } else { *trap };
        }
        if masks != old_masks && masks.iter().any(|&mask| mask != 0) {
            self.store(&BYTE_MASKS, granules.start, &masks);
        }
        if traps != old_traps {
            self.store(&SHADOW, granules.start, &traps);
        }
    }
}
