//! The search for races in one run of a kernel: what each access and each construct does to it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use offsim_domain::check::{Gap, RacingAccess, Storage};
use offsim_domain::order::{Awaited, Clock, Task, Team};
use offsim_domain::race::{Cells, Clash, Touch};
use offsim_linux::asan::ShadowMemory;
use offsim_linux::instrumented::stack_variable;
use offsim_linux::stack::stack_below;
use offsim_ports::hooks::{Atomic, Mark};
use offsim_ports::tasking::{Child, Claim, Member};
use rustc_hash::FxHashMap;

use super::places::Level;
use super::races::{Races, Scene};
use super::runs::{Cursor, Runs};
use super::schedule::{Schedule, Successor};
use super::strands::{Strand, Strands};
use super::turns::Seat;
use crate::draft::frame_at;

/// A thread gives way after this many accesses in one iteration, since it may be waiting for another.
const FUEL: u32 = 1 << 20;
/// No run opens within this many accesses of an iteration's start, since the next one would close it.
const SHORT_ITERATION: u32 = 32;
/// The most locks and releasing atomic variables in one run.
const MAX_POINTS: usize = 1 << 22;

/// What the running thread must do once it has let go of the search.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    GoOn,
    GiveWay,
    GiveUp(Gap),
}

pub(super) struct Search {
    memory: ShadowMemory,
    cells: Cells,
    pub(super) strands: Strands,
    races: Races,
    pub(super) gaps: BTreeSet<Gap>,
    /// The accesses that are left before the slow path must be taken. It is kept at zero while each needs that.
    fuel: u32,
    runs: Runs,
    /// Runs open only while there is less fuel than this.
    fuel_for_runs: u32,
    /// Whether ordinary accesses count as atomic.
    is_atomic: bool,
    pub(super) schedule: Schedule,
    /// The position of the strand that has forked each team or league, by the identity of that.
    parents: FxHashMap<usize, usize>,
    /// What was released at each lock, for each team, and at each atomic variable, for all teams.
    points: FxHashMap<(u64, Option<u32>), Clock>,
    /// The end and the owner's position of each block that the kernel has allocated, by its start.
    blocks: BTreeMap<u64, (u64, usize)>,
}

impl Search {
    /// Starts on a kernel whose frames lie below `stack`.
    pub(super) fn new(memory: ShadowMemory, cells: Cells, stack: u64) -> Self {
        let mut first = Strand::default();
        (first.task, first.stack, first.lowest_shared) =
            (Task::after(Clock::default()), stack_below(stack), stack);
        Self {
            memory,
            cells,
            strands: Strands::new(first),
            races: Races::default(),
            gaps: BTreeSet::new(),
            fuel: FUEL,
            runs: Runs::default(),
            fuel_for_runs: FUEL,
            is_atomic: false,
            schedule: Schedule::default(),
            parents: FxHashMap::default(),
            points: FxHashMap::default(),
            blocks: BTreeMap::new(),
        }
    }

    /// The races, the gaps in the search, and the storage for the next one.
    pub(super) fn finish(mut self) -> (Vec<RacingAccess>, Vec<Gap>, Cells) {
        self.close_runs();
        self.races.see_store();
        self.gaps.extend(self.strands.is_widened.then_some(Gap::Widened));
        self.cells.clear();
        (self.races.finish(), self.gaps.into_iter().collect(), self.cells)
    }

    /// Takes in an access if that needs no thought, and says whether it has.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "each size and mode of access gets code of its own")]
    pub(super) fn touch_quickly(&mut self, touch: Touch) -> bool {
        let strand = &self.strands.current;
        if strand.stack.contains(&touch.start) {
            return strand.unawaited.is_none();
        }
        self.strands.is_stamp_used = true;
        let Some(left) = self.fuel.checked_sub(1) else { return false };
        self.fuel = left;
        self.cells.touch_quickly(touch, &self.strands.now)
    }

    /// Does the same for an access that is not in a run, unless one must close or should open.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "each size and mode of access gets code of its own")]
    pub(super) fn touch_without_run(&mut self, cursor: Cursor, touch: Touch) -> bool {
        let is_done =
            !cursor.is_open() && !self.wants_run(cursor, touch) && self.touch_quickly(touch);
        if is_done {
            cursor.pass(touch);
        }
        is_done
    }

    /// Takes in any access that is not in a run, but may have others in one.
    pub(super) fn touch_between_runs(&mut self, cursor: Cursor, touch: Touch) -> Next {
        if cursor.is_open() {
            self.runs.close(cursor, &mut self.cells, &self.strands.now);
        }
        let next = if self.touch_quickly(touch) { Next::GoOn } else { self.touch(touch) };
        let wants_run = self.wants_run(cursor, touch) && self.fuel != 0;
        cursor.pass(touch);
        if wants_run {
            self.runs.open(cursor, touch, &self.cells, &self.strands.now);
        }
        next
    }

