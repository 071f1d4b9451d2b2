//! Which side's copy of each byte is the current one.
//!
//! Watching every store would be too slow. So stores are inferred afterwards, whenever either side
//! is about to run. The evidence is the bytes that have changed, and the poison that hooks have
//! removed: a byte that a side must not read is *suspect* there, and is poisoned until a store.

use std::ops::Range;

use super::bits::{Bits, WORD};
use super::kind::Kind;
use super::shadow::FILLER;
use crate::plan::Way;

/// One of the two places that have a copy of some data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The host.
    Host,
    /// The device.
    Device,
}

/// The state of some bytes that the host and a device each have a copy of.
///
/// | `on_host` | `on_device` | `unwritten` | The byte |
/// |---|---|---|---|
/// | | | | is the same on both sides |
/// | x | | | is stale on the host |
/// | | x | | is stale on the device |
/// | | x | x | was never written on the device |
/// | x | x | x | likewise, and has been copied to the host |
///
/// A byte that is `ignored` differs for a good reason, or for an unknown one.
#[derive(Clone, Debug)]
pub struct Coherence {
    /// The host's copy, as it was last seen.
    host: Box<[u8]>,
    /// The device's copy as it was last seen, if any of it is stale.
    device: Option<Box<[u8]>>,
    on_host: Bits,
    on_device: Bits,
    unwritten: Bits,
    ignored: Bits,
}

/// One side's copy, as it is now.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot<'a> {
    /// The bytes of the copy.
    pub bytes: &'a [u8],
    /// The bytes that are still poisoned. A store that a hook sees removes the poison.
    pub poisoned: &'a Bits,
}

/// How some bytes are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// The bytes are loaded as one value, which may have padding.
    Value,
    /// The bytes are copied as a block, of which any part may be unused.
    Block,
}

impl Coherence {
    /// Two copies that are both `host`.
    pub fn equal(host: Vec<u8>) -> Self {
        let (on_host, on_device, unwritten, ignored) = Default::default();
        Self { host: host.into(), device: None, on_host, on_device, unwritten, ignored }
    }

    /// A device copy that is new, and full of [`FILLER`].
    pub fn unwritten(host: Vec<u8>) -> Self {
        let all = Bits::full(host.len());
        Self { on_device: all.clone(), unwritten: all, ..Self::equal(host) }
    }

    /// What is left of a released buffer: the host has the bytes `host`, of which `suspect` must
    /// not be read. `unwritten` says which of those are garbage, and not merely stale.
    pub fn released(host: Vec<u8>, suspect: Bits, unwritten: &Bits) -> Self {
        let unwritten = unwritten.intersection(&suspect);
        Self { on_host: suspect, on_device: unwritten.clone(), unwritten, ..Self::equal(host) }
    }

    /// The bytes that a side must not read.
    pub fn suspect(&self, side: Side) -> &Bits {
        match side {
            Side::Host => &self.on_host,
            Side::Device => &self.on_device,
        }
    }

    /// The suspect bytes that nothing has written.
    pub fn unwritten_bytes(&self) -> &Bits {
        &self.unwritten
    }

    /// The bytes whose copies differ, and of which neither is known to be the newer.
    pub fn ignored_bytes(&self) -> &Bits {
        &self.ignored
    }

    /// The bytes to which the device has given values of its own, which the host lacks.
    pub fn device_only(&self) -> Bits {
        self.on_host.without(&self.unwritten).union(&self.ignored)
    }

    /// Whether the host has values that the device lacks, and that a copy to the host would undo.
    pub fn is_host_newer(&self) -> bool {
        self.on_device.first_but(&self.unwritten, 0..self.host.len()).is_some()
    }

    /// Takes in that a kernel has copied unwritten bytes over `bytes`.
    pub fn copied_unwritten(&mut self, bytes: &Bits) {
        (self.on_host, self.ignored) = (self.on_host.without(bytes), self.ignored.without(bytes));
        (self.on_device, self.unwritten) =
            (self.on_device.union(bytes), self.unwritten.union(bytes));
    }

    /// Takes in what each side has stored since the last call. `device` is `None` once the device's
    /// copy is released.
    pub fn reconcile(&mut self, host: Snapshot<'_>, device: Option<Snapshot<'_>>) {
        let is_plain = self.on_host.is_empty() && self.on_device.is_empty();
        let is_unchanged = |bytes| bytes == &*self.host;
        if is_plain && is_unchanged(host.bytes) && device.is_none_or(|it| is_unchanged(it.bytes)) {
            return;
        }
        let words = 0..self.host.len().div_ceil(WORD);
        // A store that no hook saw may have left some of its bytes as they were.
        let has_unseen_store = words.clone().any(|at| {
            let poisoned = self.on_host.word(at) & host.poisoned.word(at);
            poisoned != 0 && poisoned & differences(at, host.bytes, &self.host) != 0
        });
        let after: Vec<_> =
            words.map(|at| self.word_after(at, host, device, has_unseen_store)).collect();
        [self.on_host, self.on_device, self.unwritten, self.ignored] =
            [0, 1, 2, 3].map(|plane| after.iter().map(|word| word[plane]).collect());
        let has_stale =
            after.iter().any(|[_, on_device, unwritten, _]| on_device & !unwritten != 0);
        self.device = device.filter(|_| has_stale).map(|device| device.bytes.into());
        self.host.copy_from_slice(host.bytes);
    }

