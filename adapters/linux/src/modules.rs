//! The modules of this process: its executable and the shared libraries that are loaded.
//!
//! Nothing here takes the loader's lock, as `dladdr` does. The loader guards its list of modules
//! with a second lock, which it never holds while a constructor runs.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The path that the x86-64 ABI gives to the dynamic loader.
const STANDARD_INTERPRETER: &str = "/lib64/ld-linux-x86-64.so.2";

/// A loaded file.
#[derive(Clone, Copy, Debug)]
pub struct Module<'a> {
    name: &'a CStr,
    base: u64,
    segments: &'a [libc::Elf64_Phdr],
}

impl<'a> Module<'a> {
    /// The path by which the loader found the file. It is empty for the executable.
    pub fn name(&self) -> &'a CStr {
        self.name
    }

    /// [`Self::name`] as a path.
    pub fn path(&self) -> &'a Path {
        OsStr::from_bytes(self.name.to_bytes()).as_ref()
    }

    /// What the loader has added to each address in the file.
    pub fn base(&self) -> u64 {
        self.base
    }

    /// Whether `address` is in the module's code or data.
    pub fn contains(&self, address: u64) -> bool {
        self.segments_with(0).any(|segment| segment.contains(&address))
    }

    /// The addresses from the first byte of the module's code to the last.
    pub fn code(&self) -> Range<u64> {
        self.segments_with(libc::PF_X).reduce(|low, high| low.start..high.end).unwrap_or_default()
    }

    /// The module's program headers.
    pub(crate) fn segments(&self) -> &'a [libc::Elf64_Phdr] {
        self.segments
    }

    /// The address of the module's dynamic section, unless it is linked statically.
    pub(crate) fn dynamic_section(&self) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        Some(self.base.wrapping_add(segment.p_vaddr))
    }

    /// The addresses of the loaded segments that have all of `flags`, in rising order.
    fn segments_with(&self, flags: u32) -> impl Iterator<Item = Range<u64>> {
        let is_wanted = move |segment: &&libc::Elf64_Phdr| {
            segment.p_type == libc::PT_LOAD && segment.p_flags & flags == flags
        };
        self.segments.iter().filter(is_wanted).map(|segment| {
            let start = self.base.wrapping_add(segment.p_vaddr);
            start..start.wrapping_add(segment.p_memsz)
        })
    }
}

/// Shows `visit` each module, the executable first, until it returns a value.
///
/// No module can be loaded or unloaded meanwhile, so `visit` must not call the loader. A signal
/// handler may call this.
pub fn find_map<T>(mut visit: impl FnMut(Module<'_>) -> Option<T>) -> Option<T> {
    type Visitor<'a> = &'a mut dyn FnMut(Module<'_>) -> bool;

    /// # Safety
    /// `info` is the loader's description of a module, and `visitor` points at a `Visitor`.
    unsafe extern "C" fn step(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visitor: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader keeps the description, the name and the `dlpi_phnum` headers alive
        // until this callback returns, and the visitor cannot keep the borrow beyond its call.
        let module = unsafe {
            Module {
                name: CStr::from_ptr((*info).dlpi_name),
                base: (*info).dlpi_addr,
                segments: std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()),
            }
        };
        // SAFETY: `find_map` passed a pointer to its `Visitor`, which it does not use meanwhile.
        unsafe { (*visitor.cast::<Visitor<'_>>())(module) }.into()
    }

    let mut found = None;
    let mut visitor: Visitor<'_> = &mut |module| {
        found = visit(module);
        found.is_some()
    };
    // SAFETY: the loader hands `step` this pointer to a `Visitor`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visitor).cast()) };
    found
}

/// A number that grows whenever a module is loaded or unloaded.
#[inline]
pub fn generation() -> u64 {
    /// # Safety
    /// `info` is the loader's description of a module, and `sum` points at a `u64`.
    unsafe extern "C" fn read(info: *mut libc::dl_phdr_info, _: usize, sum: *mut c_void) -> c_int {
        // SAFETY: both pointers are valid until this callback returns.
        unsafe { *sum.cast::<u64>() = (*info).dlpi_adds + (*info).dlpi_subs };
        1
    }
    let mut sum = 0u64;
    // SAFETY: the loader hands `read` this pointer to a `u64`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(read), (&raw mut sum).cast()) };
    sum
}

/// Shows `visit` the module that contains `address`, if there is one. `visit` must not call the
/// loader. A signal handler may call this.
pub fn with_module_at<T>(address: u64, visit: impl FnOnce(Module<'_>) -> T) -> Option<T> {
    let mut visit = Some(visit);
    find_map(|module| visit.take_if(|_| module.contains(address)).map(|visit| visit(module)))
}

/// A path of the module that the loader knows by `name`, which is empty for the executable.
pub fn path_of(name: &Path) -> &Path {
    if name.as_os_str().is_empty() { Path::new("/proc/self/exe") } else { name }
}

/// The path of the module that contains `address`, and the address that the byte has in that file.
/// The path is empty for the executable.
pub fn file_at(address: u64) -> Option<(PathBuf, u64)> {
    with_module_at(address, |module| (module.path().into(), address.wrapping_sub(module.base)))
}

/// The paths of the shared libraries, among which is the dynamic loader.
pub fn library_paths() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    find_map(|module| {
        // The executable and the kernel's vDSO have names that are not paths.
        if module.name.to_bytes().contains(&b'/') {
            paths.push(module.path().to_owned());
        }
        None::<()>
    });
    paths
}

/// Whether a library is loaded whose file name starts with `prefix`.
pub fn has_library(prefix: &str) -> bool {
    let is_wanted = |name: &OsStr| name.as_bytes().starts_with(prefix.as_bytes());
    find_map(|module| module.path().file_name().is_some_and(is_wanted).then_some(())).is_some()
}

/// The path of this process's dynamic loader, which can also be run as a program.
pub fn interpreter() -> PathBuf {
    let name = Path::new(STANDARD_INTERPRETER).file_name();
    find_map(|module| (module.path().file_name() == name).then(|| module.path().to_owned()))
        .unwrap_or_else(|| STANDARD_INTERPRETER.into())
}

/// The address of some code of the C library.
pub fn address_in_libc() -> u64 {
    (libc::getpid as *const ()).addr() as u64
}

/// Where a process has loaded its executable.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Executable {
    /// What the loader has added to each address in the file.
    pub base: u64,
    /// The addresses of the code in this process.
    pub code: Range<u64>,
}

/// Where this process has loaded its executable.
pub fn executable() -> Executable {
    find_map(|module| Some(Executable { base: module.base, code: module.code() }))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_of_the_executable_is_in_its_code() {
        let address = (executable as *const ()).addr() as u64;
        let Executable { base, code } = executable();
        assert!(code.contains(&address));
        assert_eq!(file_at(address), Some((PathBuf::new(), address - base)));
    }

    #[test]
    fn the_heap_is_in_no_module() {
        let block = Box::new(0u8);
        assert_eq!(file_at((&raw const *block).addr() as u64), None);
    }

    #[test]
    fn the_loader_is_among_the_libraries() {
        assert!(library_paths().contains(&interpreter()));
    }
}
