//! Child processes that never outlive this one, and that the program's `wait()` does not see.
//!
//! An ordinary child would turn up in the program's own `wait()` and `SIGCHLD`. Only a child that
//! never calls `exec` can be hidden from them, and a process with no parent is never reaped in a
//! container without an init. So a *monitor* process stands in between:
//!
//! ```text
//! calling thread ──clone──▶ monitor ──posix_spawn──▶ child
//! ```
//!
//! The monitor shares this process's memory and files, so it costs no copy and holds nothing open.
//! It waits for the child and leaves its exit status for the calling thread. Each of the two asks
//! for `SIGKILL` when its parent goes, and the calling thread goes only when this process dies or
//! calls `exec`.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitStatus;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::futex;

use crate::signal::{Blocked, GROUP_SIGNALS, SignalSet};
use crate::thread::{check, set_name};

/// The number that [`HiddenChild::file`] has in the child.
const PASSED_FILE: RawFd = 3;
const MONITOR_STACK_SIZE: usize = 256 << 10;

/// A program to run behind a monitor.
#[derive(Clone, Copy, Debug)]
pub struct HiddenChild<'a> {
    /// The path of the executable, and then its arguments.
    pub arguments: &'a [CString],
    /// Its whole environment, as `NAME=value`.
    pub environment: &'a [CString],
    /// The one file that it gets besides the standard streams. If it kept the program's other
    /// files open, the program's pipes would never reach their end.
    pub file: BorrowedFd<'a>,
    /// Whether it has this process's standard output and error, and not `/dev/null`.
    pub shows_output: bool,
    /// Gets the monitor's process id before the child starts, for [`die_with_parent`].
    pub monitor_id: &'a AtomicU32,
    /// Gets the child's process id a moment after the child has started.
    pub child_id: &'a AtomicU32,
}

/// All that the monitor uses. It is made beforehand because the monitor must take no lock: if this
/// process were killed, nobody would release it.
struct Monitor<'a> {
    arguments: Vec<*mut c_char>,
    environment: Vec<*mut c_char>,
    options: SpawnOptions,
    parent: u32,
    own_id: &'a AtomicU32,
    child_id: &'a AtomicU32,
    /// The `errno` of a failed spawn, or the child's status once it has one.
    outcome: Result<Option<ExitStatus>, c_int>,
}

impl HiddenChild<'_> {
    /// Runs the child, and returns once it has ended. There is no status if the monitor was killed.
    /// Meanwhile `on_interval` is called each time that `interval` has passed.
    pub fn run(
        self,
        interval: Duration,
        mut on_interval: impl FnMut(),
    ) -> io::Result<Option<ExitStatus>> {
        if self.arguments.is_empty() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let pointers = |strings: &[CString]| {
            strings.iter().map(|text| text.as_ptr().cast_mut()).chain([null_mut()]).collect()
        };
        let mut monitor = Monitor {
            arguments: pointers(self.arguments),
            environment: pointers(self.environment),
            options: SpawnOptions::new(self.file, self.shows_output)?,
            parent: std::process::id(),
            own_id: self.monitor_id,
            child_id: self.child_id,
            outcome: Ok(None),
        };
        let interval = interval.try_into().ok();
        let mut stack = Box::<[u128]>::new_uninit_slice(MONITOR_STACK_SIZE / size_of::<u128>());
        let stack_top = stack.as_mut_ptr_range().end;
        // With no exit signal in the flags, only a wait for `__WCLONE` children sees the monitor.
        let flags =
            libc::CLONE_VM | libc::CLONE_FS | libc::CLONE_FILES | libc::CLONE_CHILD_CLEARTID;
        let (is_running, unused) = (AtomicU32::new(1), null_mut::<c_void>());
        let _no_handler_runs = Blocked::all();
        // SAFETY: the stack, `monitor` and the flag outlive the monitor process, because this
        // function waits for its end and aborts rather than unwind. The monitor borrows this
        // thread's thread-local storage until it has stored the child's id. Until then nothing here
        // touches that storage: rustix has no `errno`, and all signals are blocked.
        let pid = unsafe {
            let argument = (&raw mut monitor).cast();
            libc::clone(
                run_monitor,
                stack_top.cast(),
                flags,
                argument,
                unused,
                unused,
                is_running.as_ptr(),
            )
        };
        let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
        // Linux clears the flag, and wakes us, as the monitor exits.
        while is_running.load(SeqCst) == 1 {
            let waited = futex::wait(&is_running, futex::Flags::empty(), 1, interval.as_ref());
            if waited == Err(Errno::TIMEDOUT) && self.child_id.load(SeqCst) != 0 {
                let call = std::panic::AssertUnwindSafe(&mut on_interval);
                std::panic::catch_unwind(call).unwrap_or_else(|_| std::process::abort());
            }
        }
        let clones = WaitOptions::from_bits_retain(libc::__WCLONE.cast_unsigned());
        // It fails only if the program has reaped the monitor itself, so that is gone too.
        let _ = retry_on_intr(|| process::waitpid(Some(pid), clones));
        monitor.outcome.map_err(io::Error::from_raw_os_error)
    }
}

