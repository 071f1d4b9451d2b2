//! Images: the shared libraries that hold a program's kernels, and the symbols that the host uses.

use std::sync::atomic::AtomicBool;

use offsim_domain::{HostAddr, Span};
use offsim_ports::observer::ImageId;

use crate::Error;

/// A shared library for the device, and the symbols that the host uses in it.
///
/// An image owns its bytes. The binary that they came from may be closed while another thread is
/// still loading them, and `dlclose` must not wait for that thread.
#[derive(Debug)]
pub struct Image {
    pub(crate) code: Result<Box<[u8]>, String>,
    /// If the image is one of the host's own files: its path, and the host's addresses of its code.
    pub(crate) file: Option<(Box<[u8]>, Span<HostAddr>)>,
    symbols: Vec<Symbol>,
    pub(crate) library_symbols: Vec<Symbol>,
    pub(crate) translates_indirect_calls: bool,
    pub(crate) optional: Option<(String, Warning)>,
}

/// Is told the name of an optional image that a device cannot load, and the reason.
type Warning = fn(&str, &Error);

/// A symbol of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// The symbol's name on the device.
    pub name: Box<[u8]>,
    /// What the symbol is to the host.
    pub kind: SymbolKind,
}

/// What a symbol is to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SymbolKind {
    /// A kernel, which the host knows by this address.
    Kernel(HostAddr),
    /// The device's copy of this global.
    Variable(Span<HostAddr>),
    /// The device's memory for this global, which holds a copy only while the global is mapped.
    Linked(Span<HostAddr>),
    /// The device's copy of this pointer, through which kernels reach the host's own variable
    /// under unified shared memory. It starts with the host's value.
    Reference(Span<HostAddr>),
    /// A pointer to the device's version of this host function.
    FunctionPointer(HostAddr),
    /// A pointer to the device's version of this virtual table of the host's.
    VirtualTable(Span<HostAddr>),
    /// A kernel with no arguments, to run once the image is loaded.
    Constructor,
    /// A kernel with no arguments, to run when the image is unregistered.
    Destructor,
}

/// What becomes of an image's code on the devices when the image is unregistered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// The code is unloaded, and its globals are unmapped. None of its kernels may be running.
    Unload,
    /// The code stays, with its globals, for other threads that may still run it. It is unloaded
    /// only before a new image is loaded, since that may have the same addresses on the host.
    Keep,
}

/// An image that a platform has been given.
#[derive(Debug)]
pub(crate) struct Registration {
    pub(crate) id: ImageId,
    pub(crate) image: Image,
    /// Set when the image is unregistered. Its host addresses mean nothing from then on.
    pub(crate) is_withdrawn: AtomicBool,
}

impl Symbol {
    /// A symbol with a copy of `name`.
    pub fn new(name: impl AsRef<[u8]>, kind: SymbolKind) -> Self {
        Self { name: name.as_ref().into(), kind }
    }

    pub(crate) fn host_address(&self) -> Option<HostAddr> {
        match self.kind {
            SymbolKind::Kernel(host) | SymbolKind::FunctionPointer(host) => Some(host),
            SymbolKind::Variable(host)
            | SymbolKind::Linked(host)
            | SymbolKind::Reference(host)
            | SymbolKind::VirtualTable(host) => Some(host.start()),
            SymbolKind::Constructor | SymbolKind::Destructor => None,
        }
    }
}

impl Image {
    /// An image with a copy of `code`, or with the reason why it has no code that can be used.
    /// That reason is reported only when a device is used, since the program may never offload.
    ///
    /// # Safety
    /// The code is sound to load, and each symbol is what its kind says. The host memory of each
    /// [reference](SymbolKind::Reference) is readable until the image is unregistered.
    pub unsafe fn new(code: Result<&[u8], String>, symbols: Vec<Symbol>) -> Self {
        Self {
            code: code.map(Box::from),
            file: None,
            symbols,
            library_symbols: Vec::new(),
            translates_indirect_calls: false,
            optional: None,
        }
    }

    /// Makes the image stand for the host's own executable or library at `path`, whose code the host
    /// has at `code`. The device opens that file for itself, so the image's bytes are only for
    /// observers. Every function in the file is then a kernel, and symbols are found by their
    /// distance from the code.
    ///
    /// # Safety
    /// The front end's sink takes the path for the name of a static, and answers with the start of
    /// the code in its own copy of that file. Each symbol is in the file.
    #[must_use]
    pub unsafe fn in_file(self, path: &[u8], code: Span<HostAddr>) -> Self {
        Self { file: Some((path.into(), code)), ..self }
    }

    /// Adds symbols of the libraries that the image needs, such as the standard streams. A unified
    /// device uses the host's own libraries, and so ignores these.
    ///
    /// # Safety
    /// Each symbol is what its kind says, and none is a [reference](SymbolKind::Reference).
    #[must_use]
    pub unsafe fn with_library_symbols(self, library_symbols: Vec<Symbol>) -> Self {
        Self { library_symbols, ..self }
    }

    /// Has each device told where it has the image's indirect functions and virtual tables, so that
    /// kernels can translate the host's addresses of those.
    ///
    /// # Safety
    /// The front end's sink understands [`Kernel::define_indirect`](offsim_domain::openmp::Kernel::define_indirect).
    #[must_use]
    pub unsafe fn translating_indirect_calls(self, translates_indirect_calls: bool) -> Self {
        Self { translates_indirect_calls, ..self }
    }

    /// Lets a device that cannot load the image go on without it. `warn` is then told the image's
    /// `name` and the reason.
    #[must_use]
    pub fn optional(self, name: String, warn: fn(&str, &Error)) -> Self {
        Self { optional: Some((name, warn)), ..self }
    }

    /// The shared library, if it can be used.
    pub fn code(&self) -> Option<&[u8]> {
        self.code.as_deref().ok()
    }

    /// The image's own symbols.
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// The symbol that the host knows by `address`.
    pub(crate) fn symbol_at(&self, address: HostAddr) -> Option<&Symbol> {
        let mut symbols = self.symbols.iter().chain(&self.library_symbols);
        symbols.find(|symbol| symbol.host_address() == Some(address))
    }
}
