//! One device's process, from its start to its end.

use std::collections::hash_map::{Entry, HashMap};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use offsim_domain::{Address, ByteLen, CpuMask, HostAddr, Span};
use offsim_ports::{Cause, CoiError, SinkProgram};
use parking_lot::Mutex;
use rustix::fs::ftruncate;
use rustix::process::{Pid, Resource, Signal, getpid, getrlimit, kill_process};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::arena::{Arena, Reach};
use super::child::Command;
use super::control::Control;
use super::copier::{Copier, Deferred};
use super::fault::Registration;
use super::helper::Helper;
use super::inspector::View;
use super::link::{Event, Link};
use super::patrol::Patrol;
use super::queue::Call;
use super::resident::Resident;
use crate::Config;
use crate::shared::addresses::HOST_VIEWS;
use crate::shared::{ARENA_OFFSET, BoardView, CONTROL_CHANNEL, Operation};
use crate::system::memory_file;

/// How long an idle device may take over its destructors before it is killed.
const EXIT_GRACE: Duration = Duration::from_secs(10);

/// The process of a simulated device.
#[derive(Debug)]
pub struct Process {
    pub(super) link: Arc<Link>,
    pub(super) shares_symbols: bool,
    control: Arc<Mutex<Control>>,
    /// The channels whose threads run, and which no [`Pipeline`] has.
    idle_channels: Mutex<Vec<u16>>,
    /// By channel.
    copiers: Mutex<HashMap<u16, Copier>>,
    /// It ends once the device is reaped and buried. A device in this process has none.
    watcher: Option<Mutex<Helper>>,
    registration: Option<Registration>,
}

/// A pipeline of a simulated device.
#[derive(Debug)]
pub struct Pipeline {
    pub(super) channel: u16,
    is_confined: bool,
}

impl Process {
    pub(super) fn start(
        config: Config,
        index: u32,
        cores: Option<CpuSet>,
        program: &SinkProgram,
        cleanup: fn(u32),
    ) -> Result<Self, CoiError> {
        let (file, link) = share_memory(
            config.memory(),
            if program.is_inspected { Reach::Guarded } else { Reach::Apart },
            cores,
        )?;
        let link = Arc::new(link);
        greet(&link, index, config.devices(), program);

        let action = format!("start {}", program.executable.display());
        let failed = move |cause| CoiError::system(&action, cause);
        let command = Command::new(program, cleanup).map_err(&failed)?;
        let watch = {
            let (link, failed) = (Arc::clone(&link), failed.clone());
            move || {
                let _ = cores.map(|cores| sched_setaffinity(None, &cores));
                let patrol = Patrol::new(&link, config.faults().timeout);
                let status = command.run(&file, &link.board.greeting.monitor, &link.pid, patrol);
                link.bury(status.map_err(failed));
            }
        };
        let watcher = Helper::spawn(c"offsim-watcher", watch).map_err(failed)?;

        let mut process = Self::new(link, Some(watcher), None);
        process.shares_symbols = program.shares_symbols;
        process.say_hello(index)?;
        Ok(process)
    }

    /// Starts a device in this process.
    pub(super) fn start_resident(
        config: Config,
        index: u32,
        resident: Resident,
        program: &SinkProgram,
    ) -> Result<Self, CoiError> {
        let link = Arc::new(share_memory(config.memory(), Reach::Resident, resident.cores)?.1);
        greet(&link, index, config.devices(), program);
        link.pid.store(getpid().as_raw_pid(), SeqCst);
        let patrol = {
            let link = Arc::clone(&link);
            move || {
                let mut patrol = Patrol::new(&link, config.faults().timeout);
                while !link.is_dead() {
                    std::thread::sleep(patrol.interval());
                    patrol.make_round();
                }
            }
        };
        Helper::spawn(c"offsim-watcher", patrol)
            .map_err(|cause| CoiError::system("start the device", cause))?;
        tracing::debug!(index, arena = %link.arena.span(), "started a unified device");
        Ok(Self::new(link, None, Some(resident)))
    }

    fn new(link: Arc<Link>, watcher: Option<Helper>, resident: Option<Resident>) -> Self {
        Self {
            shares_symbols: false,
            control: Arc::new(Mutex::new(Control::new(Arc::clone(&link), resident))),
            idle_channels: Mutex::default(),
            copiers: Mutex::default(),
            watcher: watcher.map(Mutex::new),
            registration: None,
            link,
        }
    }

    #[inline]
    pub(super) fn is_resident(&self) -> bool {
        self.watcher.is_none()
    }

    pub(super) fn view(&self) -> View {
        View { link: Arc::clone(&self.link), control: Arc::clone(&self.control) }
    }

    fn say_hello(&mut self, index: u32) -> Result<(), CoiError> {
        let shared_landmarks = match self.control()?.ask(Operation::Hello, 0, &[]) {
            Err(CoiError::ProcessDied(death)) => {
                let cause = io::Error::other(format!("its process {}", death.cause));
                return Err(CoiError::system("start the device", cause));
            }
            answer => answer?.unwrap_or_default(),
        };
        // One may coincide by chance, about once in 100,000 starts.
        if shared_landmarks > 1 {
            tracing::warn!(
                "device {index} has some of the host's addresses, so a kernel that uses a host \
                 pointer may go unnoticed; turn on kernel.randomize_va_space"
            );
        }
        let pid = self.link.living_pid();
        let arena = self.link.arena.span();
        self.registration = pid.and_then(|pid| Registration::new(index, pid, arena));
        tracing::debug!(index, pid, %arena, "started a device");
        Ok(())
    }

