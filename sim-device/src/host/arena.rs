//! The device's memory, through the host's own view of it.

use std::io;
use std::os::fd::BorrowedFd;

use offsim_domain::plan::Layout;
use offsim_domain::section::{Section, Shape};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::CoiError;
use parking_lot::Mutex;
use rustix::mm::{Advice, MapFlags, MremapFlags, ProtFlags, madvise, mmap_anonymous, mremap_fixed};

use super::heap::Heap;
use crate::shared::ARENA_OFFSET;
use crate::shared::addresses::{DEVICE_ARENAS, HOST_VIEWS, first_free};
use crate::system::{Mapping, PAGE};

/// Memory on a simulated device.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub(super) span: Span<DeviceAddr>,
    pub(super) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Wrapped,
    Allocated,
    /// Whole pages that the host has at the device's address too.
    Shared,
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
    /// Keeps host data out of that range, so that a device address always faults on the host. A
    /// device in the host's process uses the view, and has none.
    reservation: Option<Mapping>,
    heap: Mutex<Heap>,
}

impl Arena {
    pub(super) fn map(file: BorrowedFd, capacity: ByteLen, is_resident: bool) -> io::Result<Self> {
        let len = Heap::arena_len(capacity);
        let map = |range| first_free(range, |at| Mapping::shared(file, ARENA_OFFSET, len, at));
        let (reservation, view) = if is_resident {
            (None, map(DEVICE_ARENAS)?)
        } else {
            (Some(first_free(DEVICE_ARENAS, |at| Mapping::reserved(at, len))?), map(HOST_VIEWS)?)
        };
        let start = reservation.as_ref().unwrap_or(&view).start();
        let start = DeviceAddr::new(start.addr().get() as u64);
        Ok(Self {
            view,
            span: Span::new(start, ByteLen::new(len)).map_err(io::Error::other)?,
            reservation,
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
        Ok(Buffer { span, kind: Kind::Allocated })
    }

    /// Allocates memory that has one address on both sides.
    pub(super) fn allocate_shared(&self, len: ByteLen) -> Result<Buffer, CoiError> {
        if self.reservation.is_none() {
            return self.allocate(Layout::new(len));
        }
        let len = len.get().checked_next_multiple_of(PAGE).map_or(len, ByteLen::new);
        let buffer = self.allocate(Layout::aligned(len, PAGE))?;
        let (pages, place) = (self.host_view(buffer.span.start()), buffer.span.start().get());
        // SAFETY: with an old size of 0, this maps the pages a second time. They replace a part of
        // our reservation that only this buffer has.
        let mirrored = unsafe {
            mremap_fixed(pages.cast(), 0, len.as_usize(), MremapFlags::MAYMOVE, place as _)
        };
        mirrored.map(|_| Buffer { kind: Kind::Shared, ..buffer }).map_err(|cause| {
            self.release(buffer);
            CoiError::system("share device memory with the host", cause)
        })
    }

    /// Puts the reservation back in the place of a shared buffer, and says whether it could.
    #[cold]
    fn withdraw(span: Span<DeviceAddr>) -> bool {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
        let (place, len) = (span.start().get(), span.len().as_usize());
        // SAFETY: the range is the buffer's, which is not used any more.
        unsafe { mmap_anonymous(place as _, len, ProtFlags::empty(), flags) }.is_ok()
    }

    #[inline]
    pub(super) fn release(&self, buffer: Buffer) {
        let is_ours = buffer.kind != Kind::Wrapped && self.span.contains(buffer.span);
        if !is_ours || (buffer.kind == Kind::Shared && !Self::withdraw(buffer.span)) {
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
