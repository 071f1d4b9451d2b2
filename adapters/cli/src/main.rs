//! The `offsim` command.
//!
//! It reads arguments, starts programs and writes files. `offsim-report` makes all that the files
//! contain.

mod bindir;
mod check;
mod compile;
mod doctor;
mod environment;
mod error;
mod formats;
mod libdir;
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
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser};
use clap_complete::Shell;

use crate::compile::Language;
use crate::error::Error;

/// Run offload programs on a simulated device that has its own memory.
#[derive(Debug, Parser)]
#[command(name = "offsim", version, defer = true)]
enum Command {
    /// Run a program, and all its children, on the simulated device
    Run(run::Options),
    /// Do as `run`, and then report each mapping bug with its variable and its line
    Check(check::Options),
    /// Do as `run`, and then show where the time and the bytes went, and what was wasted
    Profile(profile::Options),
    /// Merge the JSON files that `check` or `profile` wrote for several ranks or jobs
    Report(report::Options),
    /// Run clang, or gcc, with the offload flags; `cc --check=races` builds for all of `check`'s findings
    #[command(disable_help_flag = true)]
    Cc(CompilerArguments),
    /// Run clang++, or g++, with the offload flags
    #[command(name = "c++", disable_help_flag = true)]
    Cxx(CompilerArguments),
    /// Run gfortran, or flang, with the offload flags
    #[command(disable_help_flag = true)]
    Fc(CompilerArguments),
    /// Print a folder that, first in `LD_LIBRARY_PATH`, does the job of `run` for clang's and Intel's programs
    Libdir,
    /// Print a folder with offsim-cc, offsim-c++, offsim-fc and offsim.cmake
    Bindir,
    /// Run one recorded kernel again, time it, and compare its output with the recorded one
    Replay {
        /// A file from `offsim run --record`
        file: PathBuf,
    },
    /// Show the devices and the compilers, and what is missing
    Doctor,
    /// Print the script by which a shell completes offsim's subcommands and options
    Completions { shell: Shell },
    /// Write the manual pages of the command and of its subcommands
    Man {
        /// The folder for them, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
}

#[derive(Debug, Args)]
struct CompilerArguments {
    /// The compiler's own arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

fn main() -> ExitCode {
    bindir::run_by_name().unwrap_or_else(|| carry_out(Command::parse())).unwrap_or_else(|error| {
        eprintln!("offsim: error: {error}");
        error.exit_code()
    })
}

fn carry_out(command: Command) -> Result<ExitCode, Error> {
    match command {
        Command::Run(options) => Err(run::exec(&options)),
        Command::Cc(CompilerArguments { arguments }) => Language::C.compile(&arguments),
        Command::Cxx(CompilerArguments { arguments }) => Language::Cxx.compile(&arguments),
        Command::Fc(CompilerArguments { arguments }) => Language::Fortran.compile(&arguments),
        Command::Check(options) => check::check(&options),
        Command::Profile(options) => profile::profile(&options),
        Command::Report(options) => report::merge(&options),
        Command::Libdir => print_path(&libdir::ensure()?),
        Command::Bindir => print_path(&bindir::ensure()?),
        Command::Replay { file } => replay::replay(&file),
        Command::Doctor => doctor::examine(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "offsim", &mut script);
            print(&script)
        }
        Command::Man { folder } => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Command::command(), &folder))
            .map(|()| ExitCode::SUCCESS)
            .map_err(|cause| Error::Write { file: folder, cause }),
    }
}

fn print_path(path: &Path) -> Result<ExitCode, Error> {
    print(&[path.as_os_str().as_bytes(), b"\n"].concat())
}

fn print(text: &[u8]) -> Result<ExitCode, Error> {
    std::io::stdout().write_all(text).map_err(Error::Output)?;
    Ok(ExitCode::SUCCESS)
}
