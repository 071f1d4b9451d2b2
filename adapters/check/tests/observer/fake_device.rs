//! A device whose memory, shadow memory included, is a table in this process.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use offsim_domain::check::Frame;
use offsim_domain::check::shadow::Usage;
use offsim_domain::{Address, ByteLen, DeviceAddr, Span};
use offsim_linux::asan::{BYTE_MASKS, GRANULE, RED_ZONE, SHADOW, WATCHED, has_mask};
use offsim_ports::{Detection, Inspector, RedZones, SuspectAccess};

/// The bytes on each side of a buffer.
pub(crate) const RED_ZONE_LEN: u64 = 512;
/// Buffers lie this far apart.
const SPACING: u64 = 1 << 30;
const ARENA: Range<u64> = 0x3000_0000_0000..0x3100_0000_0000;

type Listener = Box<dyn Fn(SuspectAccess) -> bool + Send>;
type Interruption = Box<dyn FnOnce(&FakeDevice) + Send>;

#[derive(Default)]
pub(crate) struct FakeDevice {
    /// The bytes that have been written. All others are zero.
    memory: Mutex<HashMap<u64, u8>>,
    /// The length of each buffer.
    buffers: Mutex<Vec<u64>>,
    listener: OnceLock<Mutex<Listener>>,
    /// What another thread does once the checker has read from these addresses.
    interruption: Mutex<Option<(Range<u64>, Interruption)>>,
}

impl fmt::Debug for FakeDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FakeDevice")
    }
}

impl FakeDevice {
    pub(crate) fn allocate(&self, len: u64) -> u64 {
        let mut buffers = self.buffers.lock().unwrap();
        buffers.push(len);
        ARENA.start + buffers.len() as u64 * SPACING
    }

    pub(crate) fn get(&self, bytes: Range<u64>) -> Vec<u8> {
        let memory = self.memory.lock().unwrap();
        bytes.map(|at| memory.get(&at).copied().unwrap_or(0)).collect()
    }

    /// Stores as code does that is not instrumented.
    pub(crate) fn put(&self, at: u64, bytes: &[u8]) {
        self.memory.lock().unwrap().extend((at..).zip(bytes.iter().copied()));
    }

    /// Has `action` run just after the checker next reads from `addresses`.
    pub(crate) fn interrupt_after_read(
        &self,
        addresses: Range<u64>,
        action: impl FnOnce(&Self) + Send + 'static,
    ) {
        *self.interruption.lock().unwrap() = Some((addresses, Box::new(action)));
    }

    pub(crate) fn was_interrupted(&self) -> bool {
        self.interruption.lock().unwrap().is_none()
    }

    /// Tells the checker of an access by the instruction with this number.
    pub(crate) fn tell(
        &self,
        detection: Detection,
        bytes: Range<u64>,
        usage: Usage,
        instruction: u64,
    ) -> bool {
        let len = ByteLen::new(bytes.end - bytes.start);
        let bytes = Span::new(DeviceAddr::new(bytes.start), len).unwrap();
        let frames = vec![Frame { module: "image".into(), address: instruction }];
        self.listener.get().unwrap().lock().unwrap()(SuspectAccess {
            detection,
            bytes,
            usage,
            frames,
        })
    }

    /// The shadow byte of the byte at `at`, or zero if that byte is not poisoned.
    pub(crate) fn poison(&self, at: u64) -> u8 {
        let [shadow, mask] = [SHADOW, BYTE_MASKS].map(|plane| {
            let address = plane.start + at / GRANULE;
            self.get(address..address + 1)[0]
        });
        let is_poisoned =
            shadow == RED_ZONE || (has_mask(shadow) && mask >> (at % GRANULE) & 1 == 1);
        if is_poisoned { shadow } else { 0 }
    }

    /// Loads `len` bytes as instrumented code does.
    pub(crate) fn load(&self, at: u64, len: u64) {
        if (at..at + len).any(|at| self.poison(at) != 0) {
            self.tell(Detection::Shadow, at..at + len, Usage::Load, 1);
        }
        (at..at + len).filter(|&at| self.poison(at) == RED_ZONE).for_each(|at| self.clear_mask(at));
    }

    /// Stores as instrumented code does.
    pub(crate) fn store(&self, at: u64, bytes: &[u8]) {
        let range = at..at + bytes.len() as u64;
        if range.clone().any(|at| self.poison(at) >= WATCHED) {
            self.tell(Detection::Shadow, range.clone(), Usage::Store, 2);
        }
        range.for_each(|at| self.clear_mask(at));
        self.put(at, bytes);
    }

    fn clear_mask(&self, at: u64) {
        let address = DeviceAddr::new(BYTE_MASKS.start + at / GRANULE);
        self.update_bits(address, &[1 << (at % GRANULE)], &[0]);
    }
}

impl Inspector for FakeDevice {
    fn read(&self, at: DeviceAddr, bytes: &mut [u8]) -> bool {
        bytes.copy_from_slice(&self.get(at.get()..at.get() + bytes.len() as u64));
        let due = self.interruption.lock().unwrap().take_if(|it| it.0.contains(&at.get()));
        if let Some((_, action)) = due {
            action(self);
        }
        [ARENA, SHADOW, BYTE_MASKS].iter().any(|range| range.contains(&at.get()))
    }

    fn write(&self, at: DeviceAddr, bytes: &[u8]) -> bool {
        self.put(at.get(), bytes);
        true
    }

    fn update_bits(&self, at: DeviceAddr, clear: &[u8], set: &[u8]) -> bool {
        let mut memory = self.memory.lock().unwrap();
        for (at, (clear, set)) in (at.get()..).zip(clear.iter().zip(set)) {
            let byte = memory.entry(at).or_default();
            *byte = *byte & !clear | set;
        }
        true
    }

    fn discard(&self, span: Span<DeviceAddr>) {
        self.put(span.start().get(), &vec![0; span.len().as_usize()]);
    }

    fn red_zones(&self, buffer: DeviceAddr) -> Option<RedZones> {
        let index = (buffer.get() - ARENA.start) / SPACING - 1;
        let len = ByteLen::new(self.buffers.lock().unwrap()[index as usize] + 2 * RED_ZONE_LEN);
        let span = Span::new(DeviceAddr::new(buffer.get() - RED_ZONE_LEN), len).ok()?;
        Some(RedZones { span, is_guarded: true })
    }

    fn listen(&self, listener: Listener) {
        self.listener.get_or_init(|| Mutex::new(listener));
    }
}
