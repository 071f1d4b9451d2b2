//! A plan: what one offload does to a device, as data.
//!
//! An executor takes its steps in this order:
//!
//! 1. bind a buffer to each of the [`slots`](Plan::slots), and make the
//!    [`host_stores`](Plan::host_stores);
//! 2. make the [`copies_in`](Plan::copies_in);
//! 3. store the [`pointers`](Plan::pointers);
//! 4. make the [`call`](Plan::call);
//! 5. make the [`copies_out`](Plan::copies_out);
//! 6. release the buffers that the plan owns, and those that the table gives up.

mod call;
mod layout;

use std::sync::Arc;

pub(crate) use self::call::Var;
pub use self::call::{Call, Cell};
pub use self::layout::Layout;
use crate::intel::Names;
use crate::section::{Section, Shape};
use crate::table::{AssociationId, Journal};
use crate::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};

/// The steps of one offload. It keeps its storage from one use to the next.
#[derive(Debug, Default)]
pub struct Plan {
    pub(crate) slots: Vec<SlotUse>,
    pub(crate) copies_in: Vec<Transfer>,
    pub(crate) pointers: Vec<PointerStore>,
    pub(crate) call: Option<Call>,
    pub(crate) words: Vec<Word>,
    pub(crate) vars: Vec<Var>,
    /// The name of a [`Call::Entry`], and the cell of each of its variables.
    pub(crate) entry: Vec<u8>,
    pub(crate) cells: Vec<Cell>,
    /// The host's bytes and the sink's shape of each [`Var::Strided`] and [`Var::Staged`].
    pub(crate) strided: Vec<(Section<HostAddr>, Shape)>,
    /// The host's functions, if there is a [`Var::Function`].
    pub(crate) functions: Option<Arc<Names>>,
    pub(crate) host_stores: Vec<HostStore>,
    pub(crate) copies_out: Vec<Transfer>,
    pub(crate) answers: Vec<(usize, Word)>,
    pub(crate) journal: Journal,
    pub(crate) is_timed: bool,
    /// Whether its call only lets the sink take part in a transfer.
    pub(crate) is_transfer: bool,
}

impl Plan {
    /// The buffers that the plan uses. A [`Slot`] is a position in this list.
    #[inline]
    pub fn slots(&self) -> &[SlotUse] {
        &self.slots
    }

    /// The copies to the device. They may be made in any order.
    #[inline]
    pub fn copies_in(&self) -> &[Transfer] {
        &self.copies_in
    }

    /// The pointers to store on the device, over what was copied there.
    #[inline]
    pub fn pointers(&self) -> &[PointerStore] {
        &self.pointers
    }

    /// The kernel to run.
    #[inline]
    pub fn call(&self) -> Option<Call> {
        self.call
    }

    /// The arguments of a [`Call::Words`].
    #[inline]
    pub fn words(&self) -> &[Word] {
        &self.words
    }

    /// The copies to the host. They may be made in any order.
    #[inline]
    pub fn copies_out(&self) -> &[Transfer] {
        &self.copies_out
    }

    /// The host's pointers to overwrite. They get their values back if the plan is undone.
    #[inline]
    pub fn host_stores(&self) -> &[HostStore] {
        &self.host_stores
    }

    /// The values that the caller asked for, each with the position of the item that asked.
    #[inline]
    pub fn answers(&self) -> &[(usize, Word)] {
        &self.answers
    }

    /// Asks the sink to time the phases of the call, if that is one of Intel's dialect.
    #[inline]
    pub fn ask_for_times(&mut self) {
        self.is_timed = matches!(self.call, Some(Call::Vars { .. } | Call::Entry));
    }

    /// Whether other plans may be waiting for this one to [settle](crate::table::Table::settle).
    #[inline]
    pub fn has_mappings_in_flight(&self) -> bool {
        self.journal.has_exclusive_claim()
    }

    /// Whether it has a call, and that runs a kernel of the user's.
    pub fn runs_kernel(&self) -> bool {
        self.call.is_some() && !self.is_transfer
    }

