//! Reading what a binary registers: its device code, its symbols and its requirements.

use object::elf::{EM_X86_64, ET_DYN, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, elf};
use offsim_domain::{Address, ByteLen, HostAddr, Span};
use offsim_runtime_host::{Image, Symbol, SymbolKind};
use zerocopy::FromBytes;

use crate::abi::{BinaryDescriptor, c_array, c_text};

const CONSTRUCTOR: u32 = 0x02;
const DESTRUCTOR: u32 = 0x04;
const INDIRECT: u32 = 0x08;
const REQUIRES: u32 = 0x10;

const CONTAINER_MAGIC: [u8; 4] = [0x10, 0xFF, 0x10, 0xAD];

/// The contents of a [`BinaryDescriptor`].
pub(crate) struct Binary {
    /// A binary may have nothing for the device.
    pub(crate) image: Option<Image>,
    /// The clauses of its `requires` directives.
    pub(crate) requirements: u64,
}

impl Binary {
    /// # Safety
    /// The descriptor is the compiler's, and stays valid until the image is unregistered.
    pub(crate) unsafe fn read(descriptor: &BinaryDescriptor) -> Self {
        let image_count = usize::try_from(descriptor.image_count).unwrap_or(0);
        // SAFETY: the conditions are the caller's.
        unsafe {
            let entries = entries(between(descriptor.entries_begin, descriptor.entries_end));
            let (requires, symbols): (Vec<_>, Vec<_>) =
                entries.partition(|entry| entry.flags & REQUIRES != 0);
            let images = c_array(descriptor.images, image_count).iter();
            let images = images
                .map(|image| between(image.start, image.end))
                .filter(|bytes| !bytes.is_empty());
            let image = images.map(device_code).reduce(Result::or).map(|code| {
                match symbols.iter().map(|entry| entry.symbol()).collect() {
                    Ok(symbols) => Image::new(code, symbols),
                    Err(reason) => Image::new(Err(reason), Vec::new()),
                }
            });
            Self { image, requirements: requires.iter().fold(0, |all, entry| all | entry.data) }
        }
    }
}

/// # Safety
/// The bytes from `start` to `end` are readable for `'a`.
unsafe fn between<'a>(start: *const u8, end: *const u8) -> &'a [u8] {
    // SAFETY: the conditions are the caller's.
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

/// The OpenMP entries of a table in either layout.
fn entries(mut table: &[u8]) -> impl Iterator<Item = Entry> {
    // A short `requires` entry also starts with zeros. Its name follows, whose address may have a
    // 1 where the version is, but has no small number where the language and the flags are.
    let is_long = Entry::read_from_prefix(table).is_ok_and(|(first, _)| {
        first.zero == 0 && first.version == 1 && first.language < 16 && first.flags < 0x100
    }) && table.len().is_multiple_of(size_of::<Entry>());
    let next = move || {
        let (entry, rest) = if is_long {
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
    /// The entry's name is null or a C string, which lives until the image is unregistered.
    unsafe fn symbol(&self) -> Result<Symbol, String> {
        // SAFETY: the conditions are the caller's.
        let name = unsafe { c_text(HostAddr::new(self.name).as_ptr()) };
        let address = HostAddr::new(self.address);
        let kind = match (self.flags, self.size) {
            (flags, _) if flags & CONSTRUCTOR != 0 => SymbolKind::Constructor,
            (flags, _) if flags & DESTRUCTOR != 0 => SymbolKind::Destructor,
            (flags, _) if flags & INDIRECT != 0 => SymbolKind::FunctionPointer(address),
            (_, 0) => SymbolKind::Kernel(address),
            (_, size) => SymbolKind::Variable(
                Span::new(address, ByteLen::new(size))
                    .map_err(|error| format!("`{}`: {error}", String::from_utf8_lossy(name)))?,
            ),
        };
        Ok(Symbol { name, kind })
    }
}

/// The shared library in a registered image, if the device can load it safely.
fn device_code(image: &[u8]) -> Result<&[u8], String> {
    let code = if image.starts_with(&CONTAINER_MAGIC) {
        container_contents(image).ok_or("its container is truncated")?
    } else {
        image
    };
    let foreign =
        |what: &str| format!("it is {what}; build with -fopenmp-targets=x86_64-pc-linux-gnu");
    if !code.starts_with(&elf::ELFMAG) {
        return Err(foreign("not an ELF file"));
    }
    let malformed = |error| format!("it is malformed ({error})");
    let header = FileHeader64::<Endianness>::parse(code).map_err(malformed)?;
    let endian = header.endian().map_err(malformed)?;
    if header.e_machine(endian) != EM_X86_64 {
        return Err(foreign("built for another processor"));
    }
    if header.e_type(endian) != ET_DYN {
        return Err(foreign("not a shared library"));
    }
    // The loader would map what is missing, and crash on touching it.
    let segments = header.program_headers(endian, code).map_err(malformed)?;
    if segments.iter().any(|segment| segment.data(endian, code).is_err()) {
        return Err("it is truncated".into());
    }
    Ok(code)
}

/// The image in one of clang's offload containers.
fn container_contents(container: &[u8]) -> Option<&[u8]> {
    let word = |at: usize| Some(usize::read_from_prefix(container.get(at..)?).ok()?.0);
    let entry = word(16)?;
    container.get(word(entry.checked_add(24)?)?..)?.get(..word(entry + 32)?)
}
