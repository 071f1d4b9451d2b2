//! Finding or making the device's copy of a function's locals.
//!
//! The program does not tell the runtime when a function returns. But stacks grow down, so a frame
//! is stale if it lies below the current one on the same stack, or if it is another function's
//! frame at the same position.

use super::frames::Frames;
use super::{Caller, Place, Planning, Space};
use crate::plan::{AssociationId, Backing, Layout};
use crate::{HostAddr, PlanError, Span};

impl Planning<'_> {
    /// The copy of the caller's `locals`, which is made on the first entry. Stale frames are
    /// released.
    pub(crate) fn enter_frame(
        &mut self,
        caller: Caller,
        locals: Span<HostAddr>,
    ) -> Result<Place, PlanError> {
        let super::Table { associations, frames: Frames(frames), .. } = &mut *self.table;
        let is_this_call = |&(earlier, id): &(Caller, AssociationId)| {
            (earlier.position, earlier.routine) == (caller.position, caller.routine)
                && associations.is_live(id)
                && associations[id].host == locals
        };
        if caller.may_be_shared
            && let Some(&(_, id)) =
                frames.values().find(|frame| frame.0.stack != caller.stack && is_this_call(frame))
        {
            return self.claim(id);
        }

        let on_stack =
            |top| (caller.stack, HostAddr::default(), 0)..=(caller.stack, top, usize::MAX);
        let all = on_stack(HostAddr::at(u64::MAX));
        let highest = frames.range(all.clone()).rfind(|(_, frame)| associations.is_live(frame.1));
        let is_inherited = highest.is_some_and(|(_, frame)| frame.0.thread != caller.thread);
        let reach = if is_inherited { all } else { on_stack(caller.position) };
        frames
            .extract_if(reach.clone(), |_, &mut (_, id)| !associations.is_live(id))
            .for_each(drop);
        let is_reused =
            |frame: &(Caller, _)| frame.0.thread == caller.thread && is_this_call(frame);
        let below: smallvec::SmallVec<[_; 4]> =
            frames.range(reach).map(|(_, frame)| (frame.1, is_reused(frame))).collect();

        let mut reused = None;
        for (id, is_reused) in below {
            let place = self.claim(id)?;
            if is_reused {
                reused = Some(place);
            } else {
                self.release_all_at_end(place);
            }
        }
        Ok(reused.unwrap_or_else(|| self.push_frame(caller, locals)))
    }

    fn push_frame(&mut self, caller: Caller, locals: Span<HostAddr>) -> Place {
        let layout = Layout::mirroring_members(locals, locals.start()).with_zeroed(true);
        let place = self.create_in(Space::Frame, locals, locals.start(), Backing::Fresh(layout));
        self.retain(place);
        let id = self.claim_of(place).id;
        self.table.frames.0.insert((caller.stack, caller.position, id.index()), (caller, id));
        place
    }
}