    /// The number of the user's bytes that go to the device, and that come back.
    pub fn traffic(&self) -> (ByteLen, ByteLen) {
        let total = |copies: &[Transfer], travels: fn(Direction) -> bool| {
            let copied = copies.iter().map(|copy| copy.host.shape().bytes());
            let marshalled = self.vars.iter().filter_map(|var| match var {
                Var::Value { span, direction } if travels(*direction) => Some(span.len()),
                Var::Strided { sections, direction } if travels(*direction) => {
                    Some(self.strided[*sections].1.bytes())
                }
                Var::Function { direction, .. } if travels(*direction) => Some(ByteLen::POINTER),
                _ => None,
            });
            ByteLen::new(copied.chain(marshalled).map(ByteLen::get).sum())
        };
        (total(&self.copies_in, Direction::is_in), total(&self.copies_out, Direction::is_out))
    }

    #[inline]
    pub(crate) fn copies(&mut self, way: Way) -> &mut Vec<Transfer> {
        match way {
            Way::ToDevice => &mut self.copies_in,
            Way::ToHost => &mut self.copies_out,
        }
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        let Self {
            slots,
            copies_in,
            pointers,
            call,
            words,
            vars,
            entry,
            cells,
            strided,
            functions,
            host_stores,
            copies_out,
            answers,
            journal,
            is_timed,
            is_transfer,
        } = self;
        slots.clear();
        copies_in.clear();
        pointers.clear();
        *call = None;
        words.clear();
        vars.clear();
        entry.clear();
        cells.clear();
        strided.clear();
        *functions = None;
        host_stores.clear();
        copies_out.clear();
        answers.clear();
        journal.clear();
        (*is_timed, *is_transfer) = (false, false);
    }
}

/// A plan's name for a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub(crate) u32);

impl Slot {
    /// The position in [`Plan::slots`].
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The buffer behind a [`Slot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotUse {
    /// Where the buffer comes from, and how long it lives.
    pub buffer: SlotBuffer,
    /// The position of the first item that needs it.
    pub item: usize,
}

/// Where a slot's buffer comes from, and how long it lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotBuffer {
    /// An earlier plan made it for this association.
    Kept(AssociationId),
    /// Make it, and keep it until the table gives up this association.
    Keep(AssociationId, Backing),
    /// Make it, and release it when the plan ends.
    Temporary(Backing),
}

/// The memory of a new buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// Newly allocated memory.
    Fresh(Layout),
    /// Memory that someone else owns: an image's global, say.
    Foreign(Span<DeviceAddr>),
    /// None. The slot has no buffer, and no step names it.
    Nothing,
}

/// A copy between the host and a buffer. Both sections have the same number of bytes, above zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// The bytes on the host.
    pub host: Section<HostAddr>,
    /// The buffer.
    pub slot: Slot,
    /// The bytes in the buffer.
    pub device: Section<Offset>,
}

/// Which way a [`Transfer`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// From the host to the device.
    ToDevice,
    /// From the device to the host.
    ToHost,
}

/// A machine word whose value may depend on where a buffer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// These bits.
    Literal(u64),
    /// The device address of a buffer, plus a distance that may lead outside it.
    Address(Slot, i64),
}

impl Word {
    /// The value, given the address of each slot's buffer.
    #[inline]
    pub fn resolve(self, addresses: &[DeviceAddr]) -> u64 {
        match self {
            Self::Literal(bits) => bits,
            Self::Address(slot, offset) => addresses[slot.index()].wrapping_offset(offset).get(),
        }
    }
}

/// A pointer to store in a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PointerStore {
    /// The buffer.
    pub slot: Slot,
    /// The bytes of the pointer.
    pub at: Span<Offset>,
    /// Its value.
    pub value: Word,
}

/// A value for one of the host's pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostStore {
    /// The pointer's address.
    pub at: HostAddr,
    /// Its value.
    pub value: Word,
}

/// Which way a variable's bytes move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Neither way.
    NoCopy,
    /// To the device, before the kernel.
    In,
    /// To the host, after the kernel.
    Out,
    /// Both ways.
    InOut,
}

impl Direction {
    /// Whether the bytes go to the device.
    #[inline]
    pub fn is_in(self) -> bool {
        matches!(self, Self::In | Self::InOut)
    }

    /// Whether the bytes come back.
    #[inline]
    pub fn is_out(self) -> bool {
        matches!(self, Self::Out | Self::InOut)
    }

    #[inline]
    pub(crate) fn ways(self) -> impl Iterator<Item = Way> {
        self.is_in()
            .then_some(Way::ToDevice)
            .into_iter()
            .chain(self.is_out().then_some(Way::ToHost))
    }
}
