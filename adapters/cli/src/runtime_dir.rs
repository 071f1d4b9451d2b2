//! Runtime libraries that a backend's author has built, in place of the embedded ones.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::Error;
use crate::libdir::RUNTIMES;

const VARIABLE: &str = "OFFSIM_RUNTIME_DIR";

/// Makes the loader module answer with each runtime library that is in the `given` folder, or else
/// in the one that the environment names.
pub(crate) fn prefer(command: &mut Command, given: Option<&Path>) -> Result<(), Error> {
    let inherited = std::env::var_os(VARIABLE).filter(|it| !it.to_string_lossy().trim().is_empty());
    let Some(folder) = given.map(PathBuf::from).or(inherited.map(PathBuf::from)) else {
        return Ok(());
    };
    // The program may change its directory.
    let folder = std::path::absolute(&folder).unwrap_or(folder);
    let libraries: Vec<_> = (RUNTIMES.iter())
        .filter_map(|runtime| {
            let unversioned = runtime.file.split_inclusive(".so").next()?;
            let paths = [runtime.file, unversioned].map(|name| folder.join(name));
            Some((runtime.variable, paths.into_iter().find(|path| path.is_file())?))
        })
        .collect();
    if libraries.is_empty() {
        return Err(Error::EmptyRuntimeDir(folder));
    }
    command.envs(libraries).env(VARIABLE, folder);
    Ok(())
}
