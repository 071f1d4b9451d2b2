//! OpenMP's tasks and teams, as far as they make an order.

use std::sync::Arc;

use super::clock::{Clock, Point};
use super::dependences::{Dependence, Links, Table};

/// One line of work: a thread, its part in a parallel region, or an explicit task.
/// Each method takes in something that OpenMP's library does.
#[derive(Debug, Default)]
pub struct Task {
    /// What happens before the task's present moment.
    pub clock: Clock,
    links: Links,
    children: Point,
    /// There is no table until a child has a dependence.
    dependences: Option<Box<Table>>,
    /// The innermost task group that the task is in, and then those that it has opened.
    groups: Vec<Point>,
    /// The task's team, and the number of barriers that it has passed there.
    team: Option<(Team, usize)>,
}

/// What a task waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited<'a> {
    /// Its children, but not theirs: `taskwait`.
    Children,
    /// The children that these items of a `depend` clause name.
    Dependences(&'a [Dependence]),
    /// All descendants since the start of its innermost `taskgroup`, which thereby ends.
    Group,
    /// The other threads of its team, and all their tasks.
    Barrier,
}

/// Identifies a task for as long as the value lives.
#[derive(Clone, Debug)]
pub struct TaskId(Point);

impl PartialEq for TaskId {
    fn eq(&self, other: &Self) -> bool {
        self.0.identity() == other.0.identity()
    }
}

/// The threads of a parallel region, or the teams of a league.
#[derive(Clone, Debug, Default)]
pub struct Team(Arc<Barriers>);

#[derive(Debug, Default)]
struct Barriers {
    start: Clock,
    /// Barriers take turns at these, since one thread may reach the next before another has left.
    points: [Point; 2],
}

impl Team {
    /// The implicit task of one member.
    pub fn member(&self) -> Task {
        Task { clock: self.0.start.clone(), team: Some((self.clone(), 0)), ..Task::default() }
    }

    /// A number that no other team has while this one lives.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl Task {
    /// An initial task, which starts after all that `clock` knows. It is a team by itself.
    pub fn after(clock: Clock) -> Self {
        Self { clock, ..Self::default() }.fork().member()
    }

    /// This task's identity.
    pub fn id(&self) -> TaskId {
        TaskId(self.children.clone())
    }

    /// Makes a child, which must be [started](Self::start) once the library runs it.
    #[must_use]
    pub fn spawn(&mut self, dependences: &[Dependence]) -> Self {
        let mut links = self.link(dependences);
        links.before.push(self.children.clone());
        let groups = Vec::from_iter(self.groups.last().cloned());
        let (clock, team) = (self.clock.clone(), self.team.clone());
        Self { clock, links, groups, team, ..Self::default() }
    }

    /// Takes in that the tasks which this one depends on are over.
    pub fn start(&mut self) {
        self.links.after.drain(..).for_each(|point| point.acquire(&mut self.clock));
    }

    /// Where the task's end is waited for. The event of a `detach` clause is waited for there too.
    pub fn ends(&self) -> impl Iterator<Item = &Point> {
        self.links.before.iter().chain(self.groups.first()).chain(self.barrier())
    }

    /// Ends the task, and gives its last clock.
    pub fn finish(self) -> Clock {
        self.ends().for_each(|point| point.release(&self.clock));
        self.clock
    }

    /// The task starts to wait.
    pub fn begin_wait(&self, awaited: Awaited<'_>) {
        if let Some(point) = self.barrier().filter(|_| awaited == Awaited::Barrier) {
            point.release(&self.clock);
        }
    }

    /// The wait is over.
    pub fn end_wait(&mut self, awaited: Awaited<'_>) {
        let points = match awaited {
            Awaited::Children => vec![self.children.clone()],
            Awaited::Dependences(dependences) => self.link(dependences).after,
            Awaited::Group => Vec::from_iter(self.groups.pop()),
            Awaited::Barrier => Vec::from_iter(self.barrier().cloned()),
        };
        for point in points {
            point.acquire(&mut self.clock);
        }
        if matches!(awaited, Awaited::Children | Awaited::Barrier) {
            self.dependences = None;
        }
        if let Some((_, passed)) = &mut self.team {
            *passed += usize::from(awaited == Awaited::Barrier);
        }
    }

    /// The start of a `taskgroup`.
    pub fn open_group(&mut self) {
        self.groups.push(Point::default());
    }

    /// The start of a parallel region or of a league.
    pub fn fork(&self) -> Team {
        Team(Arc::new(Barriers { start: self.clock.clone(), points: Default::default() }))
    }

    /// The end of the region that `team` has run.
    pub fn join(&mut self, team: &Team) {
        team.0.points.iter().for_each(|point| point.acquire(&mut self.clock));
    }

    /// Whether the task's children have had too many addresses in their `depend` clauses to tell apart.
    pub fn has_too_many_dependences(&self) -> bool {
        self.dependences.as_ref().is_some_and(|table| table.is_full())
    }

    fn barrier(&self) -> Option<&Point> {
        self.team.as_ref().map(|(team, passed)| &team.0.points[passed % 2])
    }

    fn link(&mut self, dependences: &[Dependence]) -> Links {
        if dependences.is_empty() {
            return Links::default();
        }
        self.dependences.get_or_insert_default().link(dependences)
    }
}
