//! One use of some bytes, and the finding that two of them make.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use offsim_domain::check::shadow::Mode;
use offsim_domain::check::{Act, Cause, Conflict, Frame, Kind, Remedy, Touch};
use offsim_domain::operation::Operation;
use offsim_domain::order::Ranges;
use offsim_domain::source::{Directive, Model, Verb};
use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_linux::stack::Stack;

use crate::draft::Draft;
use crate::memory::addresses;
use crate::model::Buffer;
use crate::order::strands::{Asynchrony, Issue};

/// An operation, or one access by the host.
#[derive(Debug)]
pub(crate) struct Author {
    pub(super) issue: Issue,
    /// The host's own access has none.
    pub(super) directive: Option<Directive>,
    /// The stack of a routine's call, or of the host's access.
    stack: Option<Box<Stack>>,
    /// Whether a finding has named it. One missing wait leaves many pairs unordered, and is one finding.
    is_reported: AtomicBool,
}

/// Where some bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Space {
    Host,
    /// On a device. OpenMP's mappings go by the host's addresses, because two regions may or may not
    /// share one buffer, depending on their timing. All other bytes go by the device's.
    Device(u32),
}

/// Why a use is made, where that limits what it can conflict with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    /// The program has asked for just this.
    Asked,
    /// It is the host's side of a copy that a change of a reference count has caused. The table of
    /// mappings orders such copies, and a target region makes them only if no other has its data.
    Counted { device: u32, is_for_region: bool },
    /// It is the first copy into a new mapping, which any directive that maps the data would make.
    Fill,
}

#[derive(Debug)]
pub(crate) struct Use {
    pub(super) author: Arc<Author>,
    pub(super) act: Act,
    pub(super) mode: Mode,
    pub(super) reason: Reason,
    pub(super) space: Space,
    pub(super) bytes: Ranges,
    /// A kernel's instruction.
    pub(super) frame: Option<Frame>,
    pub(super) buffer: Option<Arc<Buffer>>,
    /// How many more of the host's ordered accesses the bytes stay poisoned for.
    pub(super) patience: u32,
}

impl Author {
    pub(crate) fn new(
        issue: Issue,
        directive: Option<Directive>,
        stack: Option<Stack>,
    ) -> Arc<Self> {
        Arc::new(Self { issue, directive, stack: stack.map(Box::new), is_reported: false.into() })
    }

    pub(super) fn is_reported(&self) -> bool {
        self.is_reported.load(Relaxed)
    }

    /// Whether this is one access by the host's own code.
    pub(super) fn is_access(&self) -> bool {
        self.directive.is_none() && !self.is_asynchronous()
    }

    pub(super) fn is_asynchronous(&self) -> bool {
        self.issue.asynchrony.is_some()
    }

    /// What would make `later` wait for this.
    fn remedy(&self, later: &Self) -> Remedy {
        match self.issue.asynchrony {
            Some(Asynchrony::Queue(number)) => Remedy::Queue(number),
            Some(Asynchrony::Stream) => Remedy::Signal,
            Some(Asynchrony::Request) => Remedy::Request,
            Some(Asynchrony::Nowait) if self.issue.issuer == later.issue.issuer => Remedy::Taskwait,
            _ => Remedy::OtherTask,
        }
    }
}

impl Use {
    /// The host's accesses that an operation's bytes stay poisoned for once they are found ordered.
    /// Each of them costs a call, and only another thread could still make a finding.
    const PATIENCE: u32 = 4096;

    pub(super) fn new(
        author: &Arc<Author>,
        act: Act,
        mode: Mode,
        space: Space,
        bytes: Ranges,
    ) -> Self {
        let (author, reason, patience) = (Arc::clone(author), Reason::Asked, Self::PATIENCE);
        Self { author, act, mode, reason, space, bytes, frame: None, buffer: None, patience }
    }

    /// The host's own use of `bytes`.
    pub(crate) fn by_host(author: &Arc<Author>, act: Act, bytes: Ranges) -> Self {
        let mode =
            if matches!(act, Act::HostRead | Act::MpiRead) { Mode::Read } else { Mode::Write };
        Self { patience: 0, ..Self::new(author, act, mode, Space::Host, bytes) }
    }

