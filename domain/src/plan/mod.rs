//! A plan: what one offload does to a device, as data.
//!
//! The executor carries out a plan's steps in this order:
//!
//! 1. bind a buffer to each of the [`slots`](Plan::slots), and make the
//!    [`host_stores`](Plan::host_stores);
//! 2. make the [`copies_in`](Plan::copies_in);
//! 3. store the [`pointers`](Plan::pointers);
//! 4. make the [`call`](Plan::call);
//! 5. make the [`copies_out`](Plan::copies_out);
//! 6. release the buffers that the plan owns, and those that the table gives up.

mod association;
mod call;
mod journal;
mod kind;
mod layout;
mod slot;
mod transfer;

use std::sync::Arc;

pub use self::association::AssociationId;
pub(crate) use self::association::Counts;
pub(crate) use self::call::Var;
pub use self::call::{Call, Cell, Passing};
pub(crate) use self::journal::{Attachment, Claim, Journal};
pub use self::kind::{Kind, Kinds};
pub use self::layout::Layout;
pub use self::slot::{Backing, Slot, SlotBuffer, SlotUse, Word};
pub use self::transfer::{Direction, HostStore, PointerStore, Transfer, Way};
use crate::names::Names;
use crate::section::{Section, Shape};
use crate::{ByteLen, HostAddr};

/// The steps of one offload. A plan is reused, and keeps its storage, so planning does not
/// allocate.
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
    /// Whether the call runs no kernel, and only lets the sink update its variables in a transfer.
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

    /// The device addresses that the caller asked for, as with `use_device_ptr`. Each comes with
    /// the position of the item that asked.
    #[inline]
    pub fn answers(&self) -> &[(usize, Word)] {
        &self.answers
    }

    /// Asks the sink to time the phases of the call, if it is a call in Intel's dialect.
    #[inline]
    pub fn ask_for_times(&mut self) {
        self.is_timed = matches!(self.call, Some(Call::Vars { .. } | Call::Entry));
    }

    /// Whether other plans may be waiting for this one to [settle](crate::table::Table::settle).
    #[inline]
    pub fn has_mappings_in_flight(&self) -> bool {
        self.journal.has_exclusive_claim()
    }

    /// Whether the plan runs one of the user's kernels.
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
