//! The program's executables and libraries, and what their debug information says of places.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use addr2line::Context;
use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian};
use object::read::elf::ElfSymbol64;
use object::{Object, ObjectSection, ObjectSymbol};
use offsim_domain::check::{Frame, Location};

use super::code::{Code, Elf};
use super::symbols::{is_clangs_region, is_gccs_region, is_outlined, source_name};
use super::types::{Reader, Source, Types, is_fortran};
use super::{copying, shared_variables};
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

/// How the files' names start of our own libraries, and of the compilers' that stand beside them.
const RUNTIMES: [&str; 5] =
    ["libomptarget.", "liboffsim", "liboffloadmic", "libgomp", "libgfortran"];

pub(super) struct Module {
    file: Elf<'static>,
    lines: Context<Reader>,
    pub(super) types: Types,
}

/// The modules that findings refer to. Each is read once, and kept until the command ends.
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

    /// The places of a stack that are in the user's own source, the innermost first.
    pub(super) fn stack(&mut self, frames: &[Frame]) -> Vec<Location> {
        let (mut stack, mut follows_wrapper) = (Vec::new(), false);
        for frame in frames {
            let places = self.get(&frame.module).map(|it| it.frames(frame.address));
            let places = places.into_iter().flatten().filter(|(it, _)| is_users(&frame.module, it));
            for (place, is_wrapper) in places {
                // The compiler wraps a region in several functions of its own. One of them will do.
                if !(std::mem::replace(&mut follows_wrapper, is_wrapper) && is_wrapper) {
                    stack.push(place);
                }
            }
        }
        stack
    }

    /// The name of the function that has a frame, which needs no debug information.
    pub(super) fn function(&mut self, frame: &Frame) -> Option<String> {
        self.get(&frame.module)?
            .symbol_at(frame.address)?
            .name()
            .ok()
            .map(|it| source_name(it, false))
    }

    /// A directive names its file as the compiler was given it, which was in some other folder.
    pub(super) fn complete(&self, location: &Location) -> Location {
        let sources = || self.read.values().flatten().flat_map(|module| &module.types.sources);
        let in_folder = |source: &Source| source.folder.join(&location.file);
        // A header is no unit's name, so it takes the file system to tell which folder has that.
        let found = (sources().find(|it| it.name == location.file).map(in_folder))
            .or_else(|| sources().map(in_folder).find(|path| path.is_file()))
            .or_else(|| sources().map(in_folder).min());
        Location {
            file: found.map_or_else(|| location.file.clone(), |path| shortened(&path)),
            ..location.clone()
        }
    }
}

impl Module {
    fn parse(bytes: Vec<u8>) -> Option<Self> {
        let file = Elf::parse(&*bytes.leak()).ok()?;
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
        self.frames(address).into_iter().map(|(place, _)| place).collect()
    }

    /// Each of [`places`](Self::places), and whether a compiler made its function out of a directive.
    fn frames(&self, address: u64) -> Vec<(Location, bool)> {
        let Ok(mut frames) = self.lines.find_frames(address).skip_all_loads() else {
            return Vec::new();
        };
        let places = std::iter::from_fn(|| frames.next().ok()?).filter_map(|frame| {
            let is_fortran =
                frame.function.as_ref().and_then(|it| it.language).is_some_and(is_fortran);
            let symbol = frame.function.as_ref().and_then(|it| it.raw_name().ok());
            // gfortran starts a program from a `main` of its own.
            (!is_fortran || symbol.as_deref() != Some("main")).then_some(())?;
            let place = frame.location?;
            let location = Location {
                file: shortened(Path::new(place.file?)),
                line: place.line.filter(|&line| line > 0)?,
                // gfortran's column is that of a statement's end.
                column: place.column.filter(|&column| column > 0 && !is_fortran),
                function: symbol.as_ref().and_then(|it| self.function_name(it, is_fortran)),
            };
            let is_outlined = symbol.is_none_or(|it| is_outlined(&it));
            Some((location, is_outlined))
        });
        places.collect()
    }

    /// The name in the source of the function with this `symbol`, or of the one that GCC took it from.
    fn function_name(&self, symbol: &str, is_fortran: bool) -> Option<String> {
        if is_clangs_region(symbol) {
            return None;
        }
        Some(match source_name(symbol, is_fortran) {
            name if name == "MAIN__" => self.types.main_program().into(),
            name => name,
        })
    }