    /// MPI's use of `bytes`, which are the device's if they are in a `buffer`.
    pub(crate) fn by_mpi(
        author: &Arc<Author>,
        mode: Mode,
        bytes: Ranges,
        buffer: Option<&Arc<Buffer>>,
    ) -> Self {
        let act = if mode.is_write() { Act::MpiWrite } else { Act::MpiRead };
        let Some(buffer) = buffer else { return Self::by_host(author, act, bytes) };
        let bytes = bytes.runs().iter().map(|run| keys(buffer, run.clone())).collect();
        let space = Space::Device(buffer.device);
        Self { buffer: Some(Arc::clone(buffer)), ..Self::new(author, act, mode, space, bytes) }
    }

    pub(super) fn stamp(&self) -> u64 {
        self.author.issue.stamp
    }

    /// Whether the host's accesses to the bytes must come to the checker.
    pub(super) fn is_guarded(&self) -> bool {
        self.space == Space::Host && self.patience > 0 && !self.author.is_reported()
    }

    /// A byte at which the two uses conflict, unless they are ordered.
    pub(super) fn clash_with(&self, other: &Self) -> Option<u64> {
        let id_of = |it: &Self| it.buffer.as_ref().map(|buffer| buffer.id);
        let is_harmless = match (self.reason, other.reason) {
            (
                Reason::Counted { device, is_for_region },
                Reason::Counted { device: others, is_for_region: is_others_for_region },
            ) => {
                let is_awaited = !self.author.is_asynchronous() && !other.author.is_asynchronous();
                device == others && (is_for_region || is_others_for_region || is_awaited)
            }
            // The table has let go of a buffer before it is released, so its data may have a new one.
            _ if self.act == Act::Unmap => id_of(other) > id_of(self),
            // Two of the host's own accesses are no matter of offloading.
            _ => self.author.directive.is_none() && other.author.directive.is_none(),
        };
        let may_clash = self.space == other.space && self.mode.conflicts_with(other.mode);
        (may_clash && !is_harmless).then(|| self.bytes.first_common(&other.bytes))?
    }

    /// The finding of two uses that clash at `address`.
    pub(super) fn finding_with(&self, other: &Self, address: u64) -> Draft {
        let (earlier, later) =
            if other.stamp() < self.stamp() { (other, self) } else { (self, other) };
        for it in [earlier, later] {
            it.author.is_reported.store(true, Relaxed);
        }
        let buffer = later.buffer.as_ref().or(earlier.buffer.as_ref());
        let mut draft = buffer.map_or_else(
            || Draft::new(Kind::MissingWait, 0),
            |buffer| buffer.draft(Kind::MissingWait, locate(buffer, address)),
        );
        draft.frames = later.author.stack.as_deref().copied();
        draft.earlier_frames = earlier.author.stack.as_deref().copied();
        let finding = &mut draft.finding;
        finding.frames.extend(later.frame.clone());
        (finding.during, finding.released) = (later.author.directive.clone(), None);
        let is_on_host = matches!(later.act, Act::HostRead | Act::HostWrite);
        finding.touch = (is_on_host || later.frame.is_some())
            .then_some(Touch { is_write: later.mode.is_write(), is_on_host });
        finding.conflict = Some(Box::new(Conflict {
            later: later.act,
            earlier: earlier.act,
            earlier_directive: earlier.author.directive.clone(),
            earlier_frames: Vec::from_iter(earlier.frame.clone()),
            cause: Cause::Wait(earlier.author.remedy(&later.author)),
        }));
        draft
    }
}

/// The byte of `buffer` that `address` stands for, whichever side's it is.
fn locate(buffer: &Buffer, address: u64) -> DeviceAddr {
    if addresses(buffer.span).contains(&address) {
        return DeviceAddr::new(address);
    }
    let copy = buffer.on_device(HostAddr::new(address));
    copy.filter(|_| buffer.host_bytes().contains(&address)).unwrap_or(buffer.span.start())
}

pub(super) fn is_openmp(operation: &Operation) -> bool {
    operation.directive.model == Model::OpenMp && operation.directive.verb != Verb::Offload
}

pub(super) fn goes_by_host(buffer: &Buffer) -> bool {
    buffer.host.is_some() && is_openmp(&buffer.creation.operation)
}

/// The numbers by which the history knows the device's `bytes` of `buffer`.
pub(super) fn keys(buffer: &Buffer, bytes: Range<u64>) -> Range<u64> {
    let start = buffer.on_host(DeviceAddr::new(bytes.start)).filter(|_| goes_by_host(buffer));
    start.map_or(bytes.clone(), |start| start.get()..start.get() + (bytes.end - bytes.start))
}