    #[inline]
    fn wants_run(&self, cursor: Cursor, touch: Touch) -> bool {
        self.fuel < self.fuel_for_runs
            && cursor.expects(touch)
            && !self.strands.current.stack.contains(&touch.start)
    }

    #[inline]
    pub(super) fn close_runs(&mut self) {
        self.runs.close_all(&mut self.cells, &self.strands.now);
    }

    pub(super) fn touch(&mut self, mut touch: Touch) -> Next {
        let is_spent = self.fuel == 0 && !self.needs_each_access();
        self.races.see_store();
        if self.is_atomic {
            touch.mode = touch.mode.atomic();
        }
        // A strand's access to its own frames comes before all the children that it makes later.
        let is_kept = !self.strands.current.stack.contains(&touch.start);
        let Ok(mut clashes) = self.cells.touch(touch, &self.strands.now, is_kept) else {
            return Next::GiveUp(Gap::TooLarge);
        };
        clashes.retain(|clash| !self.is_excused(clash));
        if !clashes.is_empty() {
            self.close_runs();
            let scene = |clash: &Clash| scene(&self.strands, &self.cells, self.memory, clash);
            let is_in_simd = |clash: &Clash| self.strands.current.lanes_with(clash.stamp).is_some();
            self.races.add(touch, self.strands.now.stamp, &clashes, is_in_simd, scene);
        }
        self.fuel = match self.fuel.checked_sub(1) {
            _ if self.needs_each_access() => 0,
            left => left.unwrap_or(FUEL),
        };
        match self.strands.now.stamp {
            u32::MAX => Next::GiveUp(Gap::TooLarge),
            // The store that is about to happen must come before any other thread's.
            _ if is_spent && !touch.mode.is_write() => Next::GiveWay,
            _ => Next::GoOn,
        }
    }

    /// Whether no access may take the quick path.
    fn needs_each_access(&self) -> bool {
        let is_in_simd = || self.strands.current.lanes_with(self.strands.now.stamp).is_some();
        self.is_atomic
            || self.races.has_pending_store()
            || (self.races.has_any_in_simd && is_in_simd())
    }

    /// Whether a clash is one that the kernel's threads would not have on a GPU.
    fn is_excused(&self, clash: &Clash) -> bool {
        let (strands, Clash { address, stamp, .. }) = (&self.strands, *clash);
        // Such accesses are GCC's own. If a loop is empty, each thread takes itself for the last, and
        // stores a result that has no meaning.
        if strands.current.is_idle_in_loop() {
            return true;
        }
        // `simd` keeps the order of iterations that are `safelen` apart.
        if strands.current.lanes_with(stamp).is_some_and(|it| strands.now.stamp - stamp >= it) {
            return true;
        }
        let block =
            self.blocks.range(..=address).next_back().filter(|(_, (end, _))| address < *end);
        let is_own = |(position, strand): (usize, &Strand)| {
            let has_block = block.is_some_and(|(_, &(_, owner))| owner == position);
            (has_block || strand.is_numbered)
                && strand.earlier_iterations(has_block).contains(&stamp)
        };
        // Another thread's stack has had other frames, and its own accesses to them are not known.
        let has_it = |strand: &Strand| strand.stack.contains(&address);
        strands.lineage().any(is_own)
            || (strands.others().any(has_it) && !strands.lineage().any(|(_, it)| has_it(it)))
    }

    #[inline]
    pub(super) fn iterate(&mut self, mark: Mark) {
        self.strands.iterate(mark);
        self.schedule.note_progress();
        self.strands.current.is_fenced = false;
        if mark.lanes == 0 && self.fuel != 0 {
            self.fuel = FUEL;
        }
        self.fuel_for_runs = self.fuel.saturating_sub(SHORT_ITERATION);
        let Strand { stack, lowest_shared, unawaited, .. } = &mut self.strands.current;
        if *lowest_shared < stack.end && unawaited.is_none() {
            let frames = std::mem::replace(lowest_shared, stack.end)..stack.end;
            self.forget(&frames);
        }
    }

    /// Takes in that the current strand has got `bytes`, for itself and for all its iterations.
    pub(super) fn allocate(&mut self, bytes: &Range<u64>) {
        self.forget(bytes);
        self.blocks.insert(bytes.start, (bytes.end, self.strands.position));
    }

    /// Looks at the last racing store. The fuel was held at zero for that, and has not been spent.
    fn see_store(&mut self) {
        if self.races.has_pending_store() {
            self.races.see_store();
            self.fuel = if self.needs_each_access() { 0 } else { FUEL };
        }
    }

