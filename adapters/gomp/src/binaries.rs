//! The program's executable and libraries, each of which is also a device's image.
//!
//! Without an offload compiler, a binary does not register itself. So the loader's list is read again
//! whenever it has changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use object::{Object, ObjectSection, ObjectSymbol, ReadCache};
use offsim_backend::Port;
use offsim_domain::{Address, ByteLen, HostAddr, Span};
use offsim_linux::memory::{copy_own, read_own};
use offsim_linux::modules;
use offsim_linux::sync::Mutex;
use offsim_runtime_host::{Code, Image, ImageId, Platform, Symbol, SymbolKind};

use crate::device::FileName;
use crate::survey::{Elf, Survey};

/// The section with the address and the size of each global that a directive declares for devices.
const GLOBALS: &str = ".gnu.offload_vars";
/// This bit of a global's size says that it is in a `link` clause.
const LINKED: u64 = 1 << 63;

/// The binaries that are loaded.
#[derive(Debug, Default)]
pub(crate) struct Binaries {
    /// The loader's generation that `known` is of.
    generation: AtomicU64,
    known: Mutex<Vec<Binary>>,
}

#[derive(Debug)]
struct Binary {
    /// The path by which the loader found it, which is empty for the executable.
    name: PathBuf,
    base: u64,
    code: Span<HostAddr>,
    /// The generation in which it was first seen.
    generation: u64,
    /// The address and the size of each of its globals that devices have.
    globals: Vec<(u64, u64)>,
    /// The address of its table of globals, if it has any.
    table: Option<u64>,
    /// Another binary may declare its globals, so it may have several images.
    images: Vec<ImageId>,
}

impl Binaries {
    /// Brings the images of `platform` up to date with what is loaded.
    #[inline]
    pub(crate) fn refresh(&self, platform: &Platform<Port>) {
        let generation = modules::generation();
        if self.generation.load(Acquire) != generation {
            self.read(platform, generation);
        }
    }

    #[cold]
    fn read(&self, platform: &Platform<Port>, generation: u64) {
        let mut loaded = Vec::new();
        modules::find_map(|module| {
            loaded.extend(Binary::new(module, generation));
            None::<()>
        });
        let mut known = self.known.lock();
        for gone in known.extract_if(.., |old| !old.is_among(&loaded)) {
            gone.images.iter().for_each(|&image| platform.unregister(image, Code::Unload));
        }
        loaded.retain(|new| !known.iter().any(|it| it.is_same(new)));
        let globals: BTreeMap<_, _> = loaded.iter_mut().flat_map(Binary::take_globals).collect();
        known.append(&mut loaded);
        // A library's global may lie in the executable, or in an earlier library.
        let mut by_base = BTreeMap::<_, Vec<_>>::new();
        for (address, size) in globals {
            let base = modules::with_module_at(address, |module| module.base());
            by_base.entry(base).or_default().push((address, size));
        }
        for binary in known.iter_mut() {
            let mut globals = by_base.remove(&Some(binary.base)).unwrap_or_default();
            globals.retain(|global| !binary.globals.contains(global));
            if !globals.is_empty() {
                binary.add_image(platform, &globals);
            }
        }
        self.generation.store(generation, Release);
    }

    /// The globals of which each device always has a copy.
    pub(crate) fn globals(&self) -> Vec<Span<HostAddr>> {
        let known = self.known.lock();
        let all = known.iter().flat_map(|it| &it.globals).filter(|(_, size)| size & LINKED == 0);
        all.filter_map(|&(at, size)| Span::new(HostAddr::new(at), ByteLen::new(size)).ok())
            .collect()
    }

    /// The bytes that one of the [`globals`](Self::globals) has in its file.
    pub(crate) fn initial_value(&self, global: Span<HostAddr>) -> Vec<u8> {
        let (known, at, len) = (self.known.lock(), global.start().get(), global.len().get());
        let binary = known.iter().find(|it| it.globals.contains(&(at, len)));
        let stored = binary.and_then(|binary| {
            binary.with_file(|file| {
                file.sections()
                    .find_map(|it| Some(it.data_range(at - binary.base, len).ok()??.to_vec()))
            })
        });
        stored.unwrap_or_else(|| vec![0; global.len().as_usize()])
    }

    /// The symbol of one of the [`globals`](Self::globals).
    pub(crate) fn symbol(&self, global: Span<HostAddr>) -> Option<String> {
        let (known, global) = (self.known.lock(), (global.start().get(), global.len().get()));
        known.iter().find(|it| it.globals.contains(&global))?.names(&[global]).remove(&global.0)
    }

    /// The undeclared globals of each binary that may have a device's code, at the addresses that they
    /// have here, with the start of that code. Each instrumented one among them gets an image.
    #[cold]
    pub(crate) fn survey(&self, platform: &Platform<Port>) -> Vec<(HostAddr, Survey)> {
        let survey = |binary: &mut Binary| {
            let mut survey = binary.with_file(Survey::of)?;
            survey.globals.retain_mut(|(_, address, _)| {
                *address = address.wrapping_add(binary.base);
                !binary.globals.iter().any(|declared| declared.0 == *address)
            });
            if survey.is_instrumented && binary.images.is_empty() {
                binary.add_image(platform, &[]);
            }
            Some((binary.code.start(), survey))
        };
        self.known.lock().iter_mut().filter_map(survey).collect()
    }

