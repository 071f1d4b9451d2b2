//! The names under which the command is a compiler, for build systems that want one word.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::compile::Language;
use crate::error::Error;
use crate::libdir;

const TOOLCHAIN: (&str, &str) = ("offsim.cmake", include_str!("../offsim.cmake"));

/// Acts as a compiler, if the command was started under the name of one.
pub(crate) fn run_by_name() -> Option<Result<ExitCode, Error>> {
    let words: Vec<_> = std::env::args_os().collect();
    let (name, arguments) = words.split_first()?;
    let language =
        Language::ALL.into_iter().find(|it| Path::new(name).ends_with(it.command_name()))?;
    Some(language.compile(arguments))
}

/// Returns a folder that has a link to this executable under each of those names, and the toolchain file.
pub(crate) fn ensure() -> Result<PathBuf, Error> {
    let libraries = libdir::ensure()?;
    let failed = |cause| Error::Write { file: libraries.clone(), cause };
    let (executable, mut hasher) = (std::env::current_exe().map_err(failed)?, DefaultHasher::new());
    // Two installations of one build share their libraries, and either may be removed.
    executable.hash(&mut hasher);
    let folder = libraries.join(format!("bin-{:016x}", hasher.finish()));
    let mut names = Language::ALL.map(Language::command_name).into_iter();
    names.try_for_each(|name| libdir::link(&folder, name, &executable)).map_err(failed)?;
    // CMake configures a project again if this file is newer than its own.
    if !folder.join(TOOLCHAIN.0).exists() {
        libdir::write(&folder, TOOLCHAIN.0, TOOLCHAIN.1.as_bytes()).map_err(failed)?;
    }
    Ok(folder)
}