extern "C" fn run_monitor(monitor: *mut c_void) -> c_int {
    // SAFETY: `HiddenChild::run` passes its `Monitor`, and leaves it alone until we have exited.
    let monitor = unsafe { &mut *monitor.cast::<Monitor<'_>>() };
    if die_with_parent(monitor.parent).is_err() {
        return 0;
    }
    set_name(c"offsim-monitor");
    monitor.own_id.store(process::getpid().as_raw_pid().cast_unsigned(), SeqCst);
    // SAFETY: the signal actions and the personality are the monitor's own, and neither change
    // runs any code.
    unsafe {
        // An ignored `SIGCHLD` would discard the child's status.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // Under a debugger or `setarch -R`, the child would have this process's addresses.
        let personality = libc::personality(u32::MAX.into()) & !libc::ADDR_NO_RANDOMIZE;
        libc::personality(personality.cast_unsigned().into());
    }
    let (SpawnOptions { files, attributes }, mut pid) = (&monitor.options, 0);
    let (arguments, environment) = (monitor.arguments.as_ptr(), monitor.environment.as_ptr());
    // SAFETY: the options are initialised. Both lists are of C strings that outlive the call and
    // end with a null pointer, and the first has at least one string.
    let errno = unsafe {
        libc::posix_spawn(&raw mut pid, *arguments, files, attributes, arguments, environment)
    };
    if errno != 0 {
        monitor.outcome = Err(errno);
        return 0;
    }
    monitor.child_id.store(pid.cast_unsigned(), SeqCst);
    if let Ok(Some((_, status))) = retry_on_intr(|| process::wait(WaitOptions::empty())) {
        monitor.outcome = Ok(Some(ExitStatus::from_raw(status.as_raw())));
    }
    0
}

struct SpawnOptions {
    files: libc::posix_spawn_file_actions_t,
    attributes: libc::posix_spawnattr_t,
}

impl SpawnOptions {
    fn new(file: BorrowedFd, shows_output: bool) -> io::Result<Self> {
        let hidden =
            [libc::STDOUT_FILENO, libc::STDERR_FILENO].into_iter().filter(|_| !shows_output);
        let (blocked, null) = (SignalSet::of(GROUP_SIGNALS), c"/dev/null".as_ptr());
        // SAFETY: in glibc, zeros are the initial state of both structs, and both may be moved.
        // Each call copies what it is given.
        unsafe {
            let mut options: Self = std::mem::zeroed();
            let Self { files, attributes } = &mut options;
            check(libc::posix_spawn_file_actions_init(files))?;
            check(libc::posix_spawn_file_actions_adddup2(files, file.as_raw_fd(), PASSED_FILE))?;
            check(libc::posix_spawn_file_actions_addclosefrom_np(files, PASSED_FILE + 1))?;
            for stream in hidden {
                check(libc::posix_spawn_file_actions_addopen(
                    files,
                    stream,
                    null,
                    libc::O_WRONLY,
                    0,
                ))?;
            }
            check(libc::posix_spawnattr_init(attributes))?;
            check(libc::posix_spawnattr_setsigmask(attributes, &raw const blocked.0))?;
            check(libc::posix_spawnattr_setflags(attributes, libc::POSIX_SPAWN_SETSIGMASK as _))?;
            Ok(options)
        }
    }
}

impl Drop for SpawnOptions {
    fn drop(&mut self) {
        // SAFETY: both structs are initialised, and the monitor that used them has exited.
        unsafe {
            libc::posix_spawn_file_actions_destroy(&raw mut self.files);
            libc::posix_spawnattr_destroy(&raw mut self.attributes);
        }
    }
}

/// In a hidden child, the [file](HiddenChild::file) that it was given.
///
/// # Safety
/// This process was started by [`HiddenChild::run`], and has not taken or closed the file yet.
pub unsafe fn take_passed_file() -> OwnedFd {
    // SAFETY: the monitor gave the file this number, and the caller knows that nobody owns it.
    unsafe { OwnedFd::from_raw_fd(PASSED_FILE) }
}

/// Has Linux kill this process when the thread that started it ends. It fails with
/// [`io::ErrorKind::NotFound`] if the process `parent` has ended already. It does not allocate.
pub fn die_with_parent(parent: u32) -> io::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let is_alive = Pid::as_raw(process::getppid()).cast_unsigned() == parent;
    if is_alive { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
}

/// Undoes [`die_with_parent`].
pub fn outlive_parent() {
    let _ = process::set_parent_process_death_signal(None);
}

/// Runs `work` without [`die_with_parent`] cutting it short. If the parent has ended meanwhile,
/// this process is killed afterwards.
pub fn outliving_parent(work: impl FnOnce()) {
    let (parent, signal) = (process::getppid(), process::parent_process_death_signal());
    let signal = signal.unwrap_or_default();
    outlive_parent();
    work();
    let _ = process::set_parent_process_death_signal(signal);
    if let Some(signal) = signal.filter(|_| process::getppid() != parent) {
        let _ = process::kill_process(process::getpid(), signal);
    }
}

/// Makes the child of `command` die with the thread that spawns it, and block the signals that are
/// sent to its whole process group. Unlike a [`HiddenChild`], the program's `wait()` sees it.
pub fn tie_to_this_thread(command: &mut std::process::Command) {
    let (parent, blocked) = (std::process::id(), SignalSet::of(GROUP_SIGNALS));
    let prepare = move || {
        blocked.apply(libc::SIG_SETMASK);
        die_with_parent(parent)
    };
    // SAFETY: the closure only makes system calls, and so is safe between `fork` and `exec`.
    unsafe { command.pre_exec(prepare) };
}

/// Kills the process `pid`, unless it has ended.
pub fn kill(pid: u32) {
    if let Some(pid) = Pid::from_raw(pid.cast_signed().max(0)) {
        let _ = process::kill_process(pid, Signal::KILL);
    }
}

/// Closes all of this process's files, and sleeps until the thread that started it ends.
///
/// # Safety
/// This process has a table of files of its own, and no other thread.
pub unsafe fn close_files_and_sleep() -> ! {
    let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    // SAFETY: this is the only thread that has these descriptors, and it never uses one again.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) };
    loop {
        rustix::event::pause();
    }
}
