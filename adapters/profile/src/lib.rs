//! The observer that `offsim profile` turns on.
//!
//! It takes the time of each step, and enters that in a [`Ledger`]. The design choices:
//!
//! - **The program writes sums, not a log.** So neither its memory nor its file grows with time.
//! - **It saves now and then**, so a program that is killed leaves most of its figures.
//! - **Hashing and saving lie between the steps**, and count in no step's time.

mod digest;
mod exit;
mod file;
mod trace;

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use offsim_domain::Rank;
use offsim_domain::operation::{Operation, Purpose};
use offsim_domain::plan::{Plan, Transfer};
use offsim_domain::profile::{Event, EventKind, LOG_VARIABLE, Ledger};
use offsim_domain::source::Directive;
use offsim_ports::observer::{Edge, Interest, Observer, Origin, Step};
use parking_lot::Mutex;

use self::file::AccountFile;
pub use self::trace::Trace;

/// The pause after a save is this many times as long as the save, which bounds what saving costs.
const SAVE_PAUSE: u32 = 300;
/// What no directive has asked for.
const ROUTINE: Directive = Directive::ROUTINE;

thread_local! {
    // Neither has a destructor, so exit handlers can use them too.
    static BEGAN: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static THREAD: Cell<u64> = const { Cell::new(0) };
}

/// The origin of all times: on the steady clock, and on the one that other processes share.
static ORIGIN: LazyLock<(Instant, Duration)> =
    LazyLock::new(|| (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()));

/// It keeps the account of one engine.
pub struct Profiler {
    /// The process that has started a device. A forked child leaves that one's account alone.
    process: AtomicU32,
    state: Mutex<State>,
}

struct State {
    ledger: Ledger,
    file: AccountFile,
    /// The first step after this time saves.
    next_save: Duration,
    /// The step that was under way then is not in the account, which can never be complete.
    has_lost_device: bool,
}

impl Profiler {
    /// A profiler, if the environment names a folder for its account.
    pub fn from_env() -> Option<Arc<Self>> {
        let folder = std::env::var_os(LOG_VARIABLE).filter(|folder| !folder.is_empty())?;
        let file = AccountFile::new(folder.into());
        let state = State {
            ledger: Ledger::default(),
            file,
            next_save: Duration::ZERO,
            has_lost_device: false,
        };
        let profiler = Arc::new(Self { process: 0.into(), state: state.into() });
        exit::finish_then(&profiler);
        Some(profiler)
    }

    fn start(&self) {
        let (pid, mut state) = (std::process::id(), self.state.lock());
        if self.process.swap(pid, Relaxed) != pid {
            (state.ledger, state.has_lost_device) = (Ledger::default(), false);
            state.file.start_anew();
            let account = state.ledger.account();
            account.program = std::env::current_exe().unwrap_or_default().display().to_string();
            account.rank = Rank::find(|name| std::env::var(name).ok()).map(|rank| rank.index);
            (account.pid, account.began) = (pid, nanoseconds(ORIGIN.1));
            state.save(false);
        }
    }

    /// Saves the account as complete. Should more follow, it is saved as incomplete at once.
    fn finish(&self) {
        if self.process.load(Relaxed) == std::process::id() {
            let mut state = self.state.lock();
            if !state.ledger.account().is_complete {
                state.save(true);
            }
        }
    }

    fn enter(&self, Origin { device, operation }: Origin<'_>, step: &Step<'_>) {
        let (now, operation) = (ORIGIN.0.elapsed(), operation.map(|it| &**it));
        let Some(kind) = kind(step, operation) else { return };
        let event = Event {
            device,
            thread: this_thread(),
            directive: operation.map_or(&ROUTINE, |it| &it.directive),
            variable: operation.and_then(|it| variable(it, step)),
            time: nanoseconds(BEGAN.get())..nanoseconds(now),
            kind,
        };
        let mut state = self.state.lock();
        state.ledger.enter(&event);
        if now >= state.next_save {
            state.save(false);
        }
    }
}

impl State {
    fn save(&mut self, is_complete: bool) {
        let (began, account) = (Instant::now(), self.ledger.account());
        account.is_complete = is_complete && !self.has_lost_device;
        self.file.write(account);
        let later = ORIGIN.0.elapsed() + began.elapsed() * SAVE_PAUSE;
        self.next_save = if is_complete { Duration::ZERO } else { later };
    }
}

impl Observer for Profiler {
    fn interest(&self) -> Interest {
        Interest::STEPS
    }

    fn step(&self, origin: Origin<'_>, edge: Edge, step: &Step<'_>) {
        match (step, edge) {
            (Step::Start { .. }, _) => self.start(),
            (Step::Stop, _) => self.finish(),
            (Step::Lost, _) => {
                // The program may be about to abort.
                let mut state = self.state.lock();
                state.has_lost_device = true;
                state.save(false);
            }
            (_, Edge::Begin) => BEGAN.set(ORIGIN.0.elapsed()),
            (_, Edge::End) => self.enter(origin, step),
        }
    }
}

impl std::fmt::Debug for Profiler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Profiler").finish_non_exhaustive()
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        self.finish();
    }
}

/// What a step that has just ended counts as, if it counts.
fn kind(step: &Step<'_>, operation: Option<&Operation>) -> Option<EventKind> {
    Some(match *step {
        Step::Reference { is_new: false, .. } => operation.map(|_| EventKind::Refer)?,
        Step::Allocate { item, len, address, .. } => {
            EventKind::Allocate { address: address?, bytes: len.get(), item }
        }
        Step::Release { address } => EventKind::Release(address),
        Step::Copy { .. } if operation.is_some_and(|it| it.is_within_device) => return None,
        Step::Copy { way, host, address, .. } => EventKind::Copy {
            way,
            host: host.start(),
            address,
            bytes: host.shape().bytes().get(),
            // SAFETY: the executor has just copied these bytes, and has not given them back yet.
            digest: unsafe { digest::of(host) },
        },
        // A call that is no part of an operation is the runtime's own, or a constructor's.
        Step::Call { plan, pipeline, .. } => {
            let (sent, received) = values_of(plan);
            let sent = sent.saturating_sub(operation?.overhead);
            EventKind::Call { pipeline, is_kernel: plan.runs_kernel(), sent, received }
        }
        _ => return None,
    })
}

/// The bytes that travel in a plan's request, and in its reply.
fn values_of(plan: &Plan) -> (u64, u64) {
    let copied = |all: &[Transfer]| all.iter().map(|it| it.host.shape().bytes().get()).sum::<u64>();
    let (sent, received) = plan.traffic();
    (sent.get() - copied(plan.copies_in()), received.get() - copied(plan.copies_out()))
}

fn variable<'a>(operation: &'a Operation, step: &Step<'_>) -> Option<&'a str> {
    let item = match *step {
        Step::Allocate { item, .. } => operation.items.get(item?),
        // The first item that needs a buffer may be a whole struct, and the copy one of a member.
        // The search is short, since a mapper can make very many items.
        Step::Copy { item, host, .. } => {
            let copied = Purpose::Bytes(Some(host.extent()));
            let mut near = operation.items.iter().skip(item).take(64);
            near.find(|it| it.purpose == copied && it.variable.is_some())
                .or(operation.items.get(item))
        }
        _ => None,
    };
    Some(&item?.variable.as_ref()?.expression)
}

fn this_thread() -> u64 {
    if THREAD.get() == 0 {
        // SAFETY: it has no conditions.
        THREAD.set(unsafe { libc::gettid() }.cast_unsigned().into());
    }
    THREAD.get()
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos() as u64
}