    /// The next `on_host`, `on_device`, `unwritten` and `ignored` of the word with the index `at`.
    fn word_after(
        &self,
        at: usize,
        host: Snapshot<'_>,
        device: Option<Snapshot<'_>>,
        has_unseen_store: bool,
    ) -> [u64; 4] {
        let [on_host, on_device, unwritten, ignored] =
            [&self.on_host, &self.on_device, &self.unwritten, &self.ignored].map(|it| it.word(at));
        let uncertain = if has_unseen_store { on_host } else { 0 };
        let by_host =
            differences(at, host.bytes, &self.host) | on_host & !host.poisoned.word(at) | uncertain;
        let Some(device) = device else {
            let on_host = on_host & !by_host;
            return [on_host, on_host & unwritten, on_host & unwritten, 0];
        };

        let changed = |bytes: u64, before: &[u8]| {
            if bytes == 0 { 0 } else { bytes & differences(at, device.bytes, before) }
        };
        let filled = || differences(0, window(at, device.bytes), &[FILLER; WORD]);
        let by_device = on_device & !device.poisoned.word(at)
            | changed(!(on_host | on_device | ignored), &self.host)
            | changed(on_device & !unwritten, self.device.as_deref().unwrap_or_default())
            | if unwritten == 0 { 0 } else { unwritten & filled() };

        let differ = differences(at, host.bytes, device.bytes);
        let unwritten = unwritten & !by_device;
        // If both have stored, nothing says which did so last.
        let ignored = (ignored | by_host & by_device | uncertain) & differ & !unwritten;
        let open = differ & !ignored & !unwritten;
        [
            (on_host | by_device) & !by_host & (open | unwritten),
            (on_device | by_host) & !by_device & open | unwritten,
            unwritten,
            ignored,
        ]
    }

    /// Takes in a copy of `runs`, which are in order. Their new values are in `bytes`, which reach from the start of the
    /// first to the end of the last. What nothing had written stays so.
    pub fn copied(&mut self, way: Way, runs: &[Range<usize>], bytes: Vec<u8>) {
        match runs {
            [only] if only.len() == self.host.len() => self.host = bytes.into(),
            _ => runs.iter().for_each(|run| {
                self.host[run.clone()]
                    .copy_from_slice(&bytes[run.start - runs[0].start..][..run.len()]);
            }),
        }
        let mut moved = Bits::default();
        for run in runs {
            self.ignored.set(run.clone(), false);
            moved.set(run.clone(), true);
        }
        if self.on_host.is_empty() && self.on_device.is_empty() {
            return;
        }
        let kept = |at| match way {
            Way::ToHost => self.unwritten.word(at),
            Way::ToDevice => self.unwritten.word(at) & self.on_host.word(at),
        };
        let words = 0..self.host.len().div_ceil(WORD);
        [self.on_host, self.on_device, self.unwritten] =
            [&self.on_host, &self.on_device, &self.unwritten].map(|plane| {
                let after = |at| plane.word(at) & !moved.word(at) | kept(at) & moved.word(at);
                words.clone().map(after).collect()
            });
    }

    /// Lets the copies of `range` differ until the next copy, as those of a pointer do.
    pub fn ignore(&mut self, range: Range<usize>) {
        for plane in [&mut self.on_host, &mut self.on_device, &mut self.unwritten] {
            plane.set(range.clone(), false);
        }
        self.ignored.set(range, true);
    }

    /// What is wrong if `side` reads `range`, and the first byte that is at fault.
    pub fn check_read(
        &self,
        side: Side,
        range: Range<usize>,
        reading: Reading,
    ) -> Option<(Kind, usize)> {
        let (own, other, stale) = match side {
            Side::Host => (&self.on_host, &self.on_device, Kind::StaleHost),
            Side::Device => (&self.on_device, &self.on_host, Kind::StaleDevice),
        };
        let first = own.first_in(range.clone())?;
        let first_stale = |plane: &Bits| plane.first_but(&self.unwritten, range.clone());
        match (first_stale(own), reading) {
            (Some(at), Reading::Block) => Some((stale, at)),
            // If the value also has newer bytes, it was stored unseen, and the rest are unchanged.
            (Some(at), Reading::Value) => first_stale(other).is_none().then_some((stale, at)),
            (None, Reading::Value) => own.has_all(range).then_some((Kind::Uninitialized, first)),
            (None, Reading::Block) => None,
        }
    }
}

/// The bytes that a word of bits stands for.
#[inline]
fn window(at: usize, bytes: &[u8]) -> &[u8] {
    let rest = bytes.get(at * WORD..).unwrap_or_default();
    &rest[..rest.len().min(WORD)]
}

/// A bit for each byte of one window in which `a` and `b` differ.
#[inline]
fn differences(at: usize, a: &[u8], b: &[u8]) -> u64 {
    let (a, b) = (window(at, a), window(at, b));
    let (Ok(a), Ok(b)) = (<&[u8; WORD]>::try_from(a), <&[u8; WORD]>::try_from(b)) else {
        return a.iter().zip(b).rev().fold(0, |bits, (a, b)| bits << 1 | u64::from(a != b));
    };
    if a == b {
        return 0;
    }
    a.as_chunks().0.iter().zip(b.as_chunks().0).rev().fold(0, |bits, (a, b)| {
        const LOW: u64 = 0x7F7F_7F7F_7F7F_7F7F;
        let unequal = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        // The top bit of each byte that is not zero, and then those eight side by side.
        let tops = (((unequal & LOW) + LOW) | unequal) & !LOW;
        bits << 8 | tops.wrapping_mul(0x0002_0408_1020_4081) >> 56
    })
}
