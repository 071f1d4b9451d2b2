//! Starting the device's process, so that the program never sees it and it never outlives us.
//!
//! An ordinary child would turn up in the program's own `wait()` and `SIGCHLD`. Only a child
//! that never calls `exec` can be hidden from them, and an orphan is never reaped in a container
//! without an init. So a *monitor* stands in between:
//!
//! ```text
//! host's watcher thread ──clone──▶ monitor ──posix_spawn──▶ device
//! ```
//!
//! The monitor shares the host's memory and files, so it costs no copy and holds nothing open. It
//! waits for the device and leaves its status for the watcher. Each asks for `SIGKILL` when its
//! parent goes, and the watcher goes only when the host dies or calls `exec`.

use std::ffi::{CString, OsStr, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU32};

use offsim_ports::{Cause, SinkProgram};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::futex;

use super::patrol::Patrol;
use crate::shared::{SHARED_FILE, SINK_VARIABLE};

/// Signals that are sent to a whole process group, such as Ctrl-C's. The device blocks them,
/// since it is for the host to decide whether they end the program.
const GROUP_SIGNALS: [c_int; 6] =
    [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];
const MONITOR_STACK_SIZE: usize = 256 << 10;

/// The command line and the environment of a device.
#[derive(Debug)]
pub(super) struct Command {
    arguments: Vec<CString>,
    environment: Vec<CString>,
    shows_output: bool,
    cleanup: fn(u32),
}

/// All that the monitor uses. It is made beforehand because the monitor must take no lock: if
/// the host were killed, nobody would release it.
struct Brief<'a> {
    arguments: Vec<*mut c_char>,
    environment: Vec<*mut c_char>,
    options: SpawnOptions,
    host: Pid,
    monitor: &'a AtomicI32,
    device: &'a AtomicI32,
    /// The `errno` of a failed spawn, or the device's end.
    outcome: Result<Cause, c_int>,
}

impl Command {
    pub(super) fn new(program: &SinkProgram, cleanup: fn(u32)) -> io::Result<Self> {
        let text = |parts: &[&OsStr]| CString::new(parts.join(OsStr::new("=")).as_bytes());
        let arguments = std::iter::once(program.executable.as_os_str());
        let arguments = arguments.chain(program.arguments.iter().map(AsRef::as_ref));
        let sink = (SINK_VARIABLE.into(), program.name.as_str().into());
        let environment =
            program.environment.clone().unwrap_or_else(|| std::env::vars_os().collect());
        let environment = std::iter::once(sink).chain(environment);
        Ok(Self {
            shows_output: program.shows_output,
            cleanup,
            arguments: arguments.map(|argument| text(&[argument])).collect::<Result<_, _>>()?,
            environment: environment
                .map(|(name, value)| text(&[&name, &value]))
                .collect::<Result<_, _>>()?,
        })
    }

    /// Runs the device with `file` as its shared file, and returns when it has ended. Meanwhile
    /// `monitor` and `device` hold those processes' identifiers, and `patrol` makes its rounds.
    ///
    /// Call this on a thread that blocks all signals.
    pub(super) fn run(
        &self,
        file: &OwnedFd,
        monitor: &AtomicI32,
        device: &AtomicI32,
        mut patrol: Patrol<'_>,
    ) -> io::Result<Cause> {
        let pointers = |strings: &[CString]| {
            strings
                .iter()
                .map(|text| text.as_ptr().cast_mut())
                .chain([std::ptr::null_mut()])
                .collect()
        };
        let mut brief = Brief {
            arguments: pointers(&self.arguments),
            environment: pointers(&self.environment),
            options: SpawnOptions::new(file, self.shows_output)?,
            host: process::getpid(),
            monitor,
            device,
            outcome: Ok(Cause::Unknown),
        };
        let interval = patrol.interval().try_into().ok();
        let mut stack = Vec::<u128>::with_capacity(MONITOR_STACK_SIZE / size_of::<u128>());
        let stack_top = stack.spare_capacity_mut().as_mut_ptr_range().end;
        // With no exit signal in the flags, only a wait for `__WCLONE` children sees the monitor.
        let flags =
            libc::CLONE_VM | libc::CLONE_FS | libc::CLONE_FILES | libc::CLONE_CHILD_CLEARTID;
        let (is_running, unused) = (AtomicU32::new(1), std::ptr::null_mut::<c_void>());
        // SAFETY: the stack, the brief and the flag outlive the wait below. The monitor borrows
        // this thread's thread-local storage until it has spawned the device, and nothing here
        // touches that meanwhile: rustix has no `errno`, and no signal handler runs.
        let pid = unsafe {
            libc::clone(
                run_monitor,
                stack_top.cast(),
                flags,
                (&raw mut brief).cast(),
                unused,
                unused,
                is_running.as_ptr(),
            )
        };
        let pid = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?;
        // Linux clears the flag, and wakes us, as the monitor exits.
        while is_running.load(SeqCst) == 1 {
            let waited = futex::wait(&is_running, futex::Flags::empty(), 1, interval.as_ref());
            if waited == Err(Errno::TIMEDOUT) && device.load(SeqCst) != 0 {
                patrol.make_round();
            }
        }
        let clones = WaitOptions::from_bits_retain(libc::__WCLONE.cast_unsigned());
        // It fails only if the program has reaped the monitor itself, so that is gone too.
        let _ = retry_on_intr(|| process::waitpid(Some(pid), clones));
        if let pid @ 1.. = device.swap(0, SeqCst) {
            (self.cleanup)(pid.cast_unsigned());
        }
        brief.outcome.map_err(io::Error::from_raw_os_error)
    }
}

