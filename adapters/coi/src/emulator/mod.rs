//! What it takes to run on GCC's emulator of COI, unedited.
//!
//! | The emulator | So |
//! |---|---|
//! | destroys every process's pipelines along with any one process | each process has a copy of the library to itself |
//! | takes no arguments or environment, and never reaps its child | it starts a [`stub`], and the sink is our own [`child`] |
//! | hangs, or keeps its lock, when a pipe to the sink breaks | a [`stand_in`] holds the pipes open, and answers for a dead sink |
//! | gives up when a signal interrupts it | it runs with [`signals`] blocked |

mod child;
mod signals;
mod stand_in;
mod stub;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use offsim_domain::ByteLen;
use offsim_domain::intel::Environment;
use offsim_ports::{Cause, CoiError, SinkProgram};
use parking_lot::Mutex;
use rustix::process::{Signal, pidfd_send_signal};

pub(crate) use self::signals::SignalsBlocked;
use self::stand_in::StandIn;
use crate::checked::HostApi;
use crate::raw;
use crate::system::SharedObject;
use crate::vitals::Vitals;

/// The variable that sets the number of engines.
pub(crate) const COUNT_VARIABLE: &str = "OFFLOAD_EMUL_NUM";

/// The emulator cannot run its stub while a child that we forked has the file open for writing.
static SPAWNING: Mutex<()> = Mutex::new(());

/// The emulator's library, of which each process loads a copy.
#[derive(Debug)]
pub(crate) struct Emulator {
    image: Vec<u8>,
    /// Where `libcoi_device` is likely to be.
    folder: PathBuf,
    /// Its buffers are files in `/dev/shm`, and the size that it reports is a dummy.
    pub(crate) memory: ByteLen,
}

/// What goes with one process of the emulator.
#[derive(Debug)]
pub(crate) struct Emulation {
    pub(crate) stand_in: Arc<StandIn>,
    /// A pidfd, once the sink is started.
    sink: OnceLock<OwnedFd>,
}

impl Emulator {
    /// The emulator, if `library` is that. Intel's library can name its results.
    pub(crate) fn recognise(library: &SharedObject) -> io::Result<Option<Self>> {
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

    /// Makes a process in a new copy of the library. It has no sink yet.
    pub(crate) fn create_process(
        &self,
        engine: u32,
    ) -> Result<(Arc<HostApi>, raw::Process, Emulation), CoiError> {
        const ACTION: &str = "load a copy of the COI emulator";
        check_spare_files()?;
        // SAFETY: it is a copy of a library that was taken for COI.
        let api = unsafe {
            let copy = SharedObject::from_image(&self.image, libc::RTLD_NOW);
            HostApi::new(copy.map_err(|cause| CoiError::system(ACTION, io::Error::other(cause)))?)
        };
        let api = Arc::new(api.map_err(|cause| CoiError::system(ACTION, io::Error::other(cause)))?);
        let _alone = SPAWNING.lock();
        let (process, stand_in) = stub::run(&api, engine)?;
        Ok((api, process, Emulation { stand_in: Arc::new(stand_in), sink: OnceLock::new() }))
    }

    /// Starts the sink of a process. `vitals` learns of its end, or that it never began.
    pub(crate) fn start_sink(
        &self,
        Emulation { stand_in, sink }: &Emulation,
        engine: u32,
        program: &SinkProgram,
        mut environment: Environment,
        vitals: &Arc<Vitals>,
    ) -> io::Result<()> {
        environment.insert("OFFLOAD_MIC_DIR".into(), stand_in.folder().into());
        environment.insert("OFFLOAD_MIC_INDEX".into(), engine.to_string().into());
        let path = environment.entry("LD_LIBRARY_PATH".into()).or_default();
        if !path.is_empty() {
            path.push(":");
        }
        path.push(&self.folder);

        let (watched, stand_in) = (Arc::clone(vitals), Arc::clone(stand_in));
        let at_end = move |cause| {
            // In this order, so that whoever gets a made-up answer knows of the death.
            watched.expire(cause);
            stand_in.take_over();
        };
        let _alone = SPAWNING.lock();
        let pidfd = child::spawn(program, environment, at_end);
        let pidfd = pidfd.inspect_err(|_| vitals.expire(Cause::Unknown))?;
        sink.get_or_init(|| pidfd);
        Ok(())
    }
}

impl Emulation {
    pub(crate) fn kill_sink(&self) {
        // It fails only if the sink has ended.
        let _ = self.sink.get().map(|sink| pidfd_send_signal(sink, Signal::KILL));
    }
}

/// Each buffer and each pipeline is open files, and with none left the emulator loops for ever.
pub(crate) fn check_spare_files() -> Result<(), CoiError> {
    /// More than any one step opens.
    const SPARE: usize = 16;
    let spare = File::open("/dev/null")
        .and_then(|file| (1..SPARE).map(|_| file.try_clone()).collect::<io::Result<Vec<_>>>());
    spare.map(drop).map_err(|cause| CoiError::system("open files for the COI emulator", cause))
}
