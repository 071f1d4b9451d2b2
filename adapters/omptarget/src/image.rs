//! Reading what a binary registers: its device code, its symbols and its requirements.

use offsim_domain::{Address, ByteLen, HostAddr, Span};
use offsim_runtime_host::openmp::{Memory, Requirements, Requires};
use offsim_runtime_host::{Image, Symbol, SymbolKind};
use zerocopy::FromBytes;

use crate::abi::{BinaryDescriptor, USE_KNOWN_CLANG, c_array, c_text};
use crate::problem::Problem;
use crate::{elf, indirect, streams};

const CONSTRUCTOR: u32 = 0x02;
const DESTRUCTOR: u32 = 0x04;
const INDIRECT: u32 = 0x08;
const REQUIRES: u32 = 0x10;
const VIRTUAL_TABLE: u32 = 0x20;

/// The suffix of the pointer through which kernels reach a `link` variable, or under unified shared
/// memory any variable.
const REFERENCE_SUFFIX: &[u8] = b"_decl_tgt_ref_ptr";

/// LLVM's bit for each clause of `requires`.
const CLAUSES: [(u64, Requires); 3] = [
    (0x2, Requires::REVERSE_OFFLOAD),
    (0x4, Requires::UNIFIED_ADDRESS),
    (0x8, Requires::UNIFIED_SHARED_MEMORY),
];

/// Adds the clauses that a file states in LLVM's `flags`. Without any flag, it states nothing.
pub(crate) fn require(requirements: &Requirements, flags: u64) -> Result<(), Problem> {
    let clauses = CLAUSES.iter().filter(|(bit, _)| flags & bit != 0).map(|&(_, clause)| clause);
    Ok(if flags == 0 { Ok(()) } else { requirements.add(clauses.collect()) }?)
}

/// Reads a binary's image, and adds what the binary requires to `requirements`.
///
/// # Safety
/// The descriptor is the compiler's, and its binary stays loaded until the image is unregistered.
pub(crate) unsafe fn read(
    descriptor: &BinaryDescriptor,
    requirements: &Requirements,
) -> Result<Option<Image>, Problem> {
    // SAFETY: the compiler's descriptor has the two ends of its table of entries.
    let table = unsafe { between(descriptor.entries_begin, descriptor.entries_end) };
    let version = version_of(table);
    let (requires, symbols): (Vec<_>, Vec<_>) =
        entries(table, version).partition(|entry| entry.flags & REQUIRES != 0);
    requires.iter().try_for_each(|entry| require(requirements, entry.data))?;
    let symbols = match version {
        // SAFETY: the entries are the compiler's, so each name is a C string.
        0 | 1 => symbols.iter().map(|it| unsafe { it.symbol(requirements.memory()) }).collect(),
        _ => Err(format!("its symbols have the unknown version {version}; {USE_KNOWN_CLANG}")),
    };
    // SAFETY: the compiler's descriptor has that many images, each with the two ends of its bytes.
    let images = unsafe {
        let images = c_array(descriptor.images, descriptor.image_count.try_into().unwrap_or(0));
        images.iter().map(|it| between(it.start, it.end))
    };
    let code = images.filter(|bytes| !bytes.is_empty()).map(elf::device_code).reduce(Result::or);
    Ok(code.map(|code| {
        let (code, symbols) = symbols.map_or_else(|it| (Err(it), Vec::new()), |it| (code, it));
        let streams = code.as_deref().map(streams::used_by).unwrap_or_default();
        let translates = code.as_deref().ok().and_then(elf::imports).is_some_and(|mut imports| {
            imports.any(|(name, _)| name == indirect::LOOKUP.as_bytes())
        });
        // SAFETY: the code and its symbols are the program's own, as its compiler made them, and
        // the binary that has the host's variables outlasts the image. The streams are libc's and
        // libstdc++'s variables and a constructor. Our sink takes in indirect symbols.
        unsafe {
            Image::new(code, symbols)
                .with_library_symbols(streams)
                .translating_indirect_calls(translates)
        }
    }))
}

/// # Safety
/// `start` is null, or the bytes from there to `end` are readable for `'a`.
unsafe fn between<'a>(start: *const u8, end: *const u8) -> &'a [u8] {
    // SAFETY: the length is that of the readable bytes from `start` to `end`.
    unsafe { c_array(start, end.addr().saturating_sub(start.addr())) }
}

/// `__tgt_offload_entry`, in the layout of clang 19 and earlier.
#[derive(FromBytes)]
#[repr(C)]
struct ShortEntry {
    address: u64,
    name: u64,
    size: u64,
    flags: u32,
    data: u32,
}

/// `__tgt_offload_entry`, in the layout of clang 20 and later.
#[derive(FromBytes)]
#[repr(C)]
struct Entry {
    zero: u64,
    version: u16,
    /// 1 is OpenMP.
    language: u16,
    flags: u32,
    address: u64,
    name: u64,
    size: u64,
    data: u64,
    auxiliary: u64,
}

/// The version of a table's entries, which is 0 for short ones.
fn version_of(table: &[u8]) -> u16 {
    // A short `requires` entry also starts with zeros. Its name follows, whose address is too
    // large to read as a small version, language and set of flags.
    let first = Entry::read_from_prefix(table).ok().map(|(first, _)| first);
    let is_long =
        |it: &Entry| it.zero == 0 && it.version < 16 && it.language < 16 && it.flags < 0x100;
    first.filter(is_long).map_or(0, |first| first.version)
}

/// The OpenMP entries of a table in either layout.
fn entries(mut table: &[u8], version: u16) -> impl Iterator<Item = Entry> {
    let next = move || {
        let (entry, rest) = if version > 0 {
            Entry::read_from_prefix(table).ok()?
        } else {
            let (ShortEntry { address, name, size, flags, data }, rest) =
                ShortEntry::read_from_prefix(table).ok()?;
            let data = data.into();
            (
                Entry {
                    zero: 0,
                    version: 1,
                    language: 1,
                    flags,
                    address,
                    name,
                    size,
                    data,
                    auxiliary: 0,
                },
                rest,
            )
        };
        table = rest;
        Some(entry)
    };
    std::iter::from_fn(next).filter(|entry| entry.language == 1)
}

impl Entry {
    /// # Safety
    /// The entry's name is null or a C string.
    unsafe fn symbol(&self, memory: Memory) -> Result<Symbol, String> {
        // SAFETY: the name is null or a C string, and is copied before this function returns.
        let name = unsafe { c_text(HostAddr::new(self.name).as_ptr()) };
        let address = HostAddr::new(self.address);
        let kind = match (self.flags, self.size) {
            (flags, _) if flags & CONSTRUCTOR != 0 => SymbolKind::Constructor,
            (flags, _) if flags & DESTRUCTOR != 0 => SymbolKind::Destructor,
            (flags, _) if flags & INDIRECT != 0 => SymbolKind::FunctionPointer(address),
            (_, 0) => SymbolKind::Kernel(address),
            (flags, size) => {
                let host = Span::new(address, ByteLen::new(size))
                    .map_err(|error| format!("`{}`: {error}", String::from_utf8_lossy(name)))?;
                let is_reference = memory == Memory::Shared && name.ends_with(REFERENCE_SUFFIX);
                match flags & VIRTUAL_TABLE {
                    0 if is_reference => SymbolKind::Reference(host),
                    0 => SymbolKind::Variable(host),
                    _ => SymbolKind::VirtualTable(host),
                }
            }
        };
        Ok(Symbol::new(name, kind))
    }
}