    pub(super) fn forget(&mut self, bytes: &Range<u64>) {
        self.see_store();
        self.cells.forget(bytes);
        self.blocks.remove(&bytes.start);
    }

    pub(super) fn before_atomic(&mut self, atomic: Atomic) -> Next {
        if self.schedule.is_polling(atomic) { Next::GiveWay } else { Next::GoOn }
    }

    /// A thread that never gave way would get all the work that is claimed, and one thread's work has an order.
    pub(super) fn claim(&mut self, claim: Claim) -> Next {
        let Strand { is_numbered, has_shared_chunks, has_got_single, .. } =
            &mut self.strands.current;
        let is_needed = match claim {
            // Iterations have no order anyway, unless their thread has asked for its number.
            Claim::GotChunk => *is_numbered && !std::mem::replace(has_shared_chunks, true),
            Claim::WantsSingle | Claim::GotSingle => {
                std::mem::replace(has_got_single, claim == Claim::GotSingle)
            }
        };
        if is_needed && !self.schedule.has_ordered_loop { Next::GiveWay } else { Next::GoOn }
    }

    /// Makes ordinary accesses count as atomic, or ends that. They then take the slow path.
    pub(super) fn set_atomic(&mut self, is_atomic: bool) {
        self.races.see_store();
        (self.is_atomic, self.fuel) = (is_atomic, if is_atomic { 0 } else { FUEL });
    }

    /// A lock orders the threads of one team only.
    pub(super) fn take_lock(&mut self, key: u64) {
        self.schedule.take_lock(key, self.strands.current.seat);
        self.strands.current.lock_count += 1;
        self.acquire(key, Some(self.strands.current.team));
    }

    pub(super) fn free_lock(&mut self, key: u64) -> Next {
        self.schedule.free_lock(key);
        self.strands.current.lock_count = self.strands.current.lock_count.saturating_sub(1);
        self.release(key, Some(self.strands.current.team))
    }

    /// Any load acquires, since a fence may follow it. Only a store that releases leaves anything for it.
    pub(super) fn after_atomic(&mut self, atomic: Atomic) -> Next {
        if atomic.loads {
            self.acquire(atomic.address, None);
        }
        let releases = atomic.stores && (atomic.releases || self.strands.current.is_fenced);
        if releases { self.release(atomic.address, None) } else { Next::GoOn }
    }

    pub(super) fn acquire(&mut self, key: u64, team: Option<u32>) {
        if let Some(clock) = self.points.get(&(key, team)) {
            self.strands.update(|strand| strand.task.clock.join(clock));
        }
    }

    pub(super) fn release(&mut self, key: u64, team: Option<u32>) -> Next {
        let point = self.points.entry((key, team)).or_default();
        self.strands.update(|strand| point.join(&strand.task.clock));
        if self.points.len() > MAX_POINTS { Next::GiveUp(Gap::TooLarge) } else { Next::GoOn }
    }

    /// Takes in that the program has asked for the number of its team, or else of its thread.
    pub(super) fn note_number(&mut self, is_of_team: bool) {
        let is_meant = |(_, strand): &(usize, &Strand)| match strand.place.innermost() {
            Some(Level::Team(_)) => is_of_team,
            Some(Level::Thread(_)) => !is_of_team,
            _ => false,
        };
        let position = self.strands.lineage().find(is_meant).map(|(position, _)| position);
        if let Some(strand) = position.and_then(|it| self.strands.get_mut(it)) {
            strand.is_numbered = true;
        }
    }

    pub(super) fn fork(&mut self) -> Team {
        let team = self.strands.update(|strand| strand.task.fork());
        self.parents.insert(team.identity(), self.strands.position);
        team
    }

    pub(super) fn begin_member(
        &mut self,
        team: &Team,
        Member { index, count, is_team, is_alone, stack }: Member,
    ) {
        let Some(&position) = self.parents.get(&team.identity()) else { return };
        let Some(parent) = self.strands.get_mut(position) else { return };
        let mut strand = child_of(
            parent,
            position,
            if is_team { Level::Team(index) } else { Level::Thread(index) },
        );
        (strand.task, strand.team) = (team.member(), if is_team { index } else { parent.team });
        // A combined loop is shared out among teams too, so it has an order only if its team is alone.
        let is_among_teams =
            matches!(parent.place.innermost(), Some(Level::Team(_))) && !parent.is_numbered;
        strand.is_numbered = is_alone && !is_among_teams;
        // Members that run one after another have the forking function's own frame.
        strand.stack = count.map_or_else(|| parent.stack.clone(), |_| stack_below(stack));
        strand.lowest_shared = strand.stack.end;
        if let Some(count) = count {
            (strand.seat, strand.group) =
                (Seat::new(team.identity(), index), Some(team.identity()));
            // The forking thread is the first to come here.
            if self.schedule.begin_member(team.identity(), index, count) {
                parent.lowest_shared = parent.lowest_shared.min(stack);
            }
        }
        self.strands.begin(strand);
    }

