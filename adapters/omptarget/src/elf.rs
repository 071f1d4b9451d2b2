//! Reading and editing the shared library of an image.

use std::ops::Range;

use object::elf::{self, EM_X86_64, ET_DYN, FileHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, LittleEndian};
use offsim_domain::{Address, HostAddr};

const ENDIAN: LittleEndian = LittleEndian;
const CONTAINER_MAGIC: [u8; 4] = [0x10, 0xFF, 0x10, 0xAD];

/// The shared library in a registered image, if the device can load it safely.
pub(crate) fn device_code(image: &[u8]) -> Result<&[u8], String> {
    let code = if image.starts_with(&CONTAINER_MAGIC) {
        container_contents(image).ok_or("its container is truncated")?
    } else {
        image
    };
    check(code).map(|()| code)
}

/// The image in one of clang's offload containers.
fn container_contents(container: &[u8]) -> Option<&[u8]> {
    let word = |at: usize| Some(usize::from_le_bytes(*container.get(at..)?.first_chunk()?));
    let entry = word(16)?;
    container.get(word(entry.checked_add(24)?)?..)?.get(..word(entry + 32)?)
}

/// Checks that the device can load `code` safely.
pub(crate) fn check(code: &[u8]) -> Result<(), String> {
    let foreign =
        |what: &str| Err(format!("it is {what}; build with -fopenmp-targets=x86_64-pc-linux-gnu"));
    if !code.starts_with(&elf::ELFMAG) {
        return foreign("not an ELF file");
    }
    let malformed = |error| format!("it is malformed ({error})");
    let header = FileHeader64::<Endianness>::parse(code).map_err(malformed)?;
    let endian = header.endian().map_err(malformed)?;
    if header.e_machine(endian) != EM_X86_64 {
        return foreign("built for another processor");
    }
    if header.e_type(endian) != ET_DYN {
        return foreign("not a shared library");
    }
    // The loader would map what is missing, and crash on touching it.
    let segments = header.program_headers(endian, code).map_err(malformed)?;
    if segments.iter().any(|segment| segment.data(endian, code).is_err()) {
        return Err("it is truncated".into());
    }
    Ok(())
}

/// The number of bytes that `code` takes once it is loaded.
pub(crate) fn loaded_len(code: &[u8]) -> Option<u64> {
    let segments = FileHeader64::parse(code).ok()?.program_headers(ENDIAN, code).ok()?;
    segments.iter().map(|it| it.p_vaddr(ENDIAN).saturating_add(it.p_memsz(ENDIAN))).max()
}

/// The names and versions of the tools that built `code`.
pub(crate) fn comment(code: &[u8]) -> Option<&[u8]> {
    let sections = FileHeader64::parse(code).ok()?.sections(ENDIAN, code).ok()?;
    sections.section_by_name(ENDIAN, b".comment")?.1.data(ENDIAN, code).ok()
}

/// The name of each symbol that `code` takes from other libraries, and where its record is.
pub(crate) fn imports(code: &[u8]) -> Option<impl Iterator<Item = (&[u8], Range<usize>)>> {
    let sections = FileHeader64::parse(code).ok()?.sections(ENDIAN, code).ok()?;
    let table = sections.symbols(ENDIAN, code, elf::SHT_DYNSYM).ok()?;
    let first = sections.section(table.section()).ok()?.sh_offset(ENDIAN) as usize;
    let size = size_of::<Sym64<LittleEndian>>();
    let imports = table.iter().enumerate().filter(|(_, symbol)| symbol.is_undefined(ENDIAN));
    Some(imports.filter_map(move |(index, symbol)| {
        let start = first + index * size;
        Some((table.symbol_name(ENDIAN, symbol).ok()?, start..start + size))
    }))
}

/// Makes the import `name`, if `code` has it, stand for the function at `address` in this process.
/// The loader searches no library for a symbol that is local and absolute.
pub(crate) fn bind(code: &mut [u8], name: &str, address: HostAddr) {
    const LOCAL_FUNCTION: u8 = 2;
    const ABSOLUTE: u16 = 0xFFF1;
    let import = imports(code).and_then(|mut all| all.find(|it| it.0 == name.as_bytes()));
    if let Some((_, record)) = import {
        let record = &mut code[record];
        record[4] = LOCAL_FUNCTION;
        record[6..8].copy_from_slice(&ABSOLUTE.to_le_bytes());
        record[8..16].copy_from_slice(&address.get().to_le_bytes());
    }
}