    /// The variable at `offset` in the record that the threads of GCC's region at `address` share.
    pub(super) fn shared_variable(&self, address: u64, offset: u64) -> Option<String> {
        shared_variables::name_at(&self.lines, address, offset)
    }

    /// The first line past the directive's `line` that follows `address` in one of GCC's regions.
    pub(super) fn line_within_region(&self, address: u64, line: u32) -> Option<u32> {
        let region = self.symbol_at(address).filter(|it| it.name().is_ok_and(is_gccs_region))?;
        let file = self.lines.find_location(address).ok()??.file;
        let rows =
            self.lines.find_location_range(address, region.address() + region.size()).ok()?;
        rows.filter(|(.., it)| it.file == file).filter_map(|(.., it)| it.line).find(|&it| it > line)
    }

    /// Whether the instruction at `address` has the very place of a call that passes a struct by value.
    pub(super) fn is_at_call_with_struct(&self, address: u64) -> bool {
        /// The first byte of a direct call, which a 32-bit distance follows.
        const CALL: u8 = 0xE8;
        let search = || {
            let position =
                |it: &addr2line::Location| (it.line.unwrap_or(0), it.column.unwrap_or(0));
            let place = position(&self.lines.find_location(address).ok()??);
            let callees = self.types.struct_takers();
            if callees.inlined_at.contains(&place) {
                return Some(true);
            }
            let function = self.symbol_at(address).filter(|_| !callees.entries.is_empty())?;
            let section = self.file.section_by_index(function.section_index()?).ok()?;
            let end = function.address().checked_add(function.size())?;
            let rows = self.lines.find_location_range(function.address(), end).ok()?;
            Some(rows.filter(|row| position(&row.2) == place).any(|(start, len, _)| {
                let code = section.data_range(start, len).ok().flatten().unwrap_or_default();
                code.array_windows().zip(start + 5..).any(
                    |(&[opcode, distance @ ..], next): (&[u8; 5], _)| {
                        let target = next.wrapping_add_signed(i32::from_le_bytes(distance).into());
                        opcode == CALL && callees.entries.contains(&target)
                    },
                )
            }))
        };
        search().unwrap_or(false)
    }

    /// Whether `address` is in a region's own function, and that can only copy floating-point values.
    pub(super) fn only_moves_reals(&self, address: u64) -> bool {
        let region = self.symbol_at(address).filter(|it| it.name().is_ok_and(is_outlined));
        region.is_some_and(|it| {
            copying::only_moves_reals(&Code::new(&self.file), it.address(), it.size())
        })
    }

    fn symbol_at(&self, address: u64) -> Option<ElfSymbol64<'static, '_, object::LittleEndian>> {
        let mut symbols = self.file.symbols().chain(self.file.dynamic_symbols());
        symbols.find(|it| address.wrapping_sub(it.address()) < it.size())
    }
}

/// Whether `place`, which is in `module`, is in the user's own source.
fn is_users(module: &str, place: &Location) -> bool {
    // The debug information of the system's libraries has paths that are relative to where they were
    // built.
    let is_systems = ["/usr/lib", "/lib"].iter().any(|folder| module.starts_with(folder))
        && Path::new(&place.file).is_relative();
    let name = module.rsplit('/').next().unwrap_or_default();
    let is_ours = name.contains(".so") && RUNTIMES.iter().any(|it| name.starts_with(it))
        || place
            .function
            .as_ref()
            .is_some_and(|it| it.trim_start_matches('<').starts_with("offsim"));
    !is_systems && !is_ours && !FOREIGN.iter().any(|part| place.file.contains(part))
}

/// A file's path from the current folder, if it lies below that. The file need not exist.
pub(super) fn shortened(path: &Path) -> String {
    let folder = path.parent().filter(|_| path.is_absolute()).and_then(|it| it.canonicalize().ok());
    let path = match folder.zip(path.file_name()) {
        Some((folder, name)) => folder.join(name),
        None => path.components().filter(|it| *it != Component::CurDir).collect::<PathBuf>(),
    };
    let below = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    below.unwrap_or(&path).display().to_string()
}
