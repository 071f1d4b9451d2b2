//! Keeping the host's order up to date with what the program asks of OpenMP's library, and with
//! OpenACC's queues.

use offsim_domain::check::Remark;
use offsim_domain::order::{Awaited, Dependence, Team};
use offsim_linux::stack::stack_below;
use offsim_ports::hooks::Event;
use offsim_ports::tasking::{Child, LockStep, Member, Monitor, Note, Sort};

use crate::checker::Checker;
use crate::detectors::waits;
use crate::memory::protection;
use crate::order::strands::{self, Asynchrony, Issue, Presence, Strand};
use crate::order::{meetings, threads};

impl Monitor for Checker {
    fn fork(&self) -> Team {
        Presence::of_host_work().suspend();
        strands::with_current(|it| it.task.fork()).unwrap_or_default()
    }

    fn begin_member(&self, team: &Team, member: Member) {
        let mut strand = Strand::new(team.member());
        strand.own[0] = stack_below(member.stack);
        strands::push(strand);
    }

    fn join(&self, team: &Team) {
        drop(Presence::resume(false));
        strands::with_current(|it| it.task.join(team));
        self.retire();
    }

    fn spawn(&self, dependences: &[Dependence], sort: Sort) -> Child {
        let spawn = |parent: &mut Strand| {
            let issued = (sort == Sort::Target).then(|| (parent.task.id(), strands::next_stamp()));
            let child = Child { task: parent.task.spawn(dependences), issued, ..Child::default() };
            (child, parent.task.has_too_many_dependences())
        };
        let (mut child, is_limited) = strands::with_current(spawn).unwrap_or_default();
        if is_limited && strands::has_stamps() {
            self.remark(Remark::TooMuchUnordered);
        }
        match sort {
            Sort::Undeferred => child.is_undeferred = true,
            _ if child.issued.is_some() => Presence::of_deferred_work().suspend(),
            _ => Presence::of_host_work().suspend(),
        }
        if sort == Sort::Detached {
            meetings::detach(&child.task);
        }
        child
    }

    fn begin(&self, Child { mut task, issued, data, is_undeferred }: Child, stack: u64) {
        task.start();
        let mut strand = Strand::new(task);
        strand.presence = (!is_undeferred).then(|| Presence::resume(issued.is_some()));
        let asynchrony = Some(Asynchrony::Nowait);
        strand.issue = issued.map(|(issuer, stamp)| Issue { stamp, issuer, asynchrony });
        if strand.issue.is_none() && !is_undeferred {
            strand.own = [stack_below(stack), data];
        }
        strand.is_undeferred = is_undeferred;
        strands::push(strand);
    }

    fn end(&self) {
        let Some(strand) = strands::pop() else { return };
        self.forget_memory_of(&strand);
        let clock = strand.task.finish();
        if strand.is_undeferred {
            strands::follow(&clock);
            self.retire();
        }
    }

    fn open_group(&self) {
        strands::with_current(|it| it.task.open_group());
    }

    fn wait(&self, awaited: Awaited<'_>, wait: &mut dyn FnMut()) {
        strands::with_current(|it| {
            it.task.begin_wait(awaited);
            it.is_waiting = true;
        });
        wait();
        strands::with_current(|it| {
            it.task.end_wait(awaited);
            it.is_waiting = false;
        });
        self.retire();
    }

    fn lock(&self, key: u64, step: LockStep) {
        match step {
            LockStep::Taken => meetings::acquire(key),
            LockStep::Freed => meetings::release(key),
            LockStep::Wanted | LockStep::Refused => {}
        }
    }

    fn has_pending_events(&self) -> bool {
        meetings::has_pending_events()
    }

    fn note(&self, note: Note) {
        match note {
            Note::Fulfilled => meetings::fulfil(),
            Note::Initialized(guard) => meetings::release(guard),
            Note::SawGuard(guard) => meetings::acquire(guard),
            _ => {}
        }
    }
}

impl Checker {
    /// Runs `work` now, as the next work on a `queue` of OpenACC's. The check takes it to be pending
    /// until something waits for it.
    pub fn on_queue<T>(&self, device: u32, queue: i32, work: impl FnOnce() -> T) -> T {
        meetings::on_queue(device, queue, work)
    }

    /// Takes in that the queue `waiter`, or else the caller, waits for `awaited`, or else for all
    /// the queues of `device`.
    pub fn wait_for_queue(&self, device: u32, awaited: Option<i32>, waiter: Option<i32>) {
        meetings::wait_for_queue(device, awaited, waiter);
        self.retire();
    }

    /// Whether a test of `queue`, or else of all the queues of `device`, is to find work there. That work has
    /// run already, but a program must not count on it, so the first test after new work says so.
    pub fn seems_busy(&self, device: u32, queue: Option<i32>) -> bool {
        meetings::seems_busy(device, queue)
    }

    /// Starts to follow the program's threads, their locks and their joins. That makes sense only if the
    /// hooks tell of their atomics too, and of each block that one frees and another may get.
    ///
    /// # Safety
    /// No other thread redirects a function meanwhile.
    pub unsafe fn follow_threads(&self) {
        if let Some(hooks) = self.hooks().filter(|hooks| hooks.sees_free) {
            let forget = |strand: &Strand| {
                for checker in Self::all() {
                    checker.forget_memory_of(strand);
                }
            };
            // SAFETY: the caller rules out other threads.
            unsafe { threads::follow(hooks.memory.mailbox(), forget) };
        }
    }

    /// Takes in an event in the host's instrumented code. Even a relaxed atomic counts as an order,
    /// since fences may make it one.
    pub fn host_event(&self, event: &Event) {
        match event {
            Event::BeforeAtomic(atomic) if atomic.stores => meetings::release(atomic.address),
            Event::AfterAtomic(atomic) if atomic.loads => meetings::acquire(atomic.address),
            Event::Returned(key) => self.take_back(*key),
            Event::Exposed { start, len } => {
                protection::lift(&(*start..start.saturating_add(*len)));
            }
            Event::UnseenMpi => self.remark(Remark::UsesMpi),
            _ => {}
        }
    }

    fn forget_memory_of(&self, strand: &Strand) {
        for bytes in strand.own.iter().filter(|it| !it.is_empty() && waits::has_history()) {
            self.with_state(|state| state.forget_uses(bytes));
        }
    }
}
