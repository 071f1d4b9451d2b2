//! `offsim cc` and `offsim c++`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::error::Error;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Language {
    C,
    Cxx,
}

impl Language {
    /// The compiler that the user names, or else clang 19, or else the system's clang.
    pub(crate) fn find(self) -> Result<PathBuf, Error> {
        let (variable, usual) = match self {
            Self::C => ("OFFSIM_CC", ["clang-19", "clang"]),
            Self::Cxx => ("OFFSIM_CXX", ["clang++-19", "clang++"]),
        };
        let chosen = std::env::var_os(variable).filter(|name| !name.is_empty());
        let names = chosen.map_or_else(|| usual.map(OsString::from).to_vec(), |name| vec![name]);
        let found = names.iter().find_map(|name| which::which(name).ok());
        found.ok_or_else(|| Error::NoCompiler { name: names[0].display().to_string(), variable })
    }

    /// The compiler, with the flags that make it build for the simulated device.
    pub(crate) fn command(self) -> Result<Command, Error> {
        let mut command = Command::new(self.find()?);
        // Build systems also use the compiler to preprocess and assemble, often with `-Werror`.
        command.args([
            "--start-no-unused-arguments",
            "-fopenmp",
            "-fopenmp-targets=x86_64-pc-linux-gnu",
            "--end-no-unused-arguments",
        ]);
        Ok(command)
    }

    /// Becomes the compiler.
    pub(crate) fn exec(self, arguments: &[OsString]) -> Error {
        self.command().map_or_else(
            |error| error,
            |mut command| Error::Exec {
                cause: command.args(arguments).exec(),
                program: command.get_program().into(),
            },
        )
    }
}
