//! The names under which the command is a compiler or an archiver, for build systems that want one word.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use crate::compiler::{Language, Model};
use crate::error::Error;
use crate::libdir;

const TOOLCHAIN: (&str, &str) = ("offsim.cmake", include_str!("../offsim.cmake"));

/// The names under which the command is an archiver, each with the name of LLVM's tool and the system's.
const ARCHIVERS: [(&str, [&str; 2]); 2] =
    [("offsim-ar", ["llvm-ar", "ar"]), ("offsim-ranlib", ["llvm-ranlib", "ranlib"])];

/// Becomes the tool that comes with the C compiler, or else the system's.
fn exec_archiver([of_llvm, of_system]: [&str; 2], arguments: &[OsString]) -> Error {
    let compiler = Language::C.find(Model::OpenMp).ok().and_then(|it| it.path.canonicalize().ok());
    let beside = compiler.map(|it| it.with_file_name(of_llvm)).filter(|it| it.exists());
    let program = beside.unwrap_or_else(|| of_system.into());
    Error::Exec { cause: Command::new(&program).args(arguments).exec(), program: program.into() }
}

/// Acts as a compiler or an archiver, if the command was started under the name of one.
pub(crate) fn run_by_name() -> Option<Result<ExitCode, Error>> {
    let words: Vec<_> = std::env::args_os().collect();
    let (name, arguments) = words.split_first()?;
    let is_called = |other: &str| Path::new(name).ends_with(other);
    let compiler = Language::ALL.into_iter().find(|it| is_called(it.command_name()));
    let archiver = || ARCHIVERS.into_iter().find(|(name, _)| is_called(name));
    compiler
        .map(|it| it.compile(arguments))
        .or_else(|| Some(Err(exec_archiver(archiver()?.1, arguments))))
}

/// Returns a folder that has a link to this executable under each of those names, and the toolchain file.
pub(crate) fn ensure() -> Result<PathBuf, Error> {
    let libraries = libdir::ensure()?;
    let failed = |cause| Error::Write { file: libraries.clone(), cause };
    let (executable, mut hasher) = (std::env::current_exe().map_err(failed)?, DefaultHasher::new());
    // Two installations of one build share their libraries, and either may be removed.
    executable.hash(&mut hasher);
    let folder = libraries.join(format!("bin-{:016x}", hasher.finish()));
    let mut names =
        Language::ALL.map(Language::command_name).into_iter().chain(ARCHIVERS.map(|it| it.0));
    names.try_for_each(|name| libdir::link(&folder, name, &executable)).map_err(failed)?;
    // CMake configures a project again if this file is newer than its own.
    if !folder.join(TOOLCHAIN.0).exists() {
        libdir::write(&folder, TOOLCHAIN.0, TOOLCHAIN.1.as_bytes()).map_err(failed)?;
    }
    Ok(folder)
}
