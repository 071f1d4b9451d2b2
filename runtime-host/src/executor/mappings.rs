//! The association table, joined to a backend's buffers.

use offsim_domain::plan::{Plan, SlotBuffer};
use offsim_domain::table::{AssociationId, Table};
use offsim_ports::CoiPort;

/// The association table, and the buffer of each association.
pub(crate) struct Mappings<P: CoiPort> {
    pub(crate) table: Table,
    /// The buffers, each at the [index](AssociationId::index) of its association.
    buffers: Vec<Option<P::Buffer>>,
}

impl<P: CoiPort> Mappings<P> {
    /// For each of the plan's slots, its buffer if an earlier plan has made that.
    #[inline]
    pub(crate) fn kept(&self, plan: &Plan) -> impl Iterator<Item = Option<P::Buffer>> {
        plan.slots().iter().map(|slot| match slot.buffer {
            SlotBuffer::Kept(id) => self.buffers[id.index()].clone(),
            SlotBuffer::Keep(..) | SlotBuffer::Temporary(_) => None,
        })
    }

    /// The buffer of an association, unless a plan is still making it.
    pub(crate) fn buffer(&self, id: AssociationId) -> Option<&P::Buffer> {
        self.buffers.get(id.index())?.as_ref()
    }

    /// Ends `plan`, keeping its changes or undoing them, and adds the buffers that the table gives
    /// up to `released`.
    #[inline]
    pub(crate) fn end(
        &mut self,
        plan: &mut Plan,
        keeps_changes: bool,
        released: &mut Vec<P::Buffer>,
    ) {
        let release = |id: AssociationId| released.extend(self.buffers[id.index()].take());
        if keeps_changes {
            self.table.finish(plan, release);
        } else {
            self.table.abandon(plan, release);
        }
    }

    /// Records the buffers that `plan` has made for new associations.
    #[inline]
    pub(crate) fn keep(&mut self, port: &P, plan: &Plan, buffers: &[Option<P::Buffer>]) {
        for (slot, buffer) in plan.slots().iter().zip(buffers) {
            if let SlotBuffer::Keep(id, _) = slot.buffer {
                if self.buffers.len() <= id.index() {
                    self.buffers.resize(id.index() + 1, None);
                }
                self.buffers[id.index()].clone_from(buffer);
                if let Some(buffer) = buffer {
                    self.table.note_address(id, port.buffer_address(buffer));
                }
            }
        }
    }
}

impl<P: CoiPort> Default for Mappings<P> {
    fn default() -> Self {
        Self { table: Table::default(), buffers: Vec::new() }
    }
}
