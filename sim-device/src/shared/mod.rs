//! The memory that the host and the device share.
//!
//! The file starts with a [`Board`], and the device's memory (the *arena*) follows. Every field
//! is an atomic or an `UnsafeCell`, and is valid with any bits, so neither side's writes can make
//! the other's references unsound. A fresh file, all zeros, is the initial state.

pub(crate) mod addresses;
mod bell;
mod channel;
mod control;
mod patience;
mod sync;
mod trap;

use std::io;
use std::ops::{Deref, Range};
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

pub(crate) use self::channel::{Channel, DEPTH, Dependency, Garbled, MAX_DEPENDENCIES, Ticket};
pub(crate) use self::control::{Answer, Operation};
pub(crate) use self::patience::Patience;
pub(crate) use self::trap::TrapSlot;
use crate::system::{Mapping, PAGE};

/// The environment variable that makes a process a device. Its value names the sink.
pub(crate) const SINK_VARIABLE: &str = "OFFSIM_SINK";
/// The descriptor by which a device gets the shared file.
pub(crate) const SHARED_FILE: RawFd = 3;

/// The most pipelines that a process may have at once, as in COI.
pub(crate) const MAX_PIPELINES: usize = 512;
/// The channel of the device's main thread, which serves [`Operation`]s.
pub(crate) const CONTROL_CHANNEL: u16 = 0;
/// Where the arena starts in the file.
pub(crate) const ARENA_OFFSET: u64 = (size_of::<Board>() as u64).next_multiple_of(PAGE);

#[repr(C)]
pub(crate) struct Board {
    pub(crate) greeting: Greeting,
    pub(crate) last_words: LastWords,
    pub(crate) trap: TrapSlot,
    pub(crate) channels: [Channel; MAX_PIPELINES + 1],
}

/// What the host writes before the device starts.
#[repr(C)]
pub(crate) struct Greeting {
    /// The process that must be the device's parent.
    pub(crate) monitor: AtomicI32,
    pub(crate) engine_index: AtomicU32,
    pub(crate) engine_count: AtomicU32,
    /// Not 0 if the host listens at the [`TrapSlot`].
    pub(crate) is_inspected: AtomicU32,
    /// Where the device maps the arena. The host keeps that range reserved.
    pub(crate) arena_address: AtomicU64,
    pub(crate) arena_len: AtomicU64,
    /// The stack of each pipeline, or 0 for the default.
    pub(crate) stack_size: AtomicU64,
    /// Addresses of the host's stack, heap and libraries, which the device should not have.
    pub(crate) landmarks: [AtomicU64; 3],
}

/// What a dying device says of its end. The host reads it once the device is gone.
#[repr(C)]
pub(crate) struct LastWords {
    /// The first thread to set this may write the rest.
    pub(crate) taken: AtomicU32,
    /// The fatal signal, or 0.
    pub(crate) signal: AtomicI32,
    /// The channel on whose thread it happened, plus one, or 0 if that is not known.
    pub(crate) channel: AtomicU32,
    /// [`Self::READ`], [`Self::WRITE`], or 0 if it was no page fault.
    pub(crate) access: AtomicU32,
    pub(crate) address: AtomicU64,
}

impl LastWords {
    pub(crate) const READ: u32 = 1;
    pub(crate) const WRITE: u32 = 2;
}

/// One side's view of the [`Board`].
#[derive(Debug)]
pub(crate) struct BoardView(Mapping);

impl BoardView {
    pub(crate) fn map(file: BorrowedFd, somewhere_in: Range<u64>) -> io::Result<Self> {
        addresses::first_free(somewhere_in, |at| Mapping::shared(file, 0, ARENA_OFFSET, at))
            .map(Self)
    }
}

impl Deref for BoardView {
    type Target = Board;

    #[inline]
    fn deref(&self) -> &Board {
        // SAFETY: `map` made a page-aligned mapping of this size, which `self` keeps alive, and
        // any bits are a valid `Board`.
        unsafe { self.0.start().cast().as_ref() }
    }
}
