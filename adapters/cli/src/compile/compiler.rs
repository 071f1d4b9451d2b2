//! Finding a compiler, and running it with the flags of its family.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use offsim_domain::operation::Build;

use super::family::Family;
use super::installation::Installation;
use super::{clang, gcc, gpu_flags};
use crate::error::Error;
use crate::{environment, supervise};

const CHECK: &str = "--check";
/// The variable that chooses the build of a command without `--check`.
const BUILD_VARIABLE: &str = "OFFSIM_BUILD";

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
    pub(crate) const ALL: [Self; 3] = [Self::C, Self::Cxx, Self::Fortran];

    /// The name under which the command is this language's compiler.
    pub(crate) fn command_name(self) -> &'static str {
        match self {
            Self::C => "offsim-cc",
            Self::Cxx => "offsim-c++",
            Self::Fortran => "offsim-fc",
        }
    }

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
        // Given one of its own names, the command would start itself for ever.
        let is_ours = |name: &OsString| {
            Self::ALL.iter().any(|it| Path::new(name).ends_with(it.command_name()))
        };
        let chosen = chosen.filter(|name| !is_ours(name));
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
        let mut arguments = gpu_flags::retarget(arguments);
        let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
        let compiler = self.find(if has("-fopenacc") { Model::OpenAcc } else { Model::OpenMp })?;
        // Meson asks for the linker's version, which clang's wrapper of the linker would answer itself.
        if has("-Wl,--version") {
            return Err(Error::Exec {
                cause: Command::new(&compiler.path).args(arguments).exec(),
                program: compiler.path.into(),
            });
        }
        let mut command = compiler.command()?;
        gpu_flags::drop_missing_libraries(&mut arguments, &compiler.path);
        let (checks, arguments): (Vec<_>, Vec<_>) = arguments.iter().partition(|it| is_check(it));
        let by_flags = checks.into_iter().map(|it| build_of(it)).collect::<Result<Vec<_>, _>>()?;
        let build = by_flags.into_iter().max().map_or_else(build_in_environment, Ok)?;
        if build == Build::Plain {
            let cause = command.args(arguments).exec();
            return Err(Error::Exec { cause, program: command.get_program().into() });
        }
        match compiler.family {
            Family::Clang => {
                clang::instrument::add_flags(&mut command, build)?;
                clang::build::run(command.args(&arguments), build).map(supervise::end_as)
            }
            Family::Gcc(_) => {
                let is_fortran = self == Self::Fortran;
                let _files =
                    gcc::instrument::add_flags(&mut command, &arguments, build, is_fortran)?;
                gcc::instrument::run(&mut command).map(supervise::end_as)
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
                gcc::flags::add(&mut command, build, self.language == Language::Fortran);
            }
            (_, Model::OpenAcc) => {
                let (compiler, variable) = (self.path.clone(), self.language.variable());
                return Err(Error::NoOpenAcc { compiler, variable });
            }
            (Family::Clang, Model::OpenMp) => clang::flags::add_for_clang(&mut command)?,
            (Family::Flang, Model::OpenMp) => clang::flags::add_for_flang(&mut command)?,
        }
        Ok(command)
    }
}

fn is_check(argument: &OsStr) -> bool {
    argument
        .as_bytes()
        .strip_prefix(CHECK.as_bytes())
        .is_some_and(|rest| matches!(rest, [] | [b'=', ..]))
}

/// The build that `text` names, as a flag or as the value of [`BUILD_VARIABLE`].
fn build_named(text: &OsStr) -> Option<Build> {
    match text.to_string_lossy().to_lowercase().trim().trim_start_matches('-') {
        "" | "plain" => Some(Build::Plain),
        "check" => Some(Build::Checked),
        "races" | "race" | "check=races" | "check=race" => Some(Build::Races),
        _ => None,
    }
}

fn build_of(check: &OsStr) -> Result<Build, Error> {
    build_named(check).ok_or_else(|| Error::UnknownCheck(check.display().to_string()))
}

fn build_in_environment() -> Result<Build, Error> {
    let value = environment::value(BUILD_VARIABLE).unwrap_or_default();
    build_named(&value).ok_or_else(|| Error::UnknownBuild(value.display().to_string()))
}
