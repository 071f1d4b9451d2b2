//! The standard streams in kernels.
//!
//! The compiler passes a kernel the host's `stderr`, and maps the host's `std::cout`. Both lead
//! into host memory, so each is paired with the device's own, as a declared global would be.

use std::ffi::CStr;

use offsim_domain::{Address, ByteLen, HostAddr, Span};
use offsim_runtime_host::{Symbol, SymbolKind};

use crate::elf;

const C_STREAMS: [&CStr; 2] = [c"_IO_2_1_stdout_", c"_IO_2_1_stderr_"];
const C_FUNCTIONS: [&str; 9] = [
    "fprintf",
    "__fprintf_chk",
    "vfprintf",
    "__vfprintf_chk",
    "fputs",
    "fputc",
    "putc",
    "fwrite",
    "fflush",
];

const CXX_STREAMS: [&CStr; 3] = [c"_ZSt4cout", c"_ZSt4cerr", c"_ZSt4clog"];
const OSTREAM_SIZE: ByteLen = ByteLen::new(272);
/// The constructor of `std::ios_base::Init`, which sets the streams up and has no use for `this`.
const CXX_SET_UP: &str = "_ZNSt8ios_base4InitC1Ev";

/// The symbols of the streams that the kernels in `code` may use.
pub(crate) fn used_by(code: &[u8]) -> Vec<Symbol> {
    let imports = elf::imports(code).into_iter().flatten();
    let imports: Vec<_> = imports.filter_map(|(name, _)| str::from_utf8(name).ok()).collect();
    let mut symbols = Vec::new();
    if imports.iter().any(|name| C_FUNCTIONS.contains(name)) {
        symbols.extend(C_STREAMS.into_iter().filter_map(|name| variable(name, ByteLen::new(1))));
    }
    let is_of_ostream = |name: &&str| {
        name.starts_with("_ZNSo") || (name.starts_with("_ZSt") && name.contains("basic_ostream"))
    };
    if imports.iter().any(is_of_ostream) {
        symbols.push(Symbol::new(CXX_SET_UP, SymbolKind::Constructor));
        symbols.extend(CXX_STREAMS.into_iter().filter_map(|name| variable(name, OSTREAM_SIZE)));
    }
    symbols
}

fn variable(name: &'static CStr, len: ByteLen) -> Option<Symbol> {
    let host = HostAddr::new(offsim_linux::library::Symbol::global(name)?.address());
    let host = Span::new(host, len).ok()?;
    Some(Symbol::new(name.to_bytes(), SymbolKind::Variable(host)))
}
