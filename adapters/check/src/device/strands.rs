//! A kernel's tasks and their loops, and the clock of the one that is running.

use std::ops::Range;

use offsim_domain::order::{Clock, Task};
use offsim_domain::race::Moment;
use offsim_ports::hooks::Mark;

use super::places::{Level, Place, Places};
use super::turns::Seat;

/// A task that has begun and has not ended.
#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub(super) struct Strand {
    pub(super) task: Task,
    /// The position of the strand that has made it.
    pub(super) parent: Option<usize>,
    pub(super) seat: Seat,
    /// The identity of the team or the league that it is a member of, if those run side by side.
    pub(super) group: Option<usize>,
    /// The number of the team that it runs in.
    pub(super) team: u32,
    pub(super) place: Place,
    /// The loops that it is in, the innermost last.
    loops: Vec<Loop>,
    /// Its frames lie here. Its iterations have them one after another, as they would each have their own.
    pub(super) stack: Range<u64>,
    /// The lowest address in its stack that a child may have used, or the stack's end.
    pub(super) lowest_shared: u64,
    /// The library's memory for its private variables.
    pub(super) data: Range<u64>,
    /// What its descendants have done, if it has not waited for them all. They may be using its frames.
    pub(super) unawaited: Option<Clock>,
    pub(super) is_undeferred: bool,
    /// Whether it has asked for its number, or is the only one that the program has asked for. Its
    /// iterations may then share memory on purpose.
    pub(super) is_numbered: bool,
    /// Whether it has let the other threads take chunks of a loop since the last barrier.
    pub(super) has_shared_chunks: bool,
    /// Whether it has run the last `single` region that it came to, with no barrier since.
    pub(super) has_got_single: bool,
    /// Whether it has run a fence in this iteration, after which even a relaxed atomic releases.
    pub(super) is_fenced: bool,
    /// Whether it is in a construct whose last iteration stores a result.
    pub(super) owes_result: bool,
    pub(super) lock_count: u32,
}

/// One strand's share of a parallel loop.
#[derive(Debug)]
struct Loop {
    /// The present iteration.
    mark: Mark,
    around: Place,
    /// The first stamps of the loop and of the present iteration.
    first: u32,
    iteration_first: u32,
    /// What comes before each iteration.
    before: Clock,
    /// What the iterations have learnt, which the strand knows after the loop.
    learnt: Clock,
    /// Whether the strand's clock has changed in the present iteration.
    has_changed: bool,
}

#[derive(Debug)]
pub(super) struct Strands {
    all: Vec<Option<Strand>>,
    /// The running strand, which is taken out of `all` meanwhile, and its position there.
    pub(super) current: Strand,
    pub(super) position: usize,
    pub(super) now: Moment,
    /// Whether any access has the present stamp. One that has none is used again, and leaves no gap.
    pub(super) is_stamp_used: bool,
    pub(super) places: Places,
    /// Whether any clock has had too many runs.
    pub(super) is_widened: bool,
}

impl Strand {
    /// The stamps of the strand's earlier iterations, in the loops that it is in.
    pub(super) fn earlier_iterations(&self, with_lanes: bool) -> Range<u32> {
        let mut loops = self.loops.iter().filter(|it| with_lanes || it.mark.lanes == 0);
        let Some(outermost) = loops.next() else { return 0..0 };
        outermost.first..loops.next_back().unwrap_or(outermost).iteration_first
    }

    /// How many iterations can run at once, if `stamp` is of an earlier one in the present `simd` loop.
    pub(super) fn lanes_with(&self, stamp: u32) -> Option<u32> {
        let innermost = self.loops.last()?;
        (innermost.mark.lanes != 0 && stamp >= innermost.first).then_some(innermost.mark.lanes)
    }

    /// Whether it is in a construct that stores a result, and has had no iteration.
    pub(super) fn is_idle_in_loop(&self) -> bool {
        self.owes_result && self.loops.is_empty()
    }

    /// The place of a child that the strand makes now.
    pub(super) fn place_of(&self, child: Level) -> Place {
        self.here().inside(child)
    }

    fn here(&self) -> Place {
        let in_loop = |it: &Loop| it.around.inside(Level::Iteration(it.mark));
        self.loops.last().map_or_else(|| self.place.clone(), in_loop)
    }
}

impl Strands {
    /// Starts with a kernel's first task.
    pub(super) fn new(first: Strand) -> Self {
        let (now, places) = (Moment::new(1, &first.task.clock), Places::default());
        let (all, is_stamp_used, is_widened) = (vec![None], false, false);
        let mut strands =
            Self { all, current: first, position: 0, now, is_stamp_used, places, is_widened };
        strands.renew();
        strands
    }

    /// Lets `change` use the current strand's task. What the strand has done so far is in its clock by then,
    /// and what it does afterwards has a new stamp.
    pub(super) fn update<T>(&mut self, change: impl FnOnce(&mut Strand) -> T) -> T {
        self.settle();
        let result = change(&mut self.current);
        self.renew();
        result
    }

