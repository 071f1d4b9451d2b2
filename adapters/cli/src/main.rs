//! The `offsim` command.
//!
//! It reads arguments, starts programs and writes files. `offsim-report` makes all that the files
//! contain.

mod check;
mod clang_jobs;
mod clang_marks;
mod compiler;
mod doctor;
mod environment;
mod error;
mod family;
mod formats;
mod gcc;
mod installation;
mod instrument;
mod instrument_gcc;
mod libdir;
mod llvm;
mod output;
mod probe;
mod profile;
mod rank;
mod replay;
mod report;
mod run;
mod runtime_dir;
mod status;
mod supervise;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};

use crate::compiler::Language;
use crate::error::Error;

/// Run offload programs on a simulated device that has its own memory.
#[derive(Debug, Parser)]
#[command(name = "offsim", version)]
enum Command {
    /// Run a program, and all its children, on the simulated device
    Run(run::Options),
    /// Do as `run`, and then report each mapping bug with its variable and its line
    Check(check::Options),
    /// Do as `run`, and then show where the time and the bytes went, and what was wasted
    Profile(profile::Options),
    /// Merge the JSON files that `check` or `profile` wrote for several ranks or jobs
    Report(report::Options),
    /// Run clang, or gcc, with the offload flags; `cc --check` builds for all of `check`'s findings
    #[command(disable_help_flag = true)]
    Cc(CompilerArguments),
    /// Run clang++, or g++, with the offload flags
    #[command(name = "c++", disable_help_flag = true)]
    Cxx(CompilerArguments),
    /// Run gfortran, or flang, with the offload flags
    #[command(disable_help_flag = true)]
    Fc(CompilerArguments),
    /// Print a folder that, first in `LD_LIBRARY_PATH`, does the job of `run`
    Libdir,
    /// Run one recorded kernel again, time it, and compare its output with the recorded one
    Replay {
        /// A file from `offsim run --record`
        file: PathBuf,
    },
    /// Show the devices and the compilers, and what is missing
    Doctor,
}

#[derive(Debug, Args)]
struct CompilerArguments {
    /// The compiler's own arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(options) => Err(run::exec(&options)),
        Command::Cc(CompilerArguments { arguments }) => Language::C.compile(&arguments),
        Command::Cxx(CompilerArguments { arguments }) => Language::Cxx.compile(&arguments),
        Command::Fc(CompilerArguments { arguments }) => Language::Fortran.compile(&arguments),
        Command::Check(options) => check::check(&options),
        Command::Profile(options) => profile::profile(&options),
        Command::Report(options) => report::merge(&options),
        Command::Libdir => print_libdir(),
        Command::Replay { file } => replay::replay(&file),
        Command::Doctor => doctor::examine(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("offsim: error: {error}");
        error.exit_code()
    })
}

fn print_libdir() -> Result<ExitCode, Error> {
    let line = [libdir::ensure()?.as_os_str().as_bytes(), b"\n"].concat();
    std::io::stdout().write_all(&line).map_err(Error::Output)?;
    Ok(ExitCode::SUCCESS)
}
