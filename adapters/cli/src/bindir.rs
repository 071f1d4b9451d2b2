//! The names under which the command is a compiler or an archiver, for build systems that want one word.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use crate::compiler::Language;
use crate::error::Error;
use crate::{archives, libdir};

const TOOLCHAIN: (&str, &str) = ("offsim.cmake", include_str!("../offsim.cmake"));

/// Returns a folder that has a link to this executable under each of those names, and the toolchain file.
pub(crate) fn ensure() -> Result<PathBuf, Error> {
    let libraries = libdir::ensure()?;
    let failed = |cause| Error::Write { file: libraries.clone(), cause };
    let (executable, mut hasher) = (std::env::current_exe().map_err(failed)?, DefaultHasher::new());
    // Two installations of one build share their libraries, and either may be removed.
    executable.hash(&mut hasher);
    let folder = libraries.join(format!("bin-{:016x}", hasher.finish()));
    let mut names =
        Language::ALL.map(Language::command_name).into_iter().chain(archives::TOOLS.map(|it| it.0));
    names.try_for_each(|name| libdir::link(&folder, name, &executable)).map_err(failed)?;
    // CMake configures a project again if this file is newer than its own.
    if !folder.join(TOOLCHAIN.0).exists() {
        libdir::write(&folder, TOOLCHAIN.0, TOOLCHAIN.1.as_bytes()).map_err(failed)?;
    }
    Ok(folder)
}
