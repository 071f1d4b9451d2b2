//! `offsim run`: the options and the environment that put a program on offsim's runtimes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Args;
use offsim_backend::simulator::Config;
use offsim_backend::{Fault, variables};
use offsim_domain::recording::FOLDER_VARIABLE;
use offsim_domain::shape::Extent;
use rustix::fs::{Access, access};
use rustix::process::{getgid, getuid};

use crate::environment;
use crate::error::Error;
use crate::libdir::{self, REDIRECT, RUNTIMES};
use crate::runtime_dir;

#[derive(Debug, Args)]
#[group(skip)]
pub(crate) struct Options {
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[arg(help = "The number of devices [default: 4] [env: OFFSIM_DEVICES]")]
    devices: Option<String>,
    #[arg(long, value_name = "SIZE")]
    #[arg(
        help = "Each device's memory, such as 512M or 1.5GiB [default: 16GiB] [env: OFFSIM_MEMORY]"
    )]
    memory: Option<String>,
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[arg(help = "The number of teams in an OpenMP region that asks for none \
                  [default: 1, or 4 under a check] [env: OFFSIM_TEAMS]")]
    teams: Option<String>,
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[arg(help = "The number of threads in each team of such a region \
                  [default: one for each core, or 4 under a check] [env: OFFSIM_THREADS]")]
    threads: Option<String>,
    #[arg(long)]
    #[arg(help = "Run OpenMP kernels in the program's own process, where they reach its memory \
                  and its debugger [env: OFFSIM_UNIFIED]")]
    unified: bool,
    #[arg(long)]
    #[arg(help = "Let MPI take a device's addresses, as a GPU-aware one does \
                  [env: OFFSIM_GPU_AWARE_MPI, MPICH_GPU_SUPPORT_ENABLED]")]
    gpu_aware_mpi: bool,
    #[arg(long, value_name = "DIR")]
    #[arg(help = "Save the first launch of each OpenMP kernel for `offsim replay` \
                  [env: OFFSIM_RECORD]")]
    record: Option<PathBuf>,
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[arg(help = "Fail each process's Nth device allocation [env: OFFSIM_FAIL_ALLOCATION]")]
    fail_allocation: Option<String>,
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[arg(help = "Lose the device at each process's Nth launch [env: OFFSIM_LOSE_DEVICE]")]
    lose_device: Option<String>,
    #[arg(long, value_name = "SEED", allow_negative_numbers = true)]
    #[arg(
        help = "Delay and reorder the work that nothing waits for, so that a missing wait fails \
                  [env: OFFSIM_REORDER]"
    )]
    reorder: Option<String>,
    #[arg(long, value_name = "TIME", allow_negative_numbers = true)]
    #[arg(
        help = "End a kernel that runs for longer than this, such as 30s or 500ms, and name it \
                  [env: OFFSIM_TIMEOUT]"
    )]
    timeout: Option<String>,
    #[arg(long, value_name = "NAME")]
    #[arg(help = "The backend that provides the devices [default: sim] [env: OFFSIM_BACKEND]")]
    backend: Option<String>,
    #[arg(long, value_name = "DIR")]
    #[arg(help = "Use the runtime libraries in this folder, which have a backend of their own \
                  [env: OFFSIM_RUNTIME_DIR]")]
    runtime_dir: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Options {
    /// A command that runs the program, with the settings in its environment.
    pub(crate) fn command(&self) -> Result<Command, Error> {
        let faults = self.faults();
        let config = Config::from_env_or(self.devices.as_deref(), self.memory.as_deref(), &faults)?;
        let mut command = on_simulator(&self.command[0], config)?;
        command.envs(faults.into_iter().map(|(fault, text)| (fault.variable(), text)));
        self.set_shape(&mut command, None)?;
        if self.unified || Config::is_unified_wanted()? {
            command.env(variables::UNIFIED, "1");
        }
        command.envs(self.gpu_aware_mpi.then_some((variables::GPU_AWARE_MPI[0], "1")));
        let inherited = environment::value(FOLDER_VARIABLE);
        if let Some(folder) = self.record.clone().or(inherited.map(PathBuf::from)) {
            let made = writable_folder(&folder).map_err(|cause| Error::Record { folder, cause })?;
            command.env(FOLDER_VARIABLE, made);
        }
        command.envs(self.backend.iter().map(|name| (offsim_domain::variables::BACKEND, name)));
        runtime_dir::prefer(&mut command, self.runtime_dir.as_deref())?;
        command.args(&self.command[1..]);
        Ok(command)
    }

    /// Does as [`command`](Self::command) for a check, where regions have the same shape on any machine.
    pub(crate) fn command_for_check(&self) -> Result<Command, Error> {
        const HOST_THREADS: &str = "OMP_NUM_THREADS";
        let mut command = self.command()?;
        self.set_shape(&mut command, Some(Extent::FOR_CHECK))?;
        // Which of the host's offloads are unordered depends on how many threads issue them.
        if environment::value(HOST_THREADS).is_none() {
            command.env(HOST_THREADS, Extent::FOR_CHECK.to_string());
        }
        Ok(command)
    }

    fn set_shape(&self, command: &mut Command, default: Option<u32>) -> Result<(), Error> {
        for (extent, option) in [(Extent::Teams, &self.teams), (Extent::Threads, &self.threads)] {
            let inherited = environment::value(extent.variable()).unwrap_or_default();
            let number = match option {
                Some(text) => Extent::read(extent.option(), text)?,
                None => Extent::read(extent.variable(), &inherited.to_string_lossy())?,
            };
            command.envs(number.or(default).map(|number| (extent.variable(), number.to_string())));
        }
        Ok(())
    }

    fn faults(&self) -> Vec<(Fault, String)> {
        let options = [
            (Fault::FailAllocation, &self.fail_allocation),
            (Fault::LoseDevice, &self.lose_device),
            (Fault::Reorder, &self.reorder),
            (Fault::Timeout, &self.timeout),
        ];
        options.into_iter().filter_map(|(fault, text)| Some((fault, text.clone()?))).collect()
    }
}

