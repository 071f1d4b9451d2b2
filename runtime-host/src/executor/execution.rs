//! A plan, and the storage that carrying it out needs.

use offsim_domain::Address;
use offsim_domain::DeviceAddr;
use offsim_domain::plan::{HostStore, Plan, Word};
use offsim_ports::CoiPort;
use offsim_ports::observer::Step;

use super::call::Messages;
use super::copies::Bindings;
use super::timers::Timers;

/// A plan and its storage. It is reused for the next plan, so a warm offload allocates nothing.
pub(crate) struct Execution<P: CoiPort> {
    pub(crate) plan: Plan,
    pub(crate) messages: Messages,
    pub(super) bindings: Bindings<P>,
    /// The values of the pointers that the plan attaches. They are copied to the device from here.
    pub(super) pointer_values: Vec<u64>,
    /// The values that the plan has overwritten in the host's own pointers.
    overwritten: Vec<u64>,
    pub(super) pending_copies: Vec<P::Event>,
    pub(super) to_release: Vec<P::Buffer>,
    pub(super) timers: Timers,
    /// The number by which observers know the pipeline of the plan's call.
    pub(super) pipeline: u64,
    /// Whether the association table has been given the plan's new buffers.
    pub(super) is_published: bool,
    /// Whether the new buffers were filled as they were made, so that those copies are done.
    pub(super) are_new_buffers_filled: bool,
}

impl<P: CoiPort> Execution<P> {
    /// The device addresses that the plan's items have asked for, each with the item's position.
    pub(crate) fn answers(&self) -> impl Iterator<Item = (usize, DeviceAddr)> {
        let resolve = |word: Word| DeviceAddr::new(word.resolve(&self.bindings.addresses));
        self.plan.answers().iter().map(move |&(item, word)| (item, resolve(word)))
    }

    pub(super) fn call_step(&self) -> Step<'_> {
        Step::Call {
            plan: &self.plan,
            addresses: &self.bindings.addresses,
            pipeline: self.pipeline,
        }
    }

    /// Stores device addresses in the host's pointers, as Intel's `targetptr` asks.
    ///
    /// # Safety
    /// The pointers that the plan changes on the host are readable and writable.
    #[inline]
    pub(super) unsafe fn store_host_pointers(&mut self) {
        self.overwritten.clear();
        for HostStore { at, value } in self.plan.host_stores() {
            let (pointer, value) = (at.as_ptr::<u64>(), value.resolve(&self.bindings.addresses));
            // SAFETY: this is one of the plan's host pointers, and no alignment is assumed.
            unsafe {
                self.overwritten.push(pointer.read_unaligned());
                pointer.write_unaligned(value);
            }
        }
    }

    /// Undoes [`Self::store_host_pointers`].
    ///
    /// # Safety
    /// The pointers that the plan changes on the host are still writable.
    pub(super) unsafe fn restore_host_pointers(&self) {
        for (store, &earlier) in self.plan.host_stores().iter().zip(&self.overwritten).rev() {
            // SAFETY: this is one of the plan's host pointers, and no alignment is assumed.
            unsafe { store.at.as_ptr::<u64>().write_unaligned(earlier) };
        }
    }
}

impl<P: CoiPort> Default for Execution<P> {
    fn default() -> Self {
        Self {
            plan: Plan::default(),
            messages: Messages::default(),
            bindings: Bindings { buffers: Vec::new(), addresses: Vec::new() },
            pointer_values: Vec::new(),
            overwritten: Vec::new(),
            pending_copies: Vec::new(),
            to_release: Vec::new(),
            timers: Timers::default(),
            pipeline: 0,
            is_published: false,
            are_new_buffers_filled: false,
        }
    }
}
