//! The images that the compiler embeds in the host's modules.

use std::ffi::{CStr, c_char, c_void};

use object::LittleEndian;
use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};

/// An executable or a library for the device.
#[derive(Clone, Debug)]
pub(crate) struct Image {
    /// The name of its file on the device.
    pub(crate) name: String,
    pub(crate) code: &'static [u8],
    pub(crate) is_executable: bool,
    /// The names of the libraries that it is linked to.
    pub(crate) needs: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadImage {
    #[error("it is null")]
    Null,
    #[error("its size is {0}")]
    Size(i64),
    #[error("`{0}` is no 64-bit ELF file, or is cut short: {1}")]
    NotElf(String, object::Error),
    #[error("`{0}` is neither an executable nor a shared library")]
    Type(String),
    #[error("`{0}` is an executable, and the program has one already")]
    SecondExecutable(String),
    #[error("`{0}` cannot be put in a file: {1}")]
    System(String, std::io::Error),
}

impl Image {
    /// Reads the file's size, its name with a terminator, and then its bytes.
    ///
    /// # Safety
    /// `image` must be null, or have those parts for as long as the result is used.
    pub(crate) unsafe fn read(image: *const c_void) -> Result<Self, BadImage> {
        if image.is_null() {
            return Err(BadImage::Null);
        }
        // SAFETY: `image` is not null, so it holds a size, a C string and then that many bytes,
        // which our caller keeps alive. Only the size is wider than a byte, and it is read
        // unaligned.
        let (name, code) = unsafe {
            let size = image.cast::<i64>().read_unaligned();
            let len = usize::try_from(size).map_err(|_| BadImage::Size(size))?;
            let name = CStr::from_ptr(image.cast::<c_char>().add(size_of::<i64>()));
            let first = name.as_ptr().add(name.count_bytes() + 1);
            (name.to_string_lossy(), std::slice::from_raw_parts(first.cast::<u8>(), len))
        };
        // The name of the host's own file may follow.
        let name = name.split('?').next().unwrap_or_default().to_owned();
        match inspect(code) {
            Ok(Some((is_executable, needs))) => Ok(Self { name, code, is_executable, needs }),
            Ok(None) => Err(BadImage::Type(name)),
            Err(cause) => Err(BadImage::NotElf(name, cause)),
        }
    }
}

/// Whether a file that can be loaded is an executable, and what it needs.
fn inspect(code: &[u8]) -> object::Result<Option<(bool, Vec<String>)>> {
    let header = FileHeader64::<LittleEndian>::parse(code)?;
    let (endian, mut entries) = (header.endian()?, &[][..]);
    let segments = header.program_headers(endian, code)?;
    for segment in segments {
        entries = segment.dynamic(endian, code)?.unwrap_or(entries);
    }
    let values =
        |tag| entries.iter().filter(move |it| it.d_tag(endian) == tag).map(|it| it.d_val(endian));
    let is_executable = match header.e_type(endian) {
        elf::ET_EXEC => true,
        // A position-independent executable has the type of a library.
        elf::ET_DYN => values(elf::DT_FLAGS_1).any(|flags| flags & elf::DF_1_PIE.0 != 0),
        _ => return Ok(None),
    };
    let string = |offset: u64| {
        let address = values(elf::DT_STRTAB).next()?.checked_add(offset)?;
        let rest = segments.iter().filter(|it| it.p_type(endian) == elf::PT_LOAD).find_map(|it| {
            let within = address.checked_sub(it.p_vaddr(endian))? as usize;
            it.data(endian, code).ok()?.get(within..).filter(|rest| !rest.is_empty())
        });
        Some(CStr::from_bytes_until_nul(rest?).ok()?.to_string_lossy().into_owned())
    };
    Ok(Some((is_executable, values(elf::DT_NEEDED).filter_map(string).collect())))
}
