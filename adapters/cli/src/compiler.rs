//! `offsim cc`, `offsim c++` and `offsim fc`: finding a compiler, and running it with the flags of
//! its family.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use crate::error::Error;
use crate::family::Family;
use crate::installation::Installation;
use crate::{gcc, instrument, instrument_gcc, llvm, supervise};

const CHECK: &str = "--check";

/// The endings of clang's names that are tried, the preferred release first.
const RELEASES: [&str; 9] = ["-19", "-23", "-22", "-21", "-20", "-18", "-17", "-16", ""];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    C,
    Cxx,
    Fortran,
}

/// The directives that a program is written with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Model {
    OpenMp,
    OpenAcc,
}

/// A compiler that is installed, and what it is to compile.
#[derive(Debug)]
pub(crate) struct Compiler {
    pub(crate) path: PathBuf,
    pub(crate) family: Family,
    pub(crate) language: Language,
    pub(crate) model: Model,
}

impl Language {
    /// The variable by which the user names a compiler.
    fn variable(self) -> &'static str {
        match self {
            Self::C => "OFFSIM_CC",
            Self::Cxx => "OFFSIM_CXX",
            Self::Fortran => "OFFSIM_FC",
        }
    }

    /// The names that are tried if the user gives none, and Debian's packages for the first.
    fn usual(self, model: Model) -> (Vec<OsString>, &'static str) {
        let clang = |name| {
            let names = RELEASES.map(|suffix| format!("{name}{suffix}").into());
            (names.to_vec(), "clang-19 clang-tools-19 libomp-19-dev")
        };
        let gnu = |name: &'static str| (vec![name.into()], name);
        match (self, model) {
            (Self::C, Model::OpenMp) => clang("clang"),
            (Self::Cxx, Model::OpenMp) => clang("clang++"),
            (Self::C, Model::OpenAcc) => gnu("gcc"),
            (Self::Cxx, Model::OpenAcc) => gnu("g++"),
            (Self::Fortran, _) => gnu("gfortran"),
        }
    }

    /// Finds the compiler that the user names, or else the usual one. Of several releases of clang,
    /// it takes the first that can link an offload program, or else the first that is installed.
    pub(crate) fn find(self, model: Model) -> Result<Compiler, Error> {
        let (variable, (usual, packages)) = (self.variable(), self.usual(model));
        let chosen = std::env::var_os(variable).filter(|name| !name.is_empty());
        let names = chosen.map_or(usual, |name| vec![name]);
        let present: Vec<_> = names.iter().filter_map(|name| which::which(name).ok()).collect();
        let is_complete =
            |path: &&PathBuf| Installation::of(path).is_some_and(|it| it.has("libomp.so"));
        let path =
            present.iter().find(is_complete).or(present.first()).cloned().ok_or_else(|| {
                Error::NoCompiler { name: names[0].display().to_string(), packages, variable }
            })?;
        // The command may run in another folder.
        let path = std::path::absolute(&path).unwrap_or(path);
        Ok(Compiler { family: Family::of(&path), path, language: self, model })
    }

    /// Runs the compiler. A build system may put our own `--check` anywhere among its flags.
    pub(crate) fn compile(self, arguments: &[OsString]) -> Result<ExitCode, Error> {
        let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
        let compiler = self.find(if has("-fopenacc") { Model::OpenAcc } else { Model::OpenMp })?;
        let mut command = compiler.command()?;
        if !has(CHECK) {
            let cause = command.args(arguments).exec();
            return Err(Error::Exec { cause, program: command.get_program().into() });
        }
        let arguments: Vec<_> = arguments.iter().filter(|&argument| argument != CHECK).collect();
        match compiler.family {
            Family::Clang => {
                instrument::add_flags(&mut command)?;
                run_without(command.args(arguments), instrument::is_noise)
            }
            Family::Gcc(_) => {
                let is_fortran = self == Self::Fortran;
                let _files = instrument_gcc::add_flags(&mut command, &arguments, is_fortran)?;
                run_without(&mut command, instrument_gcc::is_noise)
            }
            Family::Flang => Err(Error::CannotInstrument(compiler.path)),
        }
    }
}

impl Compiler {
    /// A command that runs the compiler, with the flags that make it build for the simulated device.
    pub(crate) fn command(&self) -> Result<Command, Error> {
        let mut command = Command::new(&self.path);
        match (self.family, self.model) {
            (Family::Gcc(build), model) => {
                command.arg(if model == Model::OpenAcc { "-fopenacc" } else { "-fopenmp" });
                gcc::add_flags(&mut command, build, self.language == Language::Fortran);
            }
            (_, Model::OpenAcc) => {
                let (compiler, variable) = (self.path.clone(), self.language.variable());
                return Err(Error::NoOpenAcc { compiler, variable });
            }
            (Family::Clang, Model::OpenMp) => llvm::add_clang_flags(&mut command)?,
            (Family::Flang, Model::OpenMp) => llvm::add_flang_flags(&mut command)?,
        }
        Ok(command)
    }
}

/// Runs `compiler`, and drops the lines that only our own flags make it print.
fn run_without(compiler: &mut Command, is_noise: fn(&[u8]) -> bool) -> Result<ExitCode, Error> {
    let program = compiler.get_program().to_owned();
    let failed = |cause| Error::Exec { program: program.clone(), cause };
    let mut child = compiler.stderr(Stdio::piped()).spawn().map_err(failed)?;
    for line in child.stderr.take().into_iter().flat_map(|it| BufReader::new(it).split(b'\n')) {
        let line = line.map_err(failed)?;
        if !is_noise(&line) {
            // The compiler's status tells of a failure even if nobody reads this.
            let _ = std::io::stderr().write_all(&[&line[..], b"\n"].concat());
        }
    }
    child.wait().map(supervise::end_as).map_err(failed)
}
