//! Keeping the account that `offsim profile` reads.

use std::ffi::OsString;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use offsim_domain::profile::{Event, LOG_VARIABLE, Ledger};
use offsim_linux::job::own_rank;
use offsim_linux::log_channel::Writer;
use offsim_linux::sync::Mutex;

use crate::clock;

/// The most bytes in a log, which has room for two versions of the account.
const CAPACITY: u32 = 128 << 20;
/// The pause after a save is this many times as long as the save, which bounds what saving costs.
const SAVE_PAUSE: u64 = 300;

/// The account of one runtime. Most processes have only one runtime.
#[derive(Debug)]
pub(crate) struct AccountKeeper {
    /// Where the account goes.
    addresses: OsString,
    /// The id of the process that has opened the account. It is read without the lock, which a
    /// forked child may have inherited from a thread that it lacks.
    process: AtomicU32,
    /// There is none until the first device starts.
    open: Mutex<Option<OpenAccount>>,
}

#[derive(Debug)]
struct OpenAccount {
    ledger: Ledger,
    log: Writer,
    /// The first event after this time saves the account.
    next_save: u64,
    /// The step that was under way when a device died is missing, so the account is never complete.
    has_lost_device: bool,
}

impl AccountKeeper {
    /// A keeper, if `offsim profile` has started this process.
    pub(crate) fn from_env() -> Option<Self> {
        let addresses = std::env::var_os(LOG_VARIABLE).filter(|it| !it.is_empty())?;
        Some(Self { addresses, process: AtomicU32::new(0), open: Mutex::new(None) })
    }

    /// Opens this process's account, unless that is done. A forked child gets one of its own.
    pub(crate) fn start(&self) {
        let mut open = self.open.lock();
        if self.process.swap(std::process::id(), Relaxed) == std::process::id() {
            return;
        }
        let (log, mut ledger) =
            (Writer::open_or_exit(&self.addresses, CAPACITY), Ledger::default());
        let account = ledger.account();
        account.program = std::env::current_exe().unwrap_or_default().display().to_string();
        account.rank = own_rank().map(|rank| rank.index);
        (account.pid, account.began) = (std::process::id(), clock::origin());
        open.insert(OpenAccount { ledger, log, next_save: 0, has_lost_device: false }).save(false);
    }

    pub(crate) fn enter(&self, event: &Event<'_>) {
        if let Some(open) = &mut *self.open.lock() {
            open.ledger.enter(event);
            if event.time.end >= open.next_save {
                open.save(false);
            }
        }
    }

    /// Saves the account at once, since the program may be about to abort.
    pub(crate) fn note_lost_device(&self) {
        if let Some(open) = &mut *self.open.lock() {
            open.has_lost_device = true;
            open.save(false);
        }
    }

    /// Saves the account as complete. If another event follows, that saves it as incomplete again.
    pub(crate) fn finish(&self) {
        if self.process.load(Relaxed) == std::process::id()
            && let Some(open) = &mut *self.open.lock()
            && !open.ledger.account().is_complete
        {
            open.save(true);
        }
    }
}

impl Drop for AccountKeeper {
    fn drop(&mut self) {
        self.finish();
    }
}

impl OpenAccount {
    fn save(&mut self, is_complete: bool) {
        let (began, account) = (clock::now(), self.ledger.account());
        account.is_complete = is_complete && !self.has_lost_device;
        // An account has only maps with numbers as keys, so this cannot fail. The command would
        // report an empty log as lost.
        self.log.replace(&serde_json::to_vec(account).unwrap_or_default());
        let now = clock::now();
        self.next_save = if is_complete { 0 } else { now + (now - began) * SAVE_PAUSE };
    }
}