/// Makes `folder` if need be, and returns its absolute path, since the program may change directory.
fn writable_folder(folder: &Path) -> std::io::Result<PathBuf> {
    std::fs::create_dir_all(folder)?;
    access(folder, Access::WRITE_OK)?;
    std::path::absolute(folder)
}

/// Replaces this process with the program, so that its streams, signals and exit status need no passing on.
pub(crate) fn exec(options: &Options) -> Error {
    let program = &options.command[0];
    match options.command() {
        Ok(mut command) => {
            if changes_identity(program) {
                eprintln!(
                    "offsim: warning: `{}` is set-user-ID or set-group-ID, so the loader ignores \
                     offsim for it and its children; put `offsim run` after it",
                    program.display()
                );
            }
            Error::Exec { cause: command.exec(), program: program.clone() }
        }
        Err(error) => error,
    }
}

/// Does as [`on_runtimes`], and sets the number and the memory of the simulated devices.
pub(crate) fn on_simulator(program: &OsStr, config: Config) -> Result<Command, Error> {
    let mut command = on_runtimes(program)?;
    command
        .env(variables::DEVICES, config.devices().to_string())
        .env(variables::MEMORY, config.memory().get().to_string());
    Ok(command)
}

/// A command that runs `program`, and all that it starts, on our runtimes.
pub(crate) fn on_runtimes(program: &OsStr) -> Result<Command, Error> {
    let folder = libdir::ensure()?;
    let mut command = Command::new(program);
    // Otherwise a Fortran host's output would come after that of its kernels.
    command.env("GFORTRAN_UNBUFFERED_PRECONNECTED", "y");
    // Except for GCC's programs, either variable is enough by itself, so a script may overwrite one of them.
    put_first(&mut command, "LD_LIBRARY_PATH", &folder);
    put_first(&mut command, "LD_AUDIT", &folder.join(REDIRECT));
    command.envs(RUNTIMES.iter().map(|runtime| (runtime.variable, folder.join(runtime.file))));
    Ok(command)
}

/// Puts `path` first in a list that is separated by colons.
fn put_first(command: &mut Command, variable: &str, path: &Path) {
    let (first, inherited) =
        (path.as_os_str().as_bytes(), std::env::var_os(variable).unwrap_or_default());
    // An empty list has no entries. An empty entry would mean the current folder.
    let others = inherited.as_bytes().split(|&byte| byte == b':').filter(|_| !inherited.is_empty());
    let list: Vec<_> =
        std::iter::once(first).chain(others.filter(|&other| other != first)).collect();
    command.env(variable, OsStr::from_bytes(&list.join(&b':')));
}

/// Whether running `program` would change the user or the group of the process.
fn changes_identity(program: &OsStr) -> bool {
    let file = which::which(program).ok().and_then(|path| path.metadata().ok());
    file.is_some_and(|file| {
        (file.mode() & 0o4000 != 0 && file.uid() != getuid().as_raw())
            || (file.mode() & 0o2000 != 0 && file.gid() != getgid().as_raw())
    })
}
