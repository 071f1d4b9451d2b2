//! The program's executables and libraries, and what their debug information says of places.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian};
use addr2line::{Context, demangle_auto};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol};
use offsim_domain::check::{Frame, Location};

use super::types::{Reader, Types};
use crate::check::logged::Images;

/// Parts of the paths of sources that are not the user's: the system's, and Rust's and cargo's.
const FOREIGN: [&str; 8] = [
    "/usr/include/",
    "/usr/lib",
    "/include/c++/",
    "/lib/clang/",
    "/lib/gcc/",
    "/rustc/",
    "/rustlib/",
    "/.cargo/",
];

pub(super) struct Module {
    file: ElfFile64<'static, object::LittleEndian>,
    lines: Context<Reader>,
    pub(super) types: Types,
}

/// Each is read once, and kept until the command ends.
pub(super) struct Modules {
    read: HashMap<String, Option<Rc<Module>>>,
    /// The modules that are in no file, and have not been read yet.
    images: Images,
}

impl Modules {
    pub(super) fn new(images: Images) -> Self {
        Self { read: HashMap::new(), images }
    }

    pub(super) fn get(&mut self, path: &str) -> Option<Rc<Module>> {
        let read = || {
            let bytes = self.images.remove(path).or_else(|| std::fs::read(path).ok())?;
            Module::parse(bytes).map(Rc::new)
        };
        self.read.entry(path.to_owned()).or_insert_with(read).clone()
    }

    /// The innermost place of a stack that is in the user's own source.
    pub(super) fn locate(&mut self, frames: &[Frame]) -> Option<Location> {
        frames.iter().find_map(|frame| {
            self.get(&frame.module)?.places(frame.address).into_iter().find(is_users)
        })
    }

    /// The name of the function that has a frame, which needs no debug information.
    pub(super) fn function(&mut self, frame: &Frame) -> Option<String> {
        let module = self.get(&frame.module)?;
        let mut symbols = module.file.symbols().chain(module.file.dynamic_symbols());
        let symbol = symbols.find(|it| frame.address.wrapping_sub(it.address()) < it.size())?;
        symbol.name().ok().map(demangled)
    }

    /// A directive names its file as the compiler was given it, which was in some other folder.
    pub(super) fn complete(&self, location: &Location) -> Location {
        let folders = self.read.values().flatten().flat_map(|module| &module.types.folders);
        let found = folders.map(|folder| folder.join(&location.file)).find(|path| path.is_file());
        Location {
            file: found.map_or_else(|| location.file.clone(), |path| shortened(&path)),
            ..location.clone()
        }
    }
}

impl Module {
    fn parse(bytes: Vec<u8>) -> Option<Self> {
        let file = ElfFile64::parse(&*bytes.leak()).ok()?;
        let section = |id: addr2line::gimli::SectionId| {
            let bytes = file.section_by_name(id.name()).and_then(|it| it.uncompressed_data().ok());
            Ok::<_, ()>(EndianSlice::new(
                bytes.unwrap_or_default().into_owned().leak(),
                LittleEndian,
            ))
        };
        let dwarf = Arc::new(Dwarf::load(section).ok()?);
        Some(Self {
            file,
            lines: Context::from_arc_dwarf(Arc::clone(&dwarf)).ok()?,
            types: Types::new(dwarf),
        })
    }

    /// The place of an instruction, and those of the calls that it is inlined in.
    pub(super) fn places(&self, address: u64) -> Vec<Location> {
        let Ok(mut frames) = self.lines.find_frames(address).skip_all_loads() else {
            return Vec::new();
        };
        let places = std::iter::from_fn(|| frames.next().ok()?).filter_map(|frame| {
            let function = frame.function.and_then(|it| Some(it.demangle().ok()?.into_owned()));
            let place = frame.location?;
            Some(Location {
                file: place.file?.into(),
                line: place.line.filter(|&line| line > 0)?,
                column: place.column.filter(|&column| column > 0),
                // The compiler's own functions have names that tell the user nothing.
                function: function.filter(|name| !name.contains("omp_")),
            })
        });
        places.map(|place| Location { file: shortened(Path::new(&place.file)), ..place }).collect()
    }
}

/// A short name such as `x` would otherwise be read as that of a type.
pub(super) fn demangled(symbol: &str) -> String {
    if symbol.starts_with('_') { demangle_auto(symbol.into(), None).into() } else { symbol.into() }
}

fn is_users(place: &Location) -> bool {
    // The C library's debug information has relative paths, to files that are not there.
    let is_there = Path::new(&place.file).is_absolute() || Path::new(&place.file).is_file();
    let is_ours =
        place.function.as_ref().is_some_and(|it| it.trim_start_matches('<').starts_with("offsim"));
    is_there && !is_ours && !FOREIGN.iter().any(|part| place.file.contains(part))
}

/// A file's path from the current folder, if it lies below that.
fn shortened(path: &Path) -> String {
    let path = path.canonicalize().unwrap_or_else(|_| PathBuf::from(path));
    let below = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    below.filter(|_| path.is_file()).unwrap_or(&path).display().to_string()
}