    pub(super) fn control(&self) -> Result<impl std::ops::DerefMut<Target = Control>, CoiError> {
        self.link.check().map(|()| self.control.lock())
    }

    pub(super) fn create_pipeline(&self, cpus: Option<CpuMask>) -> Result<Pipeline, CoiError> {
        let pipeline = Pipeline { channel: self.take_channel()?, is_confined: cpus.is_some() };
        if let Some(Err(error)) = cpus.map(|cpus| self.confine(pipeline.channel, cpus)) {
            self.destroy_pipeline(pipeline);
            return Err(error);
        }
        Ok(pipeline)
    }

    fn take_channel(&self) -> Result<u16, CoiError> {
        self.link.check()?;
        let idle = self.idle_channels.lock().pop();
        idle.map_or_else(|| self.control()?.start_channel(), Ok)
    }

    /// An empty mask lifts the confinement.
    fn confine(&self, channel: u16, cpus: CpuMask) -> Result<(), CoiError> {
        let positions: Vec<u8> = cpus.threads().flat_map(u32::to_ne_bytes).collect();
        self.control()?.order(
            Operation::ConfinePipeline,
            channel.into(),
            &positions,
            "confine a pipeline",
        )
    }

    pub(super) fn destroy_pipeline(&self, Pipeline { channel, is_confined }: Pipeline) {
        let reset = || {
            self.link.check()?;
            self.link.last_pending(channel).map_or(Ok(()), |call| self.link.wait_for(call))?;
            if is_confined { self.confine(channel, CpuMask::default()) } else { Ok(()) }
        };
        if reset().is_ok() {
            self.idle_channels.lock().push(channel);
        }
    }

    /// Leaves a copy to the copier of `channel`.
    ///
    /// # Safety
    /// As for [`Copier::submit`].
    pub(super) unsafe fn defer(&self, channel: u16, copy: Deferred) -> Result<Event, CoiError> {
        let mut copiers = self.copiers.lock();
        let copier = match copiers.entry(channel) {
            Entry::Occupied(copier) => copier.into_mut(),
            Entry::Vacant(place) => place.insert(Copier::start(Arc::clone(&self.link), channel)?),
        };
        // SAFETY: the conditions are the caller's.
        Ok(unsafe { copier.submit(copy) })
    }

    pub(super) fn stop(&self) {
        if self.link.check_owner().is_err() {
            return;
        }
        let watcher = self.watcher.as_ref().map(Mutex::lock);
        self.link.is_stopping.store(true, SeqCst);
        // Threads cannot be killed. They get no more calls, and nobody waits for them.
        let Some(watcher) = watcher else { return self.link.bury(Ok(Cause::Stopped)) };
        let has_exited = self.link.is_idle() && {
            let exit =
                Call::new(Operation::Exit as u16, &[0; 8], Span::empty(HostAddr::default()), &[]);
            // SAFETY: the call has no output.
            let _ = exit.and_then(|exit| unsafe { self.link.submit(CONTROL_CHANNEL, exit) });
            watcher.ends_within(EXIT_GRACE)
        };
        if !has_exited {
            if let Some(pid) = self.link.living_pid().and_then(Pid::from_raw) {
                let _ = kill_process(pid, Signal::KILL);
            }
            watcher.join();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.link.check_owner().is_ok() {
            self.stop();
            self.copiers.get_mut().drain().for_each(|(_, copier)| copier.finish());
        } else {
            // A forked child has neither the threads nor the mappings that these would release.
            let _ =
                ManuallyDrop::new((Arc::clone(&self.link), std::mem::take(self.copiers.get_mut())));
        }
    }
}

fn share_memory(
    capacity: ByteLen,
    reach: Reach,
    cores: Option<CpuSet>,
) -> Result<(OwnedFd, Link), CoiError> {
    let len = ARENA_OFFSET + Arena::len(capacity, reach);
    let map = || {
        // Growing a file past this limit would raise a signal that ends the program.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < len) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let file = memory_file(c"offsim-device")?;
        ftruncate(&file, len)?;
        let link = Link::new(
            BoardView::map(file.as_fd(), HOST_VIEWS)?,
            Arena::map(file.as_fd(), capacity, reach)?,
            cores.unwrap_or_default(),
        );
        io::Result::Ok((file, link))
    };
    map().map_err(|cause| {
        let (needed, variable) = ((2 * len) >> 20, Config::MEMORY_VARIABLE);
        let way_out = match reach {
            Reach::Guarded => "most of it is for the checker's guard pages, so".into(),
            Reach::Apart | Reach::Resident => format!("lower {variable}, or"),
        };
        let action = format!(
            "reserve {needed} MiB of address space for a device \
             ({way_out} raise `ulimit -v` and `ulimit -f`)"
        );
        CoiError::system(action, cause)
    })
}

fn greet(link: &Link, index: u32, count: u32, program: &SinkProgram) {
    let greeting = &link.board.greeting;
    greeting.engine_index.store(index, Relaxed);
    greeting.engine_count.store(count, Relaxed);
    greeting.is_inspected.store(link.arena.is_guarded().into(), Relaxed);
    greeting.arena_address.store(link.arena.span().start().get(), Relaxed);
    greeting.arena_len.store(link.arena.span().len().get(), Relaxed);
    greeting.stack_size.store(program.stack_size.unwrap_or_default().get(), Relaxed);
    let library = HostAddr::of(libc::getpid as *const ());
    let landmarks = [HostAddr::of(&raw const index), HostAddr::of(link), library];
    for (place, landmark) in greeting.landmarks.iter().zip(landmarks) {
        place.store(landmark.get(), Relaxed);
    }
}
