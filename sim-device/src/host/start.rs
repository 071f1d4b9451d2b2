//! Starting a device: its shared file, its settings, its process and the thread that watches it.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use offsim_domain::{Address, HostAddr, variables};
use offsim_linux::child::HiddenChild;
use offsim_linux::mapping::{grow_file, memory_file};
use offsim_linux::thread::Cores;
use offsim_ports::{CoiError, SinkProgram};

use super::arena::{Arena, Mode};
use super::control::Control;
use super::exit_status::cause_of_exit;
use super::helper::Helper;
use super::inspector::View;
use super::link::Link;
use super::process::Process;
use super::registry::Registration;
use super::unified::{UnifiedDevice, UnifiedSink};
use super::watchdog::Watchdog;
use crate::config::Config;
use crate::shared::addresses::HOST_VIEWS;
use crate::shared::{ARENA_OFFSET, HeaderView, Operation, Request, SINK_VARIABLE};

/// What one device starts from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Launch<'a> {
    pub(super) config: Config,
    pub(super) index: u32,
    /// The cores that the device may use.
    pub(super) cores: Cores,
    pub(super) program: &'a SinkProgram,
}

impl Launch<'_> {
    /// Starts the device in a process of its own. `cleanup` gets that process's id at its end.
    pub(super) fn start_process(self, cleanup: fn(u32)) -> Result<Process, CoiError> {
        let Self { config, cores, program, .. } = self;
        let (file, link) =
            self.share_memory(if program.is_inspected { Mode::Guarded } else { Mode::Separate })?;
        let action = format!("start {}", program.executable.display());
        let failed = move |cause| CoiError::system(&action, cause);
        let (arguments, environment) = command_line(program).map_err(&failed)?;
        let view = program.is_inspected.then(|| View::start(&link)).transpose().map_err(&failed)?;

        let (their_link, shows_output, report) =
            (Arc::clone(&link), program.shows_output, failed.clone());
        let watch = move || {
            // The device inherits this thread's cores.
            cores.adopt();
            let child = HiddenChild {
                arguments: &arguments,
                environment: &environment,
                file: file.as_fd(),
                shows_output,
                monitor_id: &their_link.header.settings.monitor,
                child_id: &their_link.pid,
            };
            let mut watchdog = Watchdog::new(&their_link, config.faults().timeout);
            let status = child.run(watchdog.interval(), || watchdog.tick());
            if let pid @ 1.. = their_link.pid.swap(0, SeqCst) {
                cleanup(pid);
            }
            their_link.record_end(status.map(cause_of_exit).map_err(report));
        };
        let watcher = Helper::spawn(c"offsim-watcher", watch).map_err(&failed);
        // Recording the failure also ends the checker's thread.
        let watcher = watcher.inspect_err(|error| link.record_end(Err(error.clone())))?;

        let control = Control::new(Arc::clone(&link), None);
        let mut process = Process::new(link, control, Some(watcher));
        process.shares_symbols = program.shares_symbols;
        process.inspector = view.map(Arc::new);
        process.registration = self.wait_for_hello(&process.link)?;
        Ok(process)
    }

    /// Starts the device in this process.
    pub(super) fn start_unified(self, sink: &'static UnifiedSink) -> Result<Process, CoiError> {
        let Self { config, index, cores, .. } = self;
        let (_, link) = self.share_memory(Mode::Unified)?;
        link.pid.store(std::process::id(), SeqCst);
        let their_link = Arc::clone(&link);
        let watch = move || {
            let mut watchdog = Watchdog::new(&their_link, config.faults().timeout);
            while !their_link.is_dead() {
                std::thread::sleep(watchdog.interval());
                watchdog.tick();
            }
        };
        Helper::spawn(c"offsim-watcher", watch)
            .map_err(|cause| CoiError::system("start the device", cause))?;
        tracing::debug!(index, arena = %link.arena.span(), "started a unified device");
        let control = Control::new(Arc::clone(&link), Some(UnifiedDevice::new(sink, index, cores)));
        Ok(Process::new(link, control, None))
    }

    /// Makes the shared file, maps it, and writes the device's settings into it.
    fn share_memory(self, mode: Mode) -> Result<(OwnedFd, Arc<Link>), CoiError> {
        let capacity = self.config.memory();
        let len = ARENA_OFFSET + Arena::len(capacity, mode);
        let map = || {
            let file = memory_file(c"offsim-device")?;
            grow_file(file.as_fd(), len)?;
            let header = HeaderView::map(file.as_fd(), HOST_VIEWS)?;
            let link = Link::new(header, Arena::map(file.as_fd(), capacity, mode)?, self.cores);
            io::Result::Ok((file, Arc::new(link)))
        };
        map().inspect(|(_, link)| self.write_settings(link)).map_err(|cause| {
            let advice = match mode {
                Mode::Guarded => "most of it is for the checker's guard pages, so".into(),
                Mode::Separate | Mode::Unified => format!("lower {}, or", variables::MEMORY),
            };
            let action = format!(
                "reserve {} MiB of address space for a device \
                 ({advice} raise `ulimit -v` and `ulimit -f`)",
                (2 * len) >> 20
            );
            CoiError::system(action, cause)
        })
    }

    fn write_settings(self, link: &Link) {
        let (settings, arena) = (&link.header.settings, link.arena.span());
        settings.device_index.store(self.index, Relaxed);
        settings.device_count.store(self.config.devices(), Relaxed);
        settings.is_inspected.store(link.arena.is_guarded().into(), Relaxed);
        settings.arena_address.store(arena.start().get(), Relaxed);
        settings.arena_len.store(arena.len().get(), Relaxed);
        settings.stack_size.store(self.program.stack_size.unwrap_or_default().get(), Relaxed);
        let (stack, heap) = (HostAddr::of(&raw const arena).get(), HostAddr::of(link).get());
        let addresses = [stack, heap, offsim_linux::modules::address_in_libc()];
        for (place, address) in settings.host_addresses.iter().zip(addresses) {
            place.store(address, Relaxed);
        }
    }

    /// Waits until the device answers, and lists it for the handler of the host's faults.
    fn wait_for_hello(self, link: &Link) -> Result<Option<Registration>, CoiError> {
        let index = self.index;
        let shared_addresses = match link.ask(Request::new(Operation::Hello, 0, &[]), &mut []) {
            Err(CoiError::ProcessDied(death)) => {
                let cause = io::Error::other(format!("its process {}", death.cause));
                return Err(CoiError::system("start the device", cause));
            }
            answer => answer?.unwrap_or_default(),
        };
        // One address may coincide by chance, about once in 100,000 starts.
        if shared_addresses > 1 {
            tracing::warn!(
                "device {index} has some of the host's addresses, so a kernel that uses a host \
                 pointer may go unnoticed; turn on kernel.randomize_va_space"
            );
        }
        let (pid, arena) = (link.living_pid(), link.arena.span());
        tracing::debug!(index, pid, %arena, "started a device");
        Ok(pid.and_then(|pid| Registration::new(index, pid, &link.arena)))
    }
}

/// The arguments and the environment of a device that runs `program`.
fn command_line(program: &SinkProgram) -> io::Result<(Vec<CString>, Vec<CString>)> {
    let text = |parts: &[&OsStr]| CString::new(parts.join(OsStr::new("=")).as_bytes());
    let arguments = std::iter::once(program.executable.as_os_str());
    let arguments = arguments.chain(program.arguments.iter().map(AsRef::as_ref));
    let sink = (SINK_VARIABLE.into(), program.name.as_str().into());
    let environment = program.environment.clone().unwrap_or_else(|| std::env::vars_os().collect());
    let environment = std::iter::once(sink).chain(environment);
    Ok((
        arguments.map(|argument| text(&[argument])).collect::<Result<_, _>>()?,
        environment.map(|(name, value)| text(&[&name, &value])).collect::<Result<_, _>>()?,
    ))
}
