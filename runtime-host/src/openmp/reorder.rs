//! `--reorder` for OpenMP: holding each target task back until a wait demands it.
//!
//! The thread that waits runs the tasks that it waits for, and no others. Among those that are ready, the
//! seed and each task's number among its siblings decide which is next. No time is measured, so one seed
//! gives one schedule.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use offsim_domain::SplitMix64;
use offsim_domain::order::{Awaited, Dependence, Team};
use offsim_ports::tasking::{Child, Member, Monitor, Note, Sort};

/// The most target tasks that one task holds back. With one more, one of them runs.
const MAX_HELD: usize = 1024;

/// The monitor that holds target tasks back.
#[derive(Debug)]
pub struct Reorder {
    seed: u64,
    /// The number of detached tasks whose events are still to come.
    pending_events: AtomicUsize,
}

struct Held {
    number: u64,
    rank: u64,
    dependences: Vec<Dependence>,
    /// How many held tasks it depends on.
    blockers: usize,
    is_demanded: bool,
    run: Box<dyn FnOnce()>,
}

/// The target tasks of one task.
#[derive(Default)]
struct Siblings {
    /// The oldest is the first.
    held: Vec<Held>,
    count: u64,
    /// The count at the start of each task group that is open.
    groups: Vec<u64>,
}

thread_local! {
    /// One for each task that this thread is running, the innermost last.
    static NESTED: ManuallyDrop<RefCell<Vec<Siblings>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

fn with_siblings<T>(body: impl FnOnce(&mut Siblings) -> T) -> T {
    NESTED.with(|nested| {
        let mut nested = nested.borrow_mut();
        match nested.last_mut() {
            Some(siblings) => body(siblings),
            None => body(nested.push_mut(Siblings::default())),
        }
    })
}

fn are_ordered(one: &[Dependence], other: &[Dependence]) -> bool {
    one.iter().any(|one| other.iter().any(|&other| one.orders(other)))
}

impl Siblings {
    /// Marks the tasks that are wanted, and all that those depend on.
    fn demand(&mut self, is_wanted: impl Fn(&Held) -> bool) {
        for at in (0..self.held.len()).rev() {
            let (task, later) =
                self.held[at..].split_first_mut().expect("the position is in the list");
            let needs_it =
                |it: &Held| it.is_demanded && are_ordered(&it.dependences, &task.dependences);
            task.is_demanded = is_wanted(task) || later.iter().any(needs_it);
        }
    }

    /// Takes out the task of the lowest rank that `may_run`, and depends on no other.
    fn take_next(&mut self, may_run: impl Fn(&Held) -> bool) -> Option<Held> {
        let ready = (0..self.held.len())
            .filter(|&at| self.held[at].blockers == 0 && may_run(&self.held[at]));
        let position = ready.min_by_key(|&at| self.held[at].rank)?;
        let task = self.held.remove(position);
        for later in &mut self.held[position..] {
            later.blockers -= usize::from(are_ordered(&later.dependences, &task.dependences));
        }
        Some(task)
    }
}

/// Runs the current task's children that are wanted, and those that they depend on.
fn run(is_wanted: impl Fn(&Held) -> bool) {
    with_siblings(|siblings| siblings.demand(is_wanted));
    while let Some(task) = with_siblings(|siblings| siblings.take_next(|it| it.is_demanded)) {
        (task.run)();
    }
}

impl Reorder {
    /// A monitor whose schedule follows from `seed`.
    pub fn new(seed: u64) -> Self {
        Self { seed, pending_events: AtomicUsize::new(0) }
    }
}

impl Monitor for Reorder {
    fn fork(&self) -> Team {
        Team::default()
    }

    fn begin_member(&self, _: &Team, _: Member) {
        self.begin(Child::default(), 0);
    }

    fn join(&self, _: &Team) {}

    /// The library knows nothing of the held tasks, so those that one of its own tasks needs run now.
    fn spawn(&self, dependences: &[Dependence], sort: Sort) -> Child {
        self.pending_events.fetch_add(usize::from(sort == Sort::Detached), Relaxed);
        if !dependences.is_empty() && (sort != Sort::Target || self.has_pending_events()) {
            run(|task| are_ordered(&task.dependences, dependences));
        }
        Child::default()
    }

    fn begin(&self, _: Child, _: u64) {
        with_siblings(|_| {});
        NESTED.with(|nested| nested.borrow_mut().push(Siblings::default()));
    }

    /// Only their parent's thread can run its tasks, so they do not outlast it.
    fn end(&self) {
        run(|_| true);
        NESTED.with(|nested| nested.borrow_mut().pop());
    }

    fn open_group(&self) {
        with_siblings(|siblings| siblings.groups.push(siblings.count));
    }

    fn wait(&self, awaited: Awaited<'_>, wait: &mut dyn FnMut()) {
        match awaited {
            Awaited::Children | Awaited::Barrier => run(|_| true),
            Awaited::Dependences(dependences) => {
                run(|task| are_ordered(&task.dependences, dependences));
            }
            Awaited::Group => {
                let first = with_siblings(|siblings| siblings.groups.pop()).unwrap_or(0);
                run(|task| task.number >= first);
            }
        }
        wait();
    }

    fn schedule(&self, dependences: &[Dependence], task: Box<dyn FnOnce()>) {
        let excess = with_siblings(|siblings| {
            let number = siblings.count;
            siblings.count += 1;
            siblings.held.push(Held {
                number,
                rank: SplitMix64::new(self.seed).with(number).next_u64(),
                dependences: dependences.to_vec(),
                blockers: siblings
                    .held
                    .iter()
                    .filter(|it| are_ordered(&it.dependences, dependences))
                    .count(),
                is_demanded: false,
                run: task,
            });
            (siblings.held.len() > MAX_HELD).then(|| siblings.take_next(|_| true))?
        });
        if let Some(task) = excess {
            (task.run)();
        }
    }

    fn has_pending_events(&self) -> bool {
        self.pending_events.load(Relaxed) != 0
    }

    fn note(&self, note: Note) {
        if note == Note::Fulfilled {
            self.pending_events.update(Relaxed, Relaxed, |count| count.saturating_sub(1));
        }
    }
}
