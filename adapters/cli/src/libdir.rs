//! Unpacking the libraries that this executable carries.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

use crate::error::Error;

/// The file name of the loader module that redirects programs to the runtimes.
pub(crate) const REDIRECT: &str = "liboffsim-redirect.so";
static EMBEDDED_REDIRECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libredirect.so"));

/// The file name of the plug-in that marks loops for GCC.
pub(crate) const GCC_PLUGIN: &str = "offsim_marks.so";
static EMBEDDED_PLUGIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libplugin.so"));

/// The file name of the OpenMP runtime.
pub(crate) const OMPTARGET: &str = "libomptarget.so.19.1";

/// The name that the linker asks for, and then those that programs from other releases of LLVM do.
const OMPTARGET_ALIASES: [&str; 8] = [
    "libomptarget.so",
    "libomptarget.so.16",
    "libomptarget.so.17",
    "libomptarget.so.18.1",
    "libomptarget.so.20.1",
    "libomptarget.so.21.1",
    "libomptarget.so.22.1",
    "libomptarget.so.23.1",
];

/// A library that stands in for LLVM's, GCC's or Intel's offload runtime.
pub(crate) struct Runtime {
    pub(crate) file: &'static str,
    /// The environment variable that gives the loader module its path.
    pub(crate) variable: &'static str,
    /// The other names by which programs, and the linker, ask for it.
    aliases: &'static [&'static str],
    /// The library's bytes, and their hash.
    embedded: (&'static [u8], u64),
}

pub(crate) static RUNTIMES: [Runtime; 4] = [
    Runtime {
        file: OMPTARGET,
        variable: "OFFSIM_LIBOMPTARGET",
        aliases: &OMPTARGET_ALIASES,
        embedded: offsim_embed::shared_library!(offsim_omptarget),
    },
    // It cannot work without the loader module, so it must not be found under GCC's name.
    Runtime {
        file: "liboffsim-gomp.so",
        variable: "OFFSIM_LIBGOMP",
        aliases: &[],
        embedded: offsim_embed::shared_library!(offsim_gomp),
    },
    Runtime {
        file: "liboffloadmic_host.so.5",
        variable: "OFFSIM_LIBOFFLOADMIC_HOST",
        aliases: &["liboffloadmic_host.so"],
        embedded: offsim_embed::shared_library!(offsim_liboffload_host),
    },
    Runtime {
        file: "liboffloadmic_target.so.5",
        variable: "OFFSIM_LIBOFFLOADMIC_TARGET",
        aliases: &["liboffloadmic_target.so", "offload_main"],
        embedded: offsim_embed::shared_library!(offsim_liboffload_target),
    },
];

/// The file name and the contents of the library that `offsim cc --check` links programs to.
static HOOKS: (&str, (&[u8], u64)) =
    ("liboffsim-hooks.so", offsim_embed::shared_library!(offsim_hooks));

/// The subfolder that has only the hooks library, so that it decides nothing about libomptarget.
pub(crate) const HOOKS_FOLDER: &str = "hooks";

fn files() -> impl Iterator<Item = (&'static str, &'static [u8])> {
    RUNTIMES.iter().map(|it| (it.file, it.embedded.0)).chain([
        (REDIRECT, EMBEDDED_REDIRECT),
        (GCC_PLUGIN, EMBEDDED_PLUGIN),
        (HOOKS.0, HOOKS.1.0),
    ])
}

/// Returns the folder with this build's libraries, and unpacks them if they are not there. It is in
/// the user's cache, or in the temporary folder if the cache cannot be written.
pub(crate) fn ensure() -> Result<PathBuf, Error> {
    if files().any(|(_, bytes)| bytes.is_empty()) {
        return Err(Error::NothingEmbedded);
    }
    let cache =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let temporary = std::env::temp_dir().join(format!("offsim-{}", geteuid().as_raw()));
    let mut failures = Vec::new();
    for root in cache.map(|cache| cache.join("offsim")).into_iter().chain([temporary]) {
        match ensure_in(&root) {
            Ok(folder) => return Ok(folder),
            Err(cause) => failures.push(format!("{}: {cause}", root.display())),
        }
    }
    Err(Error::NoLibdir(failures.join("; ")))
}