    pub(super) fn join(&mut self, team: &Team) {
        if let Some(parent) = self.parents.remove(&team.identity()) {
            self.strands.resume(parent);
            self.strands.update(|strand| strand.task.join(team));
        }
    }

    pub(super) fn begin(&mut self, Child { mut task, data, is_undeferred, .. }: Child, stack: u64) {
        task.start();
        let (position, level) = (self.strands.position, Level::Task(self.strands.now.stamp));
        let parent = &mut self.strands.current;
        parent.lowest_shared = parent.lowest_shared.min(stack);
        if !is_undeferred {
            parent.unawaited.get_or_insert_default();
        }
        let mut strand = child_of(parent, position, level);
        (strand.stack, strand.lowest_shared) = (parent.stack.start..stack, stack);
        (strand.task, strand.data, strand.is_undeferred) = (task, data.clone(), is_undeferred);
        self.strands.begin(strand);
        self.allocate(&data);
    }

    /// Ends the current strand. If that is a thread's, the result has whose turn is next.
    pub(super) fn end(&mut self) -> Option<Successor> {
        let strand = self.strands.end()?;
        self.forget(&(strand.lowest_shared..strand.stack.end));
        self.forget(&strand.data);
        let clock = strand.task.finish();
        if strand.is_undeferred {
            self.strands.update(|parent| parent.task.clock.join(&clock));
        }
        if let Some(Level::Task(_)) = strand.place.innermost() {
            let own = Some(&clock).filter(|_| !strand.is_undeferred);
            for clock in own.into_iter().chain(&strand.unawaited) {
                self.strands.current.unawaited.get_or_insert_default().join(clock);
            }
        }
        self.schedule.end_member(strand.group?)
    }

    /// The current strand starts to wait. If it must, the result has whose turn is next.
    pub(super) fn begin_wait(&mut self, awaited: Awaited<'_>) -> Option<Successor> {
        (awaited == Awaited::Barrier).then(|| self.strands.end_loops(0))?;
        let identity = self.strands.current.group?;
        self.strands.update(|strand| strand.task.begin_wait(awaited));
        self.schedule.reach_barrier(identity)
    }

    pub(super) fn end_wait(&mut self, position: usize, awaited: Awaited<'_>) {
        self.strands.resume(position);
        // A team that has no threads is alone at a barrier, and has only its own tasks to wait for.
        let is_alone = awaited == Awaited::Barrier && self.strands.current.group.is_none();
        self.strands
            .update(|it| it.task.end_wait(if is_alone { Awaited::Children } else { awaited }));
        let strand = &mut self.strands.current;
        strand.unawaited.take_if(|it| strand.task.clock.includes(it));
        if awaited == Awaited::Barrier {
            (strand.unawaited, strand.has_shared_chunks, strand.has_got_single) =
                (None, false, false);
        }
    }

    /// Puts the current thread last among those that can run, and gives the first, if there is another.
    pub(super) fn give_way(&mut self) -> Option<Seat> {
        self.see_store();
        self.schedule.give_way(self.strands.current.seat)
    }
}

/// A strand with what it inherits from its `parent`, which is at `position`.
fn child_of(parent: &Strand, position: usize, level: Level) -> Strand {
    let mut strand = Strand::default();
    (strand.parent, strand.place) = (Some(position), parent.place_of(level));
    (strand.seat, strand.team) = (parent.seat, parent.team);
    strand.owes_result = parent.is_idle_in_loop();
    strand
}

fn scene(strands: &Strands, cells: &Cells, memory: ShadowMemory, clash: &Clash) -> Scene {
    let (parties, is_across_teams) = strands.places.parties([clash.stamp, strands.now.stamp]);
    let owner = strands.lineage().find(|(_, strand)| strand.stack.contains(&clash.address));
    let local = owner.and_then(|(_, it)| stack_variable(memory, clash.address, it.stack.start));
    // A compiler's own variables, and its copies of the user's, have a dot in their names.
    let local = local.map(|(name, offset)| match name.split('.').next() {
        _ if name.starts_with(".omp_data_o") => Storage::Shared(offset),
        Some("") | None => Storage::Unknown,
        Some(name) => Storage::Local(name.into()),
    });
    let global = || frame_at(clash.address).map(Storage::Global);
    Scene {
        parties,
        storage: local.or_else(global).unwrap_or(Storage::Unknown),
        is_locked_across_teams: is_across_teams && strands.current.lock_count > 0,
        earlier_caller: cells.caller(clash.sites[0]),
    }
}
