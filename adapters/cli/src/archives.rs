//! Static libraries of instrumented objects, which only LLVM's own archiver is sure to index.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::read::archive::ArchiveFile;

use crate::compiler::{Language, Model};
use crate::error::Error;

/// The names under which the command is an archiver, each with the name of LLVM's tool and the system's.
pub(crate) const TOOLS: [(&str, [&str; 2]); 2] =
    [("offsim-ar", ["llvm-ar", "ar"]), ("offsim-ranlib", ["llvm-ranlib", "ranlib"])];

/// Becomes the tool that comes with the C compiler, or else the system's.
pub(crate) fn exec([of_llvm, of_system]: [&str; 2], arguments: &[OsString]) -> Error {
    let compiler = Language::C.find(Model::OpenMp).ok().and_then(|it| it.path.canonicalize().ok());
    let beside = compiler.map(|it| it.with_file_name(of_llvm)).filter(|it| it.exists());
    let program = beside.unwrap_or_else(|| of_system.into());
    Error::Exec { cause: Command::new(&program).args(arguments).exec(), program: program.into() }
}

/// The folders that the `-L` options among `arguments` name.
pub(crate) fn library_folders(arguments: &[impl AsRef<OsStr>]) -> Vec<PathBuf> {
    let words: Vec<_> = arguments.iter().map(AsRef::as_ref).collect();
    let apart =
        words.array_windows().filter(|[option, _]| *option == "-L").map(|[_, it]| it.into());
    let joined = words.iter().filter_map(|it| Some(it.to_str()?.strip_prefix("-L")?.into()));
    apart.chain(joined).collect()
}

/// A static library among those that `arguments` link, whose bitcode is not in its index.
pub(crate) fn find_unindexed(arguments: &[&OsString]) -> Option<PathBuf> {
    let folders = library_folders(arguments);
    let names = arguments.iter().filter_map(|it| it.to_str()?.strip_prefix("-l"));
    let searched =
        names.flat_map(|name| folders.iter().map(move |it| it.join(format!("lib{name}.a"))));
    let given =
        arguments.iter().map(PathBuf::from).filter(|it| it.extension() == Some("a".as_ref()));
    given.chain(searched).find(|path| is_unindexed(path) == Some(true))
}

fn is_unindexed(path: &Path) -> Option<bool> {
    const BITCODE: &[u8] = b"BC\xC0\xDE";
    let bytes = std::fs::read(path).ok()?;
    let archive = ArchiveFile::parse(&*bytes).ok()?;
    let is_bitcode = |data: &[u8]| data.starts_with(BITCODE);
    let symbols = archive.symbols().ok()?.into_iter().flatten().flatten();
    let mut indexed = symbols.filter_map(|it| archive.member(it.offset()).ok()?.data(&*bytes).ok());
    let mut members = archive.members().filter_map(|it| it.ok()?.data(&*bytes).ok());
    Some(members.any(is_bitcode) && !indexed.any(is_bitcode))
}

pub(crate) fn advice(archive: &Path) -> String {
    format!(
        "offsim: note: the archiver that made `{}` could not read its instrumented objects\n  \
         help: make it again with AR=offsim-ar and RANLIB=offsim-ranlib, which are in the folder that \
         `offsim bindir` prints",
        archive.display()
    )
}
