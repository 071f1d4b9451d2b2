//! What it takes to run on GCC's emulator of COI, unedited.
//!
//! | The emulator | So |
//! |---|---|
//! | destroys every process's pipelines along with any one process | each process has a copy of the library to itself |
//! | takes no arguments or environment, and never reaps its child | it starts a [`stub`], and the sink is our own [`child`] |
//! | hangs, or keeps its lock, when a pipe to the sink breaks | we hold the [`pipes`] open, and answer for a dead sink |
//! | gives up when a signal interrupts it | it runs with signals blocked |

mod child;
mod pipes;
mod stub;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use offsim_domain::ByteLen;
use offsim_domain::intel::Environment;
use offsim_linux::library::{Binding, Library};
use offsim_linux::sync::Mutex;
use offsim_ports::{Cause, CoiError, SinkProgram};
use rustix::process::{Signal, pidfd_send_signal};

use self::pipes::PipeKeeper;
use crate::checked::HostApi;
use crate::liveness::Liveness;
use crate::raw;

/// The variable that sets the number of engines.
pub(crate) const COUNT_VARIABLE: &str = "OFFLOAD_EMUL_NUM";

/// Lets one thread at a time start a process. The emulator cannot run its stub while a child that
/// another thread has forked still has the stub's file open for writing.
static SPAWNING: Mutex<()> = Mutex::new(());

/// The emulator's library, of which each process loads a copy.
#[derive(Debug)]
pub(crate) struct Emulator {
    image: Vec<u8>,
    /// Where `libcoi_device` is likely to be.
    folder: PathBuf,
    /// The size of `/dev/shm`, where the emulator keeps its buffers. The size that it reports
    /// itself is a dummy.
    pub(crate) memory: ByteLen,
}

/// What one process needs when it runs on the emulator.
#[derive(Debug)]
pub(crate) struct Emulation {
    pub(crate) pipes: Arc<PipeKeeper>,
    /// A pidfd for the sink, once that is started.
    sink: OnceLock<OwnedFd>,
}

impl Emulator {
    /// The emulator, if `library` is that. Only Intel's library has a function that names results.
    pub(crate) fn recognise(library: &Library) -> io::Result<Option<Self>> {
        if library.symbol(c"COIResultGetName").is_some() {
            return Ok(None);
        }
        let mut path = std::path::absolute(library.path())?;
        let image = std::fs::read(&path)?;
        path.pop();
        let shared = rustix::fs::statvfs("/dev/shm")?;
        let memory = ByteLen::new(shared.f_blocks.saturating_mul(shared.f_frsize));
        Ok(Some(Self { image, folder: path, memory }))
    }

    /// Makes a process in a new copy of the library. The process has no sink yet.
    pub(crate) fn create_process(
        &self,
        engine: u32,
    ) -> Result<(Arc<HostApi>, raw::Process, Emulation), CoiError> {
        const ACTION: &str = "load a copy of the COI emulator";
        check_spare_files()?;
        // SAFETY: the image is a copy of the library that `Coi` was promised to be COI and has
        // loaded already, so it is as sound to load and has the same functions.
        let api = unsafe {
            let copy = Library::from_bytes(&self.image, Binding::Local);
            HostApi::new(copy.map_err(|cause| CoiError::system(ACTION, io::Error::other(cause)))?)
        };
        let api = Arc::new(api.map_err(|cause| CoiError::system(ACTION, io::Error::other(cause)))?);
        let _alone = SPAWNING.lock();
        let (process, pipes) = stub::run(&api, engine)?;
        Ok((api, process, Emulation { pipes: Arc::new(pipes), sink: OnceLock::new() }))
    }

    /// Starts the sink of a process. `liveness` learns of its end, or that it never began.
    pub(crate) fn start_sink(
        &self,
        Emulation { pipes, sink }: &Emulation,
        engine: u32,
        program: &SinkProgram,
        mut environment: Environment,
        liveness: &Arc<Liveness>,
    ) -> io::Result<()> {
        environment.insert("OFFLOAD_MIC_DIR".into(), pipes.folder().into());
        environment.insert("OFFLOAD_MIC_INDEX".into(), engine.to_string().into());
        let path = environment.entry("LD_LIBRARY_PATH".into()).or_default();
        if !path.is_empty() {
            path.push(":");
        }
        path.push(&self.folder);

        let (watched, pipes) = (Arc::clone(liveness), Arc::clone(pipes));
        let at_end = move |cause| {
            // The death is recorded first, so that whoever gets a made-up answer knows of it.
            watched.record_end(cause);
            pipes.take_over();
        };
        let _alone = SPAWNING.lock();
        let pidfd = child::spawn(program, environment, at_end);
        let pidfd = pidfd.inspect_err(|_| liveness.record_end(Cause::Unknown))?;
        sink.get_or_init(|| pidfd);
        Ok(())
    }
}

impl Emulation {
    pub(crate) fn kill_sink(&self) {
        // Sending fails only if the sink has ended already.
        let _ = self.sink.get().map(|sink| pidfd_send_signal(sink, Signal::KILL));
    }
}

/// Makes sure that some more files can be opened. The emulator opens files for each buffer and each
/// pipeline, and loops for ever if it cannot.
pub(crate) fn check_spare_files() -> Result<(), CoiError> {
    /// This is more than any one call of the emulator opens.
    const SPARE: usize = 16;
    let spare = File::open("/dev/null")
        .and_then(|file| (1..SPARE).map(|_| file.try_clone()).collect::<io::Result<Vec<_>>>());
    spare.map(drop).map_err(|cause| CoiError::system("open files for the COI emulator", cause))
}
