//! Why the command itself failed.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use offsim_backend::simulator::ConfigError;
use offsim_domain::shape::BadExtent;
use offsim_ports::Cause;
use offsim_report::MergeError;
use offsim_report::check::SuppressionsError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot run `{}`: {cause}{}", program.display(), stray_unit(program))]
    Exec { program: OsString, cause: io::Error },
    #[error(
        "found no `{name}`; install it (Debian: {packages}), or set {variable} to the name or path of a compiler, with no arguments"
    )]
    NoCompiler { name: String, packages: &'static str, variable: &'static str },
    #[error(
        "`{}` is not GCC, which offsim needs for OpenACC; unset {variable}, or set it to a GCC",
        compiler.display()
    )]
    NoOpenAcc { compiler: PathBuf, variable: &'static str },
    #[error(
        "`{}` is flang, which has no sanitizer for --check to use; build with gfortran, or leave out --check and `offsim check` finds the kinds that need no instrumented build",
        .0.display()
    )]
    CannotInstrument(PathBuf),
    #[error("an instrumented build with clang cannot take an argument that has a line break in it")]
    BrokenLine,
    #[error(
        "cannot unpack the runtime library ({0}); set XDG_CACHE_HOME to a folder where programs may be written and run"
    )]
    NoLibdir(String),
    #[error("this build of offsim has no runtime library in it; rebuild it with `cargo build`")]
    NothingEmbedded,
    #[error(transparent)]
    Setting(#[from] ConfigError),
    #[error(transparent)]
    Shape(#[from] BadExtent),
    #[error("`{0}` is unknown; use --check, or --check=races to find races too")]
    UnknownCheck(String),
    #[error("OFFSIM_BUILD is `{0}`, but must be `plain`, `check` or `races`")]
    UnknownBuild(String),
    #[error(
        "`{}` has none of libomptarget.so, liboffloadmic_host.so.5 and liboffloadmic_target.so.5",
        .0.display()
    )]
    EmptyRuntimeDir(PathBuf),
    #[error("cannot record in `{}`: {cause}", folder.display())]
    Record { folder: PathBuf, cause: io::Error },
    #[error(
        "the replayed kernel {0}\n  help: a recording lacks host memory, and what earlier kernels allocated"
    )]
    Replay(Cause),
    #[error(transparent)]
    Switch(#[from] offsim_domain::BadSwitch),
    #[error("cannot watch over the program: {0}")]
    Supervise(io::Error),
    #[error("cannot write `{}`: {cause}", file.display())]
    Write { file: PathBuf, cause: io::Error },
    #[error(transparent)]
    Suppressions(#[from] SuppressionsError),
    #[error(transparent)]
    Merge(#[from] MergeError),
    #[error("cannot merge `{}`: --json writes it too, so each merge would add to it", .0.display())]
    MergesOwnOutput(PathBuf),
    #[error("{options} are for the files of `offsim {command}`")]
    OptionsOfOtherFormat { options: &'static str, command: &'static str },
    #[error("cannot write to standard output: {0}")]
    Output(io::Error),
}

/// In `--memory 1 GiB ./app`, the shell has made the unit a word, which looks like the program.
fn stray_unit(program: &OsStr) -> &'static str {
    match offsim_domain::read_size(&format!("1{}", program.display())) {
        Some(_) => "\n  help: write a size as one word, such as 1GiB",
        None => "",
    }
}

impl Error {
    /// The exit status. These are the ones that `env` and `timeout` use, and programs seldom do.
    pub(crate) fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Exec { cause, .. } if cause.kind() != io::ErrorKind::NotFound => 126,
            Self::Exec { .. } | Self::NoCompiler { .. } => 127,
            Self::Replay(_) => 1,
            _ => 125,
        })
    }
}