    fn settle(&mut self) {
        if std::mem::take(&mut self.is_stamp_used) {
            let stamp = u64::from(self.now.stamp);
            self.current.task.clock.insert(stamp..stamp + 1);
            self.now.stamp = self.now.stamp.saturating_add(1);
        }
        self.current.loops.last_mut().into_iter().for_each(|it| it.has_changed = true);
    }

    fn renew(&mut self) {
        self.now = Moment::new(self.now.stamp, &self.current.task.clock);
        self.is_widened |= self.current.task.clock.is_widened();
        self.note_place();
    }

    fn note_place(&mut self) {
        match self.current.loops.last() {
            Some(it) => self.places.note(self.now.stamp, &it.around, Some(&it.mark)),
            None => self.places.note(self.now.stamp, &self.current.place, None),
        }
    }

    /// Makes a new `strand` the current one.
    pub(super) fn begin(&mut self, strand: Strand) {
        let free =
            self.all.iter().enumerate().position(|(at, it)| it.is_none() && at != self.position);
        let position = free.unwrap_or(self.all.len());
        self.all.resize_with(self.all.len().max(position + 1), || None);
        self.all[position] = Some(strand);
        self.resume(position);
    }

    /// Makes the strand at `position` the current one.
    pub(super) fn resume(&mut self, position: usize) {
        self.settle();
        if let Some(strand) = self.all[position].take() {
            self.all[self.position] = Some(std::mem::replace(&mut self.current, strand));
            self.position = position;
        }
        self.renew();
    }

    /// Ends the current strand, and makes its parent the current one.
    pub(super) fn end(&mut self) -> Option<Strand> {
        self.end_loops(0);
        let position = self.position;
        self.resume(self.current.parent?);
        self.all[position].take()
    }

    pub(super) fn get(&self, position: usize) -> Option<&Strand> {
        if position == self.position {
            Some(&self.current)
        } else {
            self.all.get(position)?.as_ref()
        }
    }

    pub(super) fn get_mut(&mut self, position: usize) -> Option<&mut Strand> {
        if position == self.position {
            Some(&mut self.current)
        } else {
            self.all.get_mut(position)?.as_mut()
        }
    }

    /// The current strand and its ancestors, the nearest first, each with its position.
    pub(super) fn lineage(&self) -> impl Iterator<Item = (usize, &Strand)> {
        let first = Some((self.position, &self.current));
        std::iter::successors(first, |(_, it)| Some((it.parent?, self.get(it.parent?)?)))
    }

    /// The strands that are not running.
    pub(super) fn others(&self) -> impl Iterator<Item = &Strand> {
        self.all.iter().flatten()
    }

    /// Starts an iteration, which comes after what preceded its loop and after no other iteration.
    #[inline]
    pub(super) fn iterate(&mut self, mark: Mark) {
        match self.current.loops.last_mut() {
            Some(it) if it.mark.identity == mark.identity && !it.has_changed => {
                // The distance between two lanes is that between their stamps.
                let is_new = std::mem::take(&mut self.is_stamp_used) || mark.lanes != 0;
                self.now.stamp = self.now.stamp.saturating_add(is_new.into());
                (it.mark, it.iteration_first) = (mark, self.now.stamp);
                self.places.note(self.now.stamp, &it.around, Some(&mark));
            }
            _ => self.iterate_slowly(mark),
        }
    }

    fn iterate_slowly(&mut self, mark: Mark) {
        let depth = self.current.loops.iter().rposition(|it| it.mark.identity == mark.identity);
        depth.inspect(|depth| self.end_loops(depth + 1));
        self.settle();
        let (stamp, around) = (self.now.stamp, depth.is_none().then(|| self.current.here()));
        let Strand { task, loops, .. } = &mut self.current;
        if let Some(around) = around {
            let (before, learnt) = (task.clock.clone(), Clock::default());
            let (first, iteration_first) = (stamp, stamp);
            loops.push(Loop {
                mark,
                around,
                first,
                iteration_first,
                before,
                learnt,
                has_changed: false,
            });
        } else if let Some(it) = loops.last_mut() {
            it.learnt.insert(it.first.into()..stamp.into());
            it.learnt.join(&std::mem::replace(&mut task.clock, it.before.clone()));
            (it.mark, it.iteration_first, it.has_changed) = (mark, stamp, false);
        }
        self.renew();
    }

    /// Ends the loop with this identity, if the current strand is in it.
    pub(super) fn end_loop(&mut self, identity: u32) {
        let depth = self.current.loops.iter().rposition(|it| it.mark.identity == identity);
        depth.inspect(|&depth| self.end_loops(depth));
    }

    /// Ends all of the current strand's loops but the `kept` outermost ones.
    pub(super) fn end_loops(&mut self, kept: usize) {
        if self.current.loops.len() > kept {
            self.settle();
            let Strand { task, loops, .. } = &mut self.current;
            for ended in loops.drain(kept..) {
                task.clock.insert(ended.first.into()..self.now.stamp.into());
                task.clock.join(&ended.learnt);
            }
            self.update(|_| {});
        }
    }
}
