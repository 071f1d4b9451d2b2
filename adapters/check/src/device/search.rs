//! The search for races in one run of a kernel: what each access and each construct does to it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use offsim_domain::check::shadow::Mode;
use offsim_domain::check::{Gap, RacingAccess, Storage};
use offsim_domain::order::{Awaited, Clock, Task, Team};
use offsim_domain::race::{Cells, Clash, Touch};
use offsim_linux::asan::ShadowMemory;
use offsim_linux::instrumented::stack_variable;
use offsim_linux::stack::stack_below;
use offsim_ports::hooks::{Atomic, Mark};
use offsim_ports::tasking::{Child, Member};
use rustc_hash::FxHashMap;

use super::places::Level;
use super::races::{Races, Scene};
use super::strands::{Strand, Strands};
use super::turns::Seat;
use crate::draft::frame_at;

/// A thread gives way after this many accesses in one iteration, since it may be waiting for another.
const FUEL: u32 = 1 << 20;
/// It also does so after this many atomic loads in a row from one address.
const MAX_POLLS: u32 = 64;
/// The most locks and releasing atomic variables in one run.
const MAX_POINTS: usize = 1 << 22;

/// What the running thread must do once it has let go of the search.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    GoOn,
    GiveWay,
    GiveUp(Gap),
}

/// The thread that runs once the present one has stopped. There is none if they all wait.
#[derive(Clone, Copy)]
pub(super) struct Successor(pub(super) Option<Seat>);

/// The members of a team or of a league that run side by side.
#[derive(Debug, Default)]
struct Group {
    /// The position of the strand that has forked them.
    parent: usize,
    count: u32,
    at_barrier: u32,
    ended: u32,
}