/// Returns the folder in which the linker should find libomptarget. `llvm_has` tells whether the
/// compiler's installation has a library of a given name.
///
/// A program must link even if it calls a routine that this release of LLVM lacks. If it calls none,
/// it must still run on LLVM's runtime, and so ask for that library by its own name. Our
/// library has the name of release 19's, so it can simply replace that one. Each other release gets a
/// linker script that adds our library to LLVM's if the program needs it.
pub(crate) fn for_linking(llvm_has: impl Fn(&str) -> bool) -> Result<PathBuf, Error> {
    let folder = ensure()?;
    let theirs = OMPTARGET_ALIASES[1..].iter().find(|name| llvm_has(name) && !llvm_has(OMPTARGET));
    Ok(theirs.map(|name| script_folder(&folder, name)).unwrap_or(folder))
}

/// The subfolder with the linker script for LLVM's library of this name.
fn script_folder(folder: &Path, theirs: &str) -> PathBuf {
    folder.join("link").join(theirs)
}

fn ensure_in(root: &Path) -> io::Result<PathBuf> {
    let root = std::path::absolute(root)?;
    if root.as_os_str().as_bytes().iter().any(|byte| b":;$".contains(byte)) {
        return Err(io::Error::other("the loader cannot take a path with `:`, `;` or `$` in it"));
    }
    DirBuilder::new().recursive(true).mode(0o755).create(&root)?;
    // Whoever can write here chooses the code that the user's programs run.
    let owner = fs::symlink_metadata(&root)?;
    if owner.uid() != geteuid().as_raw() || (owner.is_dir() && owner.mode() & 0o022 != 0) {
        return Err(io::Error::other("other users can write there"));
    }
    let hash = RUNTIMES.iter().fold(HOOKS.1.1, |hash, runtime| hash ^ runtime.embedded.1);
    let folder = root.join(format!("{}-{hash:016x}", env!("CARGO_PKG_VERSION")));
    // If a file were missing here, the loader would go on and silently take LLVM's or Intel's library.
    let is_whole = |(name, bytes): (&str, &[u8])| {
        fs::metadata(folder.join(name)).is_ok_and(|file| file.len() == bytes.len() as u64)
    };
    if !files().all(is_whole) {
        unpack(&folder)?;
    }
    Ok(folder)
}

/// Writes the libraries into `folder`. Each file appears whole or not at all, so any number of
/// commands may do this at once.
fn unpack(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    if statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    for runtime in &RUNTIMES {
        runtime.aliases.iter().try_for_each(|alias| link(folder, alias, runtime.file))?;
    }
    link(&folder.join(HOOKS_FOLDER), HOOKS.0, format!("../{}", HOOKS.0))?;
    for theirs in &OMPTARGET_ALIASES[1..] {
        let folder = script_folder(folder, theirs);
        link(&folder, OMPTARGET, format!("../../{OMPTARGET}"))?;
        let script = format!("INPUT(-l:{theirs} AS_NEEDED(-l:{OMPTARGET}))\n");
        write(&folder, OMPTARGET_ALIASES[0], script.as_bytes())?;
    }
    // The libraries come last, because their presence says that the folder is complete.
    files().try_for_each(|(name, bytes)| write(folder, name, bytes))
}

/// Makes `folder` if it is missing, and in it a symbolic link to `target`.
pub(crate) fn link(folder: &Path, name: &str, target: impl AsRef<Path>) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    match symlink(target, folder.join(name)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    }
}

pub(crate) fn write(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let file = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&file, bytes)?;
    // One of the libraries is also a program, which cannot run while it is open for writing.
    file.as_file().set_permissions(Permissions::from_mode(0o755))?;
    Ok(file.into_temp_path().persist(folder.join(name))?)
}
