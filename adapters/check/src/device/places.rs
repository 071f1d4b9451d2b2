//! Which team, thread, task and iteration each stamp belongs to.

use std::collections::VecDeque;
use std::sync::Arc;

use offsim_domain::check::{Iteration, Parties};
use offsim_ports::hooks::Mark;

/// The most stretches that are remembered. A loop whose iterations do not synchronise is one.
const MAX_STRETCHES: usize = 1 << 16;

/// One level of the way from a kernel's start to some work in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Level {
    Team(u32),
    Thread(u32),
    /// A task, by the stamp at its start.
    Task(u32),
    Iteration(Mark),
}

/// The levels of some work, the innermost first.
#[derive(Clone, Debug, Default)]
pub(super) struct Place(Option<Arc<(Level, Self)>>);

/// Stamps that follow one another. If they belong to iterations, each has the next one.
#[derive(Debug)]
struct Stretch {
    first: u32,
    around: Place,
    iteration: Option<Mark>,
}

#[derive(Debug, Default)]
pub(super) struct Places(VecDeque<Stretch>);

impl Place {
    pub(super) fn inside(&self, level: Level) -> Self {
        Self(Some(Arc::new((level, self.clone()))))
    }

    pub(super) fn innermost(&self) -> Option<Level> {
        self.0.as_ref().map(|it| it.0)
    }

    fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

impl Stretch {
    /// Whether `stamp` would be that of `iteration`. This spares a copy of the mark, which is slow to compare.
    #[inline]
    fn has(&self, stamp: u32, iteration: Option<&Mark>) -> bool {
        let (Some(first), Some(mark)) = (&self.iteration, iteration) else {
            return self.iteration.is_none() && iteration.is_none();
        };
        let gain = |at: usize| if at + 1 == first.depth as usize { stamp - self.first } else { 0 };
        first.identity == mark.identity
            && (0..first.indices.len())
                .all(|at| first.indices[at].wrapping_add_unsigned(gain(at)) == mark.indices[at])
    }

    fn iteration_at(&self, stamp: u32) -> Option<Mark> {
        let mut mark = self.iteration?;
        let last = mark.indices.get_mut(mark.depth.saturating_sub(1) as usize)?;
        *last = last.wrapping_add_unsigned(stamp - self.first);
        Some(mark)
    }
}

impl Places {
    /// Takes in that `stamp`, which is the latest, is for work `around` an iteration, or else right there.
    #[inline]
    pub(super) fn note(&mut self, stamp: u32, around: &Place, iteration: Option<&Mark>) {
        let last = self.0.back();
        if !last.is_some_and(|it| it.around.is(around) && it.has(stamp, iteration)) {
            self.start_stretch(stamp, around, iteration.copied());
        }
    }

    #[cold]
    fn start_stretch(&mut self, stamp: u32, around: &Place, iteration: Option<Mark>) {
        if self.0.back().is_some_and(|it| it.first == stamp) {
            self.0.pop_back();
        } else if self.0.len() == MAX_STRETCHES {
            self.0.pop_front();
        }
        self.0.push_back(Stretch { first: stamp, around: around.clone(), iteration });
    }

    /// The levels of `stamp`, the outermost first.
    fn levels(&self, stamp: u32) -> Option<Vec<Level>> {
        let stretch = self.0.get(self.0.partition_point(|it| it.first <= stamp).checked_sub(1)?)?;
        let outer = std::iter::successors(stretch.around.0.as_ref(), |it| it.1.0.as_ref());
        let innermost = stretch.iteration_at(stamp).map(Level::Iteration);
        let mut levels: Vec<_> = innermost.into_iter().chain(outer.map(|it| it.0)).collect();
        levels.reverse();
        Some(levels)
    }

    /// Who has these two stamps, and whether they are in different teams.
    pub(super) fn parties(&self, stamps: [u32; 2]) -> (Parties, bool) {
        let [Some(one), Some(other)] = stamps.map(|stamp| self.levels(stamp)) else {
            return (Parties::Unknown, false);
        };
        let common = one.iter().zip(&other).take_while(|(a, b)| a == b).count();
        let rests = [&one[common..], &other[common..]];
        let is_member = |level: &&Level| matches!(level, Level::Team(_) | Level::Thread(_));
        let iteration = |mark: &Mark| {
            Iteration(mark.indices.iter().take(mark.depth as usize).map(|&it| it.into()).collect())
        };
        let firsts = rests.map(<[_]>::first);
        let parties = match (rests.map(|rest| rest.iter().find(|it| !is_member(it))), firsts) {
            ([Some(Level::Iteration(a)), Some(Level::Iteration(b))], _)
                if a.identity == b.identity && a.lanes == 0 && a != b =>
            {
                Parties::Iterations([a, b].map(iteration))
            }
            (_, [Some(Level::Iteration(a)), Some(Level::Iteration(b))])
                if a.identity == b.identity =>
            {
                Parties::Lanes([a, b].map(iteration))
            }
            (_, [Some(&Level::Team(a)), Some(&Level::Team(b))]) => Parties::Teams([a, b]),
            (_, [Some(&Level::Thread(a)), Some(&Level::Thread(b))]) => Parties::Threads([a, b]),
            _ => Parties::Tasks,
        };
        (parties, matches!(firsts, [Some(Level::Team(_)), _]))
    }
}