extern "C" fn run_monitor(brief: *mut c_void) -> c_int {
    // SAFETY: `Command::run` passes its brief, and leaves it alone until we have exited.
    let brief = unsafe { &mut *brief.cast::<Brief<'_>>() };
    let is_tied = process::set_parent_process_death_signal(Some(Signal::KILL)).is_ok();
    if !is_tied || process::getppid() != Some(brief.host) {
        return 0;
    }
    let _ = rustix::thread::set_name(c"offsim-monitor");
    brief.monitor.store(process::getpid().as_raw_pid(), Relaxed);
    let mut pid = 0;
    // SAFETY: the signal actions and the personality are this process's own, and the brief's
    // lists end with a null pointer.
    let errno = unsafe {
        // An ignored `SIGCHLD` would discard the device's status.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // Under a debugger or `setarch -R`, the device's addresses would be the host's.
        let personality = libc::personality(u32::MAX.into()) & !libc::ADDR_NO_RANDOMIZE;
        libc::personality(personality.cast_unsigned().into());
        let (SpawnOptions { files, attributes }, arguments) = (&brief.options, &brief.arguments);
        let environment = brief.environment.as_ptr();
        libc::posix_spawn(
            &raw mut pid,
            arguments[0],
            files,
            attributes,
            arguments.as_ptr(),
            environment,
        )
    };
    if errno != 0 {
        brief.outcome = Err(errno);
        return 0;
    }
    brief.device.store(pid, SeqCst);
    if let Ok(Some((_, status))) = retry_on_intr(|| process::wait(WaitOptions::empty())) {
        let cause = status.exit_status().map(Cause::Exit);
        brief.outcome =
            Ok(cause.or(status.terminating_signal().map(Cause::Signal)).unwrap_or(Cause::Unknown));
    }
    0
}

struct SpawnOptions {
    files: libc::posix_spawn_file_actions_t,
    attributes: libc::posix_spawnattr_t,
}

impl SpawnOptions {
    /// The device gets the standard streams and `file`. If it kept the program's other
    /// descriptors open, the program's pipes would never reach their end.
    fn new(file: &OwnedFd, shows_output: bool) -> io::Result<Self> {
        let check =
            |errno| if errno == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(errno)) };
        let mut blocked = MaybeUninit::uninit();
        // SAFETY: in glibc, both structs start as zeros and may be moved. The set is initialised
        // before it is read.
        unsafe {
            let mut options: Self = std::mem::zeroed();
            let Self { files, attributes } = &mut options;
            check(libc::posix_spawn_file_actions_init(files))?;
            check(libc::posix_spawn_file_actions_adddup2(files, file.as_raw_fd(), SHARED_FILE))?;
            check(libc::posix_spawn_file_actions_addclosefrom_np(files, SHARED_FILE + 1))?;
            for stream in
                [libc::STDOUT_FILENO, libc::STDERR_FILENO].into_iter().filter(|_| !shows_output)
            {
                check(libc::posix_spawn_file_actions_addopen(
                    files,
                    stream,
                    c"/dev/null".as_ptr(),
                    libc::O_WRONLY,
                    0,
                ))?;
            }
            libc::sigemptyset(blocked.as_mut_ptr());
            for signal in GROUP_SIGNALS {
                libc::sigaddset(blocked.as_mut_ptr(), signal);
            }
            check(libc::posix_spawnattr_init(attributes))?;
            check(libc::posix_spawnattr_setsigmask(attributes, blocked.as_ptr()))?;
            check(libc::posix_spawnattr_setflags(attributes, libc::POSIX_SPAWN_SETSIGMASK as _))?;
            Ok(options)
        }
    }
}

impl Drop for SpawnOptions {
    fn drop(&mut self) {
        // SAFETY: both are initialised, and no spawn is using them.
        unsafe {
            libc::posix_spawn_file_actions_destroy(&raw mut self.files);
            libc::posix_spawnattr_destroy(&raw mut self.attributes);
        }
    }
}
