//! The device's memory, through the host's own view of it.

use std::io;
use std::os::fd::BorrowedFd;

use offsim_domain::plan::Layout;
use offsim_domain::section::{Section, Shape};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::CoiError;
use parking_lot::Mutex;
use rustix::mm::{Advice, madvise};

use super::heap::Heap;
use crate::shared::ARENA_OFFSET;
use crate::shared::addresses::{DEVICE_ARENAS, HOST_VIEWS, first_free};
use crate::system::Mapping;

/// Memory on a simulated device.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub(super) span: Span<DeviceAddr>,
    /// Whether it was allocated, rather than wrapped.
    pub(super) is_owned: bool,
}

/// A section that is known to lie in its buffer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placed<'a> {
    buffer: Span<DeviceAddr>,
    section: &'a Section<Offset>,
}

impl<'a> Placed<'a> {
    /// Checks `section` against its buffer, and against the `host` side of its copy.
    #[inline]
    pub(super) fn new(
        buffer: &Buffer,
        section: &'a Section<Offset>,
        host: &Section<HostAddr>,
    ) -> Result<Self, CoiError> {
        let len = buffer.span.len();
        let fits =
            section.extent().end().get() <= len.get() && section.check_same_size(host).is_ok();
        if fits {
            Ok(Self { buffer: buffer.span, section })
        } else {
            Err(CoiError::OutOfRange(len))
        }
    }

    #[inline]
    pub(super) fn buffer(self) -> Span<DeviceAddr> {
        self.buffer
    }

    /// The address of the first run.
    #[inline]
    pub(super) fn start(self) -> DeviceAddr {
        self.buffer.start().wrapping_offset(self.section.start().get().cast_signed())
    }

    #[inline]
    pub(super) fn shape(self) -> &'a Shape {
        self.section.shape()
    }
}

#[derive(Debug)]
pub(super) struct Arena {
    view: Mapping,
    /// Where the device sees it.
    span: Span<DeviceAddr>,
    /// Keeps host data out of that range, so that a device address always faults on the host.
    _reservation: Mapping,
    heap: Mutex<Heap>,
}

impl Arena {
    pub(super) fn map(file: BorrowedFd, capacity: ByteLen) -> io::Result<Self> {
        let len = Heap::arena_len(capacity);
        let reservation = first_free(DEVICE_ARENAS, |at| Mapping::reserved(at, len))?;
        let start = DeviceAddr::new(reservation.start().addr().get() as u64);
        Ok(Self {
            view: first_free(HOST_VIEWS, |at| Mapping::shared(file, ARENA_OFFSET, len, at))?,
            span: Span::new(start, ByteLen::new(len)).map_err(io::Error::other)?,
            _reservation: reservation,
            heap: Mutex::new(Heap::new(capacity)),
        })
    }

    #[inline]
    pub(super) fn span(&self) -> Span<DeviceAddr> {
        self.span
    }

    /// Where the host sees `address`, which lies in the arena.
    #[inline]
    pub(super) fn host_view(&self, address: DeviceAddr) -> *mut u8 {
        self.view.start().as_ptr().wrapping_offset(address.offset_from(self.span.start()) as isize)
    }

    #[inline]
    pub(super) fn allocate(&self, layout: Layout) -> Result<Buffer, CoiError> {
        let position = self.heap.lock().allocate(layout)?;
        let start = self.span.start().wrapping_offset(position.cast_signed());
        if layout.is_zeroed() {
            // SAFETY: the heap has just given these bytes of the view to us alone.
            unsafe { self.host_view(start).write_bytes(0, layout.size().as_usize()) };
        }
        let span = Span::new(start, layout.size()).expect("the heap stays inside the arena");
        Ok(Buffer { span, is_owned: true })
    }

    #[inline]
    pub(super) fn release(&self, buffer: Buffer) {
        if !(buffer.is_owned && self.span.contains(buffer.span)) {
            return;
        }
        let position = buffer.span.start().offset_from(self.span.start()).cast_unsigned();
        self.heap.lock().release(position, buffer.span.len(), |pages| {
            let start = self.view.start().as_ptr().wrapping_add(pages.start as usize);
            // SAFETY: the pages lie in the view, and stay free while the heap is locked. If the
            // advice is refused, they only stay resident.
            let _ = unsafe {
                madvise(start.cast(), (pages.end - pages.start) as usize, Advice::LinuxRemove)
            };
        });
    }
}
