//! Putting a function in front of another module's, after the loader has bound the calls to that.
//!
//! The loader binds a name to its first definition in load order, so a library that is loaded late
//! cannot replace `malloc` by defining it. Nothing here takes the loader's lock, or allocates.

use std::ffi::CStr;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use libc::{Elf64_Rela, Elf64_Sym};
use rustix::mm::{MprotectFlags, mprotect};

use crate::mapping::PAGE;
use crate::modules::{self, Module};

const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6FFF_FEF5;
const DT_VERSYM: u64 = 0x6FFF_FFF0;
const DT_RELACOUNT: u64 = 0x6FFF_FFF9;
/// The relocations that store a function's plain address: `R_X86_64_GLOB_DAT` and `_JUMP_SLOT`.
const BINDINGS: [u32; 2] = [6, 7];

/// A function that a module exports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Definition {
    /// The function's address.
    pub address: u64,
    /// The module's place in the load order, in which the executable has 0.
    pub module: usize,
}

/// The first definition of `name` in load order, in its default version. Unlike `dlsym`, it never gives the stub through
/// which an executable calls the function.
pub fn definition(name: &CStr) -> Option<Definition> {
    let mut places = 0..;
    modules::find_map(|module| {
        let place = places.next()?;
        let tables = Tables::of(module)?;
        let symbol = tables.definitions(name).min_by_key(|it| tables.is_old_version(it))?;
        let mut address = module.base().wrapping_add(symbol.st_value);
        if is_indirect(symbol) {
            // SAFETY: such a symbol's value is a function with no parameters, which the loader calls
            // in the same way. It only chooses among the module's implementations.
            address = unsafe { std::mem::transmute::<u64, extern "C" fn() -> u64>(address) }();
        }
        Some(Definition { address, module: place })
    })
}

/// Whether `module` exports `name`.
pub fn defines(module: Module<'_>, name: &CStr) -> bool {
    Tables::of(module).is_some_and(|tables| tables.definitions(name).next().is_some())
}

/// Whether `module` calls `name` by way of the loader.
pub fn calls(module: Module<'_>, name: &CStr) -> bool {
    calls_any(module, |it| it == name)
}

/// Whether `module` calls, by way of the loader, any function whose name `is_meant`.
pub fn calls_any(module: Module<'_>, is_meant: impl Fn(&CStr) -> bool) -> bool {
    Tables::of(module).is_some_and(|tables| tables.bindings().any(|(name, _)| is_meant(name)))
}

/// Whether the symbol is an `STT_GNU_IFUNC`: a function that returns the function which is meant.
fn is_indirect(symbol: &Elf64_Sym) -> bool {
    symbol.st_info & 0xF == 10
}

/// Makes all modules, and those that are loaded later, call `replacement` for the function `name`.
/// Calls within the defining module are redirected only if it makes them through the loader. If the
/// loader chooses among several implementations, as for `strcpy`, later modules keep the original.
///
/// # Safety
/// `replacement` has the type and the meaning of `name`, and is never unloaded. No other thread
/// calls this function meanwhile.
pub unsafe fn redirect(name: &CStr, replacement: u64) -> io::Result<()> {
    // SAFETY: the conditions are the same, and no module gets another function.
    unsafe {
        redefine(name, replacement)?;
        rebind(|_, called| (called == name).then_some(replacement))
    }
}

/// Makes the loader bind later calls of `name` to `replacement`.
///
/// # Safety
/// The conditions are those of [`redirect`].
pub(crate) unsafe fn redefine(name: &CStr, replacement: u64) -> io::Result<()> {
    let first = modules::find_map(|module| {
        let mut symbols = Tables::of(module)?.definitions(name).peekable();
        symbols.peek()?;
        Some(symbols.filter(|it| !is_indirect(it)).try_for_each(|symbol| {
            let address = (&raw const symbol.st_value).addr() as u64;
            // SAFETY: the word only says where calls of `name` go, and the caller has promised that
            // they may go to `replacement`, and that no other thread changes protections.
            unsafe { overwrite(module, address, replacement.wrapping_sub(module.base())) }
        }))
    });
    first.unwrap_or(Ok(()))
}