pub(super) struct Search {
    memory: ShadowMemory,
    cells: Cells,
    pub(super) strands: Strands,
    races: Races,
    pub(super) gaps: BTreeSet<Gap>,
    /// The accesses that are left before the slow path must be taken.
    fuel: u32,
    /// The address of the latest atomic load, and how often in a row it has been loaded.
    polls: (u64, u32),
    /// Whether ordinary accesses count as atomic.
    is_atomic: bool,
    /// Whether a loop has `ordered` regions, whose threads the library would make wait if they took turns.
    pub(super) is_ordered: bool,
    /// The seats of the threads that can run, the next one first.
    ready: VecDeque<Seat>,
    groups: FxHashMap<usize, Group>,
    /// The holder of each lock, and how many times it has taken that.
    pub(super) held: FxHashMap<u64, (Seat, u32)>,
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
            polls: (0, 0),
            is_atomic: false,
            is_ordered: false,
            ready: VecDeque::new(),
            groups: FxHashMap::default(),
            held: FxHashMap::default(),
            points: FxHashMap::default(),
            blocks: BTreeMap::new(),
        }
    }

    /// The races, the gaps in the search, and the storage for the next one.
    pub(super) fn finish(mut self) -> (Vec<RacingAccess>, Vec<Gap>, Cells) {
        self.races.see_store();
        self.gaps.extend(self.strands.is_widened.then_some(Gap::Widened));
        self.cells.clear();
        (self.races.finish(), self.gaps.into_iter().collect(), self.cells)
    }

    /// Takes in an access if that needs no thought, and says whether it has.
    #[inline]
    pub(super) fn touch_quickly(&mut self, touch: Touch) -> bool {
        let strand = &self.strands.current;
        if strand.stack.contains(&touch.start) {
            return !strand.has_children;
        }
        let is_done = self.fuel != 0 && self.cells.touch_quickly(touch, &self.strands.now);
        self.fuel -= u32::from(is_done);
        self.strands.is_stamp_used = true;
        is_done
    }

    pub(super) fn touch(&mut self, mut touch: Touch) -> Next {
        let is_spent = self.fuel == 0 && !self.races.has_pending_store() && !self.is_atomic;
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
            let scene = |clash: &Clash| scene(&self.strands, &self.cells, self.memory, clash);
            self.races.add(touch, self.strands.now.stamp, &clashes, scene);
        }
        self.fuel = match self.fuel.checked_sub(1) {
            _ if self.races.has_pending_store() || self.is_atomic => 0,
            left => left.unwrap_or(FUEL),
        };
        match self.strands.now.stamp {
            u32::MAX => Next::GiveUp(Gap::TooLarge),
            // The store that is about to happen must come before any other thread's.
            _ if is_spent && touch.mode == Mode::Read => Next::GiveWay,
            _ => Next::GoOn,
        }
    }

    /// Whether a clash is one that the kernel's threads would not have on a GPU.
    fn is_excused(&self, clash: &Clash) -> bool {
        let (strands, Clash { address, stamp, .. }) = (&self.strands, *clash);
        // `simd` keeps the order of two statements, and of iterations that are `safelen` apart.
        let lanes = strands.current.lanes_with(stamp);
        if lanes.is_some_and(|it| {
            self.cells.is_in_order(clash.sites) || strands.now.stamp - stamp >= it
        }) {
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
        // A counter that every iteration adds to is no wait.
        (self.strands.current.is_fenced, self.polls.1) = (false, 0);
        if mark.lanes == 0 && self.fuel != 0 {
            self.fuel = FUEL;
        }
        let Strand { stack, lowest_shared, has_children, .. } = &mut self.strands.current;
        if *lowest_shared < stack.end && !*has_children {
            let frames = std::mem::replace(lowest_shared, stack.end)..stack.end;
            self.forget(&frames);
        }
    }

    /// Takes in that the current strand has got `bytes`, for itself and for all its iterations.
    pub(super) fn allocate(&mut self, bytes: &Range<u64>) {
        self.forget(bytes);
        self.blocks.insert(bytes.start, (bytes.end, self.strands.position));
    }

    pub(super) fn forget(&mut self, bytes: &Range<u64>) {
        self.races.see_store();
        self.cells.forget(bytes);
        self.blocks.remove(&bytes.start);
    }

    pub(super) fn before_atomic(&mut self, atomic: Atomic) -> Next {
        let count =
            if atomic.loads && self.polls.0 == atomic.address { self.polls.1 + 1 } else { 0 };
        self.polls = (atomic.address, count % MAX_POLLS);
        if count == MAX_POLLS { Next::GiveWay } else { Next::GoOn }
    }

    /// Makes ordinary accesses count as atomic, or ends that. They then take the slow path.
    pub(super) fn set_atomic(&mut self, is_atomic: bool) {
        self.races.see_store();
        (self.is_atomic, self.fuel) = (is_atomic, if is_atomic { 0 } else { FUEL });
    }

    /// A lock orders the threads of one team only.
    pub(super) fn take_lock(&mut self, key: u64) {
        self.held.entry(key).or_insert((self.strands.current.seat, 0)).1 += 1;
        self.strands.current.lock_count += 1;
        self.acquire(key, Some(self.strands.current.team));
    }

    pub(super) fn free_lock(&mut self, key: u64) -> Next {
        if let Some((seat, depth @ 2..)) = self.held.remove(&key) {
            self.held.insert(key, (seat, depth - 1));
        }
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

    fn acquire(&mut self, key: u64, team: Option<u32>) {
        if let Some(clock) = self.points.get(&(key, team)) {
            self.strands.update(|strand| strand.task.clock.join(clock));
        }
    }

    fn release(&mut self, key: u64, team: Option<u32>) -> Next {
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
        self.groups
            .insert(team.identity(), Group { parent: self.strands.position, ..Group::default() });
        team
    }

    pub(super) fn begin_member(
        &mut self,
        team: &Team,
        Member { index, count, is_team, stack }: Member,
    ) {
        let Some(group) = self.groups.get_mut(&team.identity()) else { return };
        let position = group.parent;
        let Some(parent) = self.strands.get_mut(position) else { return };
        let mut strand = child_of(
            parent,
            position,
            if is_team { Level::Team(index) } else { Level::Thread(index) },
        );
        (strand.task, strand.team) = (team.member(), if is_team { index } else { parent.team });
        // Members that run one after another have the forking function's own frame.
        strand.stack = count.map_or_else(|| parent.stack.clone(), |_| stack_below(stack));
        strand.lowest_shared = strand.stack.end;
        if let Some(count) = count {
            (strand.seat, strand.group) =
                (Seat::new(team.identity(), index), Some(team.identity()));
            // The forking thread is the first to come here.
            if std::mem::replace(&mut group.count, count) == 0 {
                parent.lowest_shared = parent.lowest_shared.min(stack);
                let others = (0..count).rev().filter(|&other| other != index);
                others.for_each(|other| self.ready.push_front(Seat::new(team.identity(), other)));
            }
        }
        self.strands.begin(strand);
    }

    pub(super) fn join(&mut self, team: &Team) {
        if let Some(group) = self.groups.remove(&team.identity()) {
            self.strands.resume(group.parent);
            self.strands.update(|strand| strand.task.join(team));
        }
    }

    pub(super) fn begin(&mut self, Child { mut task, data, is_undeferred, .. }: Child, stack: u64) {
        task.start();
        let (position, level) = (self.strands.position, Level::Task(self.strands.now.stamp));
        let parent = &mut self.strands.current;
        parent.lowest_shared = parent.lowest_shared.min(stack);
        parent.has_children |= !is_undeferred;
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
        let group = self.groups.get_mut(&strand.group?)?;
        group.ended += 1;
        if group.ended == group.count {
            self.ready.push_front(Seat::after(strand.group?));
        }
        Some(Successor(self.ready.pop_front()))
    }

    /// The current strand starts to wait. If it must, the result has whose turn is next.
    pub(super) fn begin_wait(&mut self, awaited: Awaited<'_>) -> Option<Successor> {
        (awaited == Awaited::Barrier).then(|| self.strands.end_loops(0))?;
        let identity = self.strands.current.group?;
        self.strands.update(|strand| strand.task.begin_wait(awaited));
        let group = self.groups.get_mut(&identity)?;
        group.at_barrier = (group.at_barrier + 1) % group.count;
        if group.at_barrier == 0 {
            (0..group.count)
                .rev()
                .for_each(|index| self.ready.push_front(Seat::new(identity, index)));
        }
        Some(Successor(self.ready.pop_front()))
    }

    pub(super) fn end_wait(&mut self, position: usize, awaited: Awaited<'_>) {
        self.strands.resume(position);
        // A team that has no threads is alone at a barrier, and has only its own tasks to wait for.
        let is_alone = awaited == Awaited::Barrier && self.strands.current.group.is_none();
        self.strands
            .update(|it| it.task.end_wait(if is_alone { Awaited::Children } else { awaited }));
        self.strands.current.has_children &= awaited != Awaited::Barrier;
    }

    /// Puts the current thread last among those that can run, and gives the first, if there is another.
    pub(super) fn give_way(&mut self) -> Option<Seat> {
        self.races.see_store();
        let next = self.ready.pop_front()?;
        self.ready.push_back(self.strands.current.seat);
        Some(next)
    }
}

/// A strand with what it inherits from its `parent`, which is at `position`.
fn child_of(parent: &Strand, position: usize, level: Level) -> Strand {
    let mut strand = Strand::default();
    (strand.parent, strand.place) = (Some(position), parent.place_of(level));
    (strand.seat, strand.team) = (parent.seat, parent.team);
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
