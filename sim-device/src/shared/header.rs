//! The start of the shared file: the device's settings, its crash record, and all of its channels.

use std::io;
use std::ops::{Deref, Range};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU32, AtomicU64};

use offsim_linux::mapping::{Mapping, PAGE};

use super::addresses::first_free;
use super::channel::Channel;
use super::report::{IncidentCell, ReportSlot};

/// The environment variable that makes a process a device. Its value names the sink, which is the
/// program that the device is to run.
pub(crate) const SINK_VARIABLE: &str = "OFFSIM_SINK";

/// The channel of the device's main thread, which loads libraries and starts pipelines.
pub(crate) const CONTROL_CHANNEL: u16 = 0;
/// The channel on which a checked device serves requests about its memory. It has a thread of its
/// own, because the checker may need an answer while the main thread runs a library's constructor.
pub(crate) const INSPECTION_CHANNEL: u16 = 1;
/// This channel and all later ones are for pipelines, which run kernels.
pub(crate) const FIRST_PIPELINE: u16 = 2;
/// The most pipelines that a process may have at once, as in COI.
pub(crate) const MAX_PIPELINES: usize = 512;
pub(crate) const CHANNELS: usize = FIRST_PIPELINE as usize + MAX_PIPELINES;

/// Where the arena starts in the file.
pub(crate) const ARENA_OFFSET: u64 = (size_of::<Header>() as u64).next_multiple_of(PAGE);

#[repr(C)]
pub(crate) struct Header {
    pub(crate) settings: Settings,
    pub(crate) crash: CrashRecord,
    pub(crate) report: ReportSlot,
    pub(crate) channels: [Channel; CHANNELS],
}

/// What the host writes before the device starts.
#[repr(C)]
pub(crate) struct Settings {
    /// The id of the process that must be the device's parent.
    pub(crate) monitor: AtomicU32,
    pub(crate) device_index: AtomicU32,
    pub(crate) device_count: AtomicU32,
    /// Not 0 if the device is checked, and so the host answers at the [`ReportSlot`].
    pub(crate) is_inspected: AtomicU32,
    /// Where the device maps the arena. The host keeps that range reserved.
    pub(crate) arena_address: AtomicU64,
    pub(crate) arena_len: AtomicU64,
    /// The stack size of each pipeline, or 0 for the default.
    pub(crate) stack_size: AtomicU64,
    /// One address each in the host's stack, heap and libraries. The device should lack them all.
    pub(crate) host_addresses: [AtomicU64; 3],
}

/// What an ending device says about its end. The host reads it once the device is gone.
#[repr(C)]
pub(crate) struct CrashRecord {
    /// The first thread to set this may write the rest.
    pub(crate) taken: AtomicU32,
    /// The channel whose call that thread was running, plus one, or 0 if it is not known.
    pub(crate) channel: AtomicU32,
    /// The crash. It stays empty if the device calls `exit`.
    pub(crate) incident: IncidentCell,
}

/// One side's mapping of the [`Header`].
#[derive(Debug)]
pub(crate) struct HeaderView(Mapping);

impl HeaderView {
    pub(crate) fn map(file: BorrowedFd, somewhere_in: Range<u64>) -> io::Result<Self> {
        first_free(somewhere_in, |at| Mapping::shared(file, 0, ARENA_OFFSET, at)).map(Self)
    }
}

impl Deref for HeaderView {
    type Target = Header;

    #[inline]
    fn deref(&self) -> &Header {
        // SAFETY: `map` made a page-aligned mapping of at least this size, which `self` keeps
        // alive. Any bits are a valid `Header`, and all of it may change behind a reference.
        unsafe { self.0.start().cast().as_ref() }
    }
}