/// Sends the calls of each module that is loaded now to the function that `choose` gives for their name.
///
/// # Safety
/// The conditions of [`redirect`] hold for each of those functions.
pub(crate) unsafe fn rebind(choose: impl Fn(Module<'_>, &CStr) -> Option<u64>) -> io::Result<()> {
    let failure = modules::find_map(|module| {
        Tables::of(module)?.bindings().find_map(|(name, slot)| {
            // SAFETY: the word only says where calls of `name` go, and the caller has promised that
            // they may go to this function, and that no other thread changes protections.
            unsafe { overwrite(module, slot, choose(module, name)?) }.err()
        })
    });
    failure.map_or(Ok(()), Err)
}

/// Stores a word in `module`, even if the page is read-only.
///
/// # Safety
/// `address` is that of an aligned word of the module, which may take this value. No other thread
/// changes the protection of its page meanwhile.
unsafe fn overwrite(module: Module<'_>, address: u64, value: u64) -> io::Result<()> {
    let within = address.wrapping_sub(module.base());
    let mut access = MprotectFlags::READ;
    for segment in module.segments() {
        let end = segment.p_vaddr + segment.p_memsz;
        if segment.p_type == libc::PT_LOAD && (segment.p_vaddr..end).contains(&within) {
            access.set(MprotectFlags::WRITE, segment.p_flags & libc::PF_W != 0);
            access.set(MprotectFlags::EXEC, segment.p_flags & libc::PF_X != 0);
        }
    }
    // The loader makes the whole pages of this segment read-only once it has relocated them.
    let is_sealed = module.segments().iter().any(|it| {
        let pages = it.p_vaddr / PAGE..(it.p_vaddr + it.p_memsz) / PAGE;
        it.p_type == libc::PT_GNU_RELRO && pages.contains(&(within / PAGE))
    });
    let restored = if is_sealed { access - MprotectFlags::WRITE } else { access };
    let page = (address / PAGE * PAGE) as *mut _;
    // SAFETY: the page is the module's, gains only the right to be written, and ends with the
    // protection that the loader gave it. The caller has promised that the word may be stored.
    unsafe {
        mprotect(page, PAGE as usize, restored | MprotectFlags::WRITE)?;
        AtomicU64::from_ptr(address as *mut u64).store(value, Release);
        Ok(mprotect(page, PAGE as usize, restored)?)
    }
}

/// The tables by which the loader binds one module's symbols. The loader has used them all, so they
/// are well formed, and they stay mapped while the [`Module`] is borrowed.
#[derive(Clone, Copy)]
struct Tables<'a> {
    module: Module<'a>,
    /// The entries of the dynamic section, each a tag and a value.
    entries: &'a [[u64; 2]],
    symbols: *const Elf64_Sym,
    names: *const libc::c_char,
}

impl<'a> Tables<'a> {
    fn of(module: Module<'a>) -> Option<Self> {
        let segment = module.segments().iter().find(|it| it.p_type == libc::PT_DYNAMIC)?;
        let first = module.base().wrapping_add(segment.p_vaddr) as *const [u64; 2];
        // SAFETY: the program header gives the place and the size of the mapped dynamic section.
        let entries = unsafe { std::slice::from_raw_parts(first, segment.p_memsz as usize / 16) };
        let tables = Self { module, entries, symbols: std::ptr::null(), names: std::ptr::null() };
        Some(Self { symbols: tables.table(DT_SYMTAB)?, names: tables.table(DT_STRTAB)?, ..tables })
    }

    fn value(self, wanted: u64) -> Option<u64> {
        let mut entries = self.entries.iter().take_while(|[tag, _]| *tag != 0);
        entries.find(|[tag, _]| *tag == wanted).map(|[_, value]| *value)
    }

    /// The loader adds the module's base to a table's address only if the section is writable.
    fn table<T>(self, tag: u64) -> Option<*const T> {
        let (address, base) = (self.value(tag)?, self.module.base());
        Some((if address < base { base + address } else { address }) as *const T)
    }

    /// The symbol with this index, and its name. The index comes from one of the tables.
    fn symbol(self, index: u32) -> (&'a Elf64_Sym, &'a CStr) {
        // SAFETY: an index in a hash table or a relocation is within the symbol table, and each
        // symbol's name is a C string within the string table.
        unsafe {
            let symbol = &*self.symbols.add(index as usize);
            (symbol, CStr::from_ptr(self.names.add(symbol.st_name as usize)))
        }
    }

