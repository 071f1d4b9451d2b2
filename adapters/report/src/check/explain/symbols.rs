//! The names that the user gave to what compilers have symbols for.

use addr2line::demangle_auto;
use offsim_domain::fortran::name_in_module;

/// The name in the source of `symbol`. A demangler would take a short name such as `x` for a type's.
pub(super) fn demangled(symbol: &str) -> String {
    match name_in_module(symbol) {
        Some(in_module) => in_module.into(),
        None if symbol.starts_with('_') => demangle_auto(symbol.into(), None).into(),
        None => symbol.into(),
    }
}

/// The name in the source of a function's `symbol`. A region of GCC's is named after its function.
pub(super) fn source_name(symbol: &str, is_fortran: bool) -> String {
    // GCC numbers regions, internal procedures and clones after a dot. Rust's symbols have dots too.
    let has_suffix = is_fortran || is_gccs_region(symbol);
    let symbol = symbol.split_once('.').filter(|_| has_suffix).map_or(symbol, |(first, _)| first);
    // gfortran ends the symbol of a procedure that is in no module with an underscore.
    let is_external = is_fortran && !symbol.starts_with("__") && symbol != "MAIN__";
    demangled(symbol.strip_suffix('_').filter(|_| is_external).unwrap_or(symbol))
}

/// Whether GCC has made the function out of a directive.
pub(super) fn is_gccs_region(symbol: &str) -> bool {
    symbol.contains("._omp_fn.")
}

/// Whether clang has made the function out of a directive. Such a name tells the user nothing, and
/// none that the user may choose looks like it.
pub(super) fn is_clangs_region(symbol: &str) -> bool {
    symbol.starts_with("__omp_") || symbol.contains(".omp")
}

/// Whether any compiler has made the function out of a directive.
pub(super) fn is_outlined(symbol: &str) -> bool {
    is_clangs_region(symbol) || is_gccs_region(symbol)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gccs_functions_have_the_names_that_the_user_gave() {
        for (symbol, is_fortran, name) in [
            ("main._omp_fn.0", false, "main"),
            ("_Z4stepi._omp_fn.1", false, "step(int)"),
            ("last_", false, "last_"),
            ("__solver_MOD_relax._omp_fn.0", true, "relax"),
            ("__solver_MOD_relax", false, "relax"),
            ("inner.3._omp_fn.0", true, "inner"),
            ("daxpy_", true, "daxpy"),
        ] {
            assert_eq!(source_name(symbol, is_fortran), name);
        }
    }
}
