//! What a binary's symbols say of its globals.

use std::fs::File;

use object::elf::R_X86_64_COPY;
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache, RelocationFlags, SymbolKind};
use offsim_domain::fortran::name_in_module;

pub(crate) type Elf<'a> = ElfFile64<'a, object::LittleEndian, &'a ReadCache<File>>;

/// A binary calls one of these if it has kernels.
const LAUNCHERS: [&str; 2] = ["GOMP_target_ext", "GOACC_parallel_keyed"];
/// Each function of an instrumented binary calls this.
const HOOK: &str = "__tsan_func_entry";
/// GCC emits this section for a binary with kernels, if it was configured for offloading.
const KERNELS: &str = ".gnu.offload_funcs";
const WRITABLE: [&str; 4] = [".data", ".bss", ".ldata", ".lbss"];

/// What a binary that may have a device's code says of its globals.
pub(crate) struct Survey {
    pub(crate) is_instrumented: bool,
    /// Whether its compiler has not said which globals are declared.
    pub(crate) lacks_table: bool,
    /// The symbol, the address in the file, and the size of each that the user has defined.
    pub(crate) globals: Vec<(String, u64, u64)>,
}

impl Survey {
    pub(crate) fn of(file: &Elf<'_>) -> Option<Self> {
        let imports =
            |name| file.dynamic_symbols().any(|it| it.is_undefined() && it.name() == Ok(name));
        let (has_kernels, is_instrumented) = (LAUNCHERS.into_iter().any(imports), imports(HOOK));
        (has_kernels || is_instrumented).then_some(())?;
        // These belong to libraries, as `stderr` does.
        let copies = file.dynamic_relocations().into_iter().flatten();
        let copies: Vec<_> = copies
            .filter(|(_, it)| it.flags() == RelocationFlags::Elf { r_type: R_X86_64_COPY })
            .map(|(address, _)| address)
            .collect();
        let globals = file.symbols().filter_map(|symbol| {
            let section = file.section_by_index(symbol.section_index()?).ok()?;
            let name = symbol.name().ok().filter(|name| is_users(name))?;
            let is_own = symbol.kind() == SymbolKind::Data
                && symbol.size() > 0
                && WRITABLE.contains(&section.name().ok()?)
                && !copies.contains(&symbol.address());
            is_own.then(|| (name.into(), symbol.address(), symbol.size()))
        });
        let lacks_table = has_kernels && file.section_by_name(KERNELS).is_none();
        Some(Self { is_instrumented, lacks_table, globals: globals.collect() })
    }
}

/// Whether the user has named the variable. GCC's own names have a dot or a reserved prefix, and so
/// have a function's static variables.
fn is_users(symbol: &str) -> bool {
    let name = name_in_module(symbol).unwrap_or(symbol);
    let is_in_namespace = name.starts_with("_ZN") || name.starts_with("_ZL");
    !name.contains('.') && (is_in_namespace || !name.starts_with('_') || name == "__BLNK__")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_globals_are_told_from_the_compilers() {
        for symbol in ["scale", "params_", "__BLNK__", "__m_MOD_gam", "_ZN4grid2dxE", "_ZL5count"] {
            assert!(is_users(symbol), "{symbol}");
        }
        for symbol in ["A.3", "__gcov0.main", "__m_MOD___vtab_m_T", "_ZGVZ1fvE1x", "_ZStL8__ioinit"]
        {
            assert!(!is_users(symbol), "{symbol}");
        }
    }
}
