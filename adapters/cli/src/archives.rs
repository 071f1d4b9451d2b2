//! Static libraries of instrumented objects, which only LLVM's own archiver is sure to index.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;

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