    /// The module's definitions of `name`, of which there is one for each symbol version.
    fn definitions(self, name: &'a CStr) -> impl Iterator<Item = &'a Elf64_Sym> {
        let symbols = self.candidates(name).map(move |index| self.symbol(index));
        symbols.filter(move |it| it.1 == name && it.0.st_shndx != 0).map(|(symbol, _)| symbol)
    }

    /// Whether `symbol`, which is in this module's table, is only for programs that were linked long ago.
    fn is_old_version(self, symbol: &Elf64_Sym) -> bool {
        const HIDDEN: u16 = 0x8000;
        let index = (std::ptr::from_ref(symbol).addr() - self.symbols.addr()) / size_of_val(symbol);
        // SAFETY: the table of versions has an entry for each symbol.
        self.table::<u16>(DT_VERSYM).is_some_and(|it| unsafe { *it.add(index) } & HIDDEN != 0)
    }

    /// The indices of the symbols that may have this name, according to the hash table.
    fn candidates(self, name: &CStr) -> std::ops::Range<u32> {
        let gnu = self.table::<u32>(DT_GNU_HASH);
        let Some(table) = gnu.or_else(|| self.table(DT_HASH)) else { return 0..0 };
        // SAFETY: each index below follows the table's own counts and links, as the loader does.
        let word = |index: u32| unsafe { *table.add(index as usize) };
        if gnu.is_none() {
            return 0..word(1);
        }
        let step = |hash: u32, &byte| hash.wrapping_mul(33).wrapping_add(u32::from(byte));
        let hash = name.to_bytes().iter().fold(5381, step);
        let (bucket_count, first_hashed, buckets) = (word(0), word(1), 4 + 2 * word(2));
        match hash.checked_rem(bucket_count).map(|bucket| word(buckets + bucket)) {
            None | Some(0) => 0..0,
            Some(first) => {
                let ends_chain =
                    |it: &u32| word(buckets + bucket_count + it - first_hashed) & 1 == 1;
                first..(first..u32::MAX).find(ends_chain).map_or(first, |last| last + 1)
            }
        }
    }

    /// The name of each function that the module calls, and the address of the word through which it does.
    fn bindings(self) -> impl Iterator<Item = (&'a CStr, u64)> {
        let relocations = move |(table, size, skipped)| {
            let (first, size) = (self.table::<Elf64_Rela>(table)?, self.value(size)? as usize);
            // SAFETY: the dynamic section gives the place and the size of this mapped table.
            unsafe { std::slice::from_raw_parts(first, size / size_of::<Elf64_Rela>()) }
                .get(skipped..)
        };
        // Nearly all relocations have no symbol, and the linker puts those first.
        let nameless = self.value(DT_RELACOUNT).unwrap_or(0) as usize;
        let tables = [(DT_RELA, DT_RELASZ, nameless), (DT_JMPREL, DT_PLTRELSZ, 0)];
        let all = tables.into_iter().filter_map(relocations).flatten();
        all.filter(|it| BINDINGS.contains(&(it.r_info as u32))).map(move |it| {
            (self.symbol((it.r_info >> 32) as u32).1, self.module.base().wrapping_add(it.r_offset))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::library::Symbol;

    #[test]
    fn a_redirection_holds_for_bound_calls_and_for_later_look_ups() {
        extern "C" fn replacement() -> libc::c_long {
            42
        }
        let original = definition(c"gethostid").unwrap();
        assert_eq!(Some(original.address), Symbol::global(c"gethostid").map(Symbol::address));
        assert_ne!(original.module, 0);
        assert_eq!(definition(c"no_such_function"), None);
        let indirect = definition(c"strcpy").map(|it| it.address);
        assert_eq!(indirect, Symbol::global(c"strcpy").map(Symbol::address));

        let address = (replacement as *const ()).addr() as u64;
        // SAFETY: the types are the same, the function is the executable's, and no other test
        // calls either `gethostid` or `redirect`.
        unsafe { redirect(c"gethostid", address) }.unwrap();
        // SAFETY: the function takes no argument, and only returns a number.
        assert_eq!(unsafe { libc::gethostid() }, 42);
        assert_eq!(Symbol::global(c"gethostid").map(Symbol::address), Some(address));
    }
}
