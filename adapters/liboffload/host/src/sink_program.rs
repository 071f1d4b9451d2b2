//! The program that devices run, and the files that it needs.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use offsim_domain::intel::Environment;
use offsim_liboffload_shared::libc_support::SINK_NAME;
use offsim_linux::mapping::program_file;
use offsim_linux::modules::file_at;
use offsim_ports::SinkProgram;
use tempfile::TempDir;

use crate::image::Image;

const PATH: &str = "LD_LIBRARY_PATH";
/// The sink of a host that has only library images.
const BARE_SINK: &str = "offload_main";

/// The program's own executable image, in nameless files that vanish with this process.
pub(crate) struct Executable {
    pub(crate) name: String,
    file: File,
    /// The library images that it is linked to, and a folder in which the loader finds them.
    libraries: Option<(Vec<File>, TempDir)>,
}

impl Executable {
    pub(crate) fn new(image: &Image, libraries: &[Image]) -> io::Result<Self> {
        let link = || {
            let folder = tempfile::Builder::new().prefix("offsim-").tempdir()?;
            let files = libraries.iter().map(|library| {
                let file = nameless_file(library)?;
                std::os::unix::fs::symlink(path_of(&file), folder.path().join(file_name(library)))?;
                Ok(file)
            });
            io::Result::Ok((files.collect::<io::Result<_>>()?, folder))
        };
        let libraries = (!libraries.is_empty()).then(link).transpose()?;
        Ok(Self { name: image.name.clone(), file: nameless_file(image)?, libraries })
    }
}

/// The name by which other images ask for a library.
pub(crate) fn file_name(library: &Image) -> &OsStr {
    Path::new(&library.name).file_name().unwrap_or_default()
}

fn nameless_file(image: &Image) -> io::Result<File> {
    program_file(c"offsim-sink", image.code)
}

fn path_of(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

/// The folder of this library. The sink's library, and the bare sink, are installed beside it.
pub(crate) fn own_folder() -> PathBuf {
    let (file, _) = file_at((own_folder as *const ()).addr() as u64).unwrap_or_default();
    let file = std::path::absolute(file).unwrap_or_default();
    file.parent().map(Path::to_owned).unwrap_or_default()
}

/// The program to run on a device. Its `environment` is changed so that it finds offsim's sink
/// library before any other.
pub(crate) fn sink_program(
    executable: Option<&Executable>,
    own_folder: &Path,
    environment: &mut Environment,
) -> SinkProgram {
    let images = executable.and_then(|it| it.libraries.as_ref()).map(|(_, folder)| folder.path());
    let inherited = environment.get(OsStr::new(PATH)).map(Path::new);
    let folders: Vec<_> =
        [images, Some(own_folder), inherited].into_iter().flatten().map(Path::as_os_str).collect();
    environment.insert(PATH.into(), folders.join(OsStr::new(":")));
    let file = executable.map_or_else(|| own_folder.join(BARE_SINK), |it| path_of(&it.file));
    let mut program = SinkProgram::new(SINK_NAME, file, Vec::new());
    program.shares_symbols = true;
    program
}