    /// Makes an image of the binary that has `kernel`, and says whether there is such a binary.
    #[cold]
    pub(crate) fn add_kernel(&self, platform: &Platform<Port>, kernel: HostAddr) -> bool {
        let mut known = self.known.lock();
        let mut binary =
            known.iter_mut().find(|it| (it.code.start()..it.code.end()).contains(&kernel));
        if let Some(binary) = binary.as_mut().filter(|it| it.images.is_empty()) {
            binary.add_image(platform, &[]);
        }
        binary.is_some()
    }
}

impl Binary {
    fn new(module: modules::Module<'_>, generation: u64) -> Option<Self> {
        let code = module.code();
        let code =
            Span::new(HostAddr::new(code.start), ByteLen::new(code.end - code.start)).ok()?;
        let (name, base) = (module.path().into(), module.base());
        Some(Self {
            name,
            base,
            code,
            generation,
            table: None,
            globals: Vec::new(),
            images: Vec::new(),
        })
    }

    fn is_same(&self, other: &Self) -> bool {
        (&self.name, self.code) == (&other.name, other.code)
    }

    fn with_file<T>(&self, read: impl FnOnce(&Elf<'_>) -> Option<T>) -> Option<T> {
        let path = offsim_linux::modules::path_of(&self.name);
        read(&Elf::parse(&ReadCache::new(File::open(path).ok()?)).ok()?)
    }

    /// Whether the binary is still loaded. A library that was closed and opened again often has the
    /// same addresses as before, but its table has lost the mark of [`Self::take_globals`].
    fn is_among(&self, loaded: &[Self]) -> bool {
        let is_marked = |table| {
            let mut first = [0; 8];
            read_own(table, &mut first).is_ok() && first == [0; 8]
        };
        loaded.iter().any(|it| it.is_same(self)) && self.table.is_none_or(is_marked)
    }

    /// The address and the size of each global that the binary declares. It marks their table as read.
    fn take_globals(&mut self) -> Vec<(u64, u64)> {
        let find =
            |file: &Elf<'_>| file.section_by_name(GLOBALS).map(|it| (it.address(), it.size()));
        let (address, size) = self.with_file(find).unwrap_or_default();
        // The loader has relocated the table, so it is read from memory.
        let (table, mut bytes) = (self.base.wrapping_add(address), vec![0; size as usize]);
        if bytes.len() < 8 || read_own(table, &mut bytes).is_err() {
            return Vec::new();
        }
        let mark = 0u64;
        // SAFETY: the mark is ours. The table is for GCC's library, which reads it only as it loads an
        // image onto a device of its own, and never does so behind this library.
        let marked = unsafe { copy_own(HostAddr::of(&raw const mark).get(), table, 8) };
        self.table = marked.ok().map(|()| table);
        let words: Vec<_> = bytes.as_chunks().0.iter().map(|it| u64::from_ne_bytes(*it)).collect();
        words.as_chunks().0.iter().map(|&[address, size]| (address, size)).collect()
    }

    /// The names of the symbols at `globals`, as far as the file has them.
    fn names(&self, globals: &[(u64, u64)]) -> BTreeMap<u64, String> {
        let read = |file: &Elf<'_>| {
            let named = file.symbols().chain(file.dynamic_symbols()).filter_map(|symbol| {
                let address = self.base.wrapping_add(symbol.address());
                globals.binary_search_by_key(&address, |global| global.0).ok()?;
                (symbol.size() > 0).then_some((address, symbol.name().ok()?.to_owned()))
            });
            Some(named.collect())
        };
        self.with_file(read).unwrap_or_default()
    }

    /// Registers the binary as an image with these `globals`, which are in the order of their addresses.
    fn add_image(&mut self, platform: &Platform<Port>, globals: &[(u64, u64)]) {
        let is_named = platform.is_observed() && !globals.is_empty();
        let names = if is_named { self.names(globals) } else { BTreeMap::new() };
        let symbols = globals.iter().filter_map(|&(address, size)| {
            let span = Span::new(HostAddr::new(address), ByteLen::new(size & !LINKED)).ok()?;
            let kind = if size & LINKED == 0 { SymbolKind::Variable } else { SymbolKind::Linked };
            let name = names.get(&address).map_or("", String::as_str);
            (!span.is_empty()).then(|| Symbol::new(name, kind(span)))
        });
        let path = std::path::absolute(&self.name).unwrap_or_default();
        let name = FileName { generation: self.generation, path: path.as_os_str().as_bytes() };
        // SAFETY: the file is the program's own, and each symbol is a global that lies in it. This
        // library's sink opens the file that such a name says.
        let image =
            unsafe { Image::new(Ok(&[]), symbols.collect()).in_file(&name.encode(), self.code) };
        self.globals.extend(globals);
        self.images.push(platform.register(image));
    }
}
