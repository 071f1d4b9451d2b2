//! `offsim cc` and `offsim c++`: finding a clang, and giving it the flags for offloading.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use crate::error::Error;
use crate::installation::{DEVICE_TARGET, Installation};
use crate::{instrument, libdir};

const CHECK: &str = "--check";

/// The endings of the compiler names that are tried, the preferred release first.
const RELEASES: [&str; 9] = ["-19", "-23", "-22", "-21", "-20", "-18", "-17", "-16", ""];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Language {
    C,
    Cxx,
}

impl Language {
    /// Finds the compiler that the user names. If the user names none, it is the first of
    /// [`RELEASES`] that can link an offload program, or else the first that is installed at all.
    pub(crate) fn find(self) -> Result<PathBuf, Error> {
        let (variable, usual) = match self {
            Self::C => ("OFFSIM_CC", "clang"),
            Self::Cxx => ("OFFSIM_CXX", "clang++"),
        };
        let chosen = std::env::var_os(variable).filter(|name| !name.is_empty());
        let releases = || RELEASES.map(|suffix| format!("{usual}{suffix}").into()).to_vec();
        let names: Vec<OsString> = chosen.map_or_else(releases, |name| vec![name]);
        let present: Vec<_> = names.iter().filter_map(|name| which::which(name).ok()).collect();
        let is_complete =
            |path: &&PathBuf| Installation::of(path).is_some_and(|it| it.has("libomp.so"));
        let found = present.iter().find(is_complete).or(present.first()).cloned();
        found.ok_or_else(|| Error::NoCompiler { name: names[0].display().to_string(), variable })
    }

    /// A command that runs the compiler, with the flags that make it build for the simulated device.
    pub(crate) fn command(self) -> Result<Command, Error> {
        let path = self.find()?;
        let mut command = Command::new(&path);
        // Build systems also use the compiler to preprocess and assemble, often with `-Werror`.
        command.args(["--start-no-unused-arguments", "-fopenmp"]);
        command.arg(format!("-fopenmp-targets={DEVICE_TARGET}"));
        if let Some(installation) = Installation::of(&path) {
            // Some packages leave out the libraries for GPUs.
            if !installation.has("libomptarget.devicertl.a") {
                command.arg("-nogpulib");
            }
            // Release 20 asks for link-time optimisation of every device image.
            if installation.is_release(20) && !installation.links_bitcode() {
                command.args(["-Xlinker", "--device-compiler=-fno-lto"]);
            }
            command.arg("-L").arg(libdir::for_linking(|library| installation.has(library))?);
        }
        command.arg("--end-no-unused-arguments");
        Ok(command)
    }

    /// Runs the compiler. A build system may put our own `--check` anywhere among its flags.
    pub(crate) fn compile(self, arguments: &[OsString]) -> Result<ExitCode, Error> {
        let mut command = self.command()?;
        if !arguments.iter().any(|argument| argument == CHECK) {
            let cause = command.args(arguments).exec();
            return Err(Error::Exec { cause, program: command.get_program().into() });
        }
        instrument::add_flags(&mut command)?;
        command.args(arguments.iter().filter(|&argument| argument != CHECK));
        instrument::compile(command)
    }
}
