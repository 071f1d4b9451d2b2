//! One device: its buffers and the kernels that are running on it.

use std::collections::HashSet;
use std::sync::Arc;

use object::read::elf::ElfSymbol64;
use object::{Object, ObjectSection, ObjectSymbol};
use offsim_domain::check::{Frame, Kind};
use offsim_domain::openmp::{MapItem, Role};
use offsim_domain::operation::{Item, Operation, Purpose};
use offsim_domain::source::Directive;
use offsim_domain::{Address, DeviceAddr};
use offsim_linux::asan::starts_with_nop;

use super::buffer::Buffer;
use super::buffers::Buffers;
use super::view::View;
use crate::detectors::undeclared::Globals;
use crate::memory::addresses;

#[derive(Debug, Default)]
pub(crate) struct Device {
    /// There is no view if the backend has no inspector.
    pub(crate) view: Option<Arc<View>>,
    pub(crate) buffers: Buffers,
    pub(crate) undeclared: Globals,
    /// The kernels that are running, the latest last.
    pub(crate) kernels: Vec<Kernel>,
    /// The latest kernel to start, and the greatest id that a buffer had then.
    last_kernel: Option<(Directive, u64)>,
    greatest_id: u64,
    /// The functions of the device's images that check no access at all.
    uninstrumented: HashSet<Box<str>>,
}

/// One run of a kernel.
#[derive(Debug)]
pub(crate) struct Kernel {
    pub(crate) operation: Arc<Operation>,
    /// The buffers that its arguments point at. It may reach others through stored pointers.
    pub(crate) buffers: Vec<Arc<Buffer>>,
    /// Whether the kernel is not known to lack instrumentation.
    pub(crate) is_instrumented: bool,
    /// The findings of this run, each by its kind, its innermost frames and its buffer's id.
    pub(crate) found: HashSet<(Kind, Vec<Frame>, Option<u64>)>,
}

impl Device {
    pub(crate) fn add_buffer(&mut self, buffer: Arc<Buffer>) {
        if let Some(view) = self.view.as_ref().filter(|_| buffer.red_zones.is_some()) {
            view.note_buffer(&addresses(buffer.reach()));
        }
        self.greatest_id = self.greatest_id.max(buffer.id);
        self.buffers.insert(buffer);
    }

    /// Takes in the shared library that the device loads.
    pub(crate) fn add_image(&mut self, code: &[u8]) {
        let Ok(file) = object::read::elf::ElfFile64::<object::LittleEndian>::parse(code) else {
            return;
        };
        let names = || file.dynamic_symbols().filter_map(|it| Some((it.name().ok()?, it)));
        // Linking with `--check` is enough to give an image the hooks' constructor, but no checks.
        let is_check =
            |name: &str| name.starts_with("__asan_report") || name.starts_with("__asan_mem");
        let has_checks = names().any(|(name, _)| is_check(name));
        // An image may be linked from objects of both sorts. `offsim cc --check` marks its functions.
        let is_marked = |symbol: &ElfSymbol64<'_, '_, _>| {
            let section = file.section_by_index(symbol.section_index()?).ok()?;
            Some(starts_with_nop(section.data_range(symbol.address(), symbol.size()).ok()??))
        };
        let defined = names().filter(|(_, symbol)| symbol.is_definition());
        let plain = defined.filter(|(_, symbol)| !has_checks || is_marked(symbol) != Some(true));
        self.uninstrumented.extend(plain.map(|(name, _)| name.into()));
    }

    /// The buffers that the kernel of `operation` is given. Its mapped arguments are at `addresses`.
    pub(crate) fn buffers_of(
        &self,
        operation: &Operation,
        addresses: &[DeviceAddr],
    ) -> Vec<Arc<Buffer>> {
        // A word may be a pointer from `omp_target_alloc`.
        let words = operation.items.iter().filter(|item| item.purpose == Purpose::Word);
        let words = words.filter_map(|item| Some(DeviceAddr::new(item.base?.get())));
        let pointers = addresses.iter().copied().chain(words);
        pointers.filter_map(|pointer| self.buffers.holding(pointer).cloned()).collect()
    }

    /// Takes in the start of a kernel that is given `buffers`.
    pub(crate) fn start_kernel(
        &mut self,
        operation: Arc<Operation>,
        buffers: Vec<Arc<Buffer>>,
    ) -> &Kernel {
        for buffer in &buffers {
            buffer.note_kernel(&operation);
        }
        // A kernel that is given no data may well have no access to check.
        let is_argument = |item: &Item| matches!(item.map_item(), Some(MapItem::Map(it)) if it.role == Role::Argument);
        let lacks_checks = operation
            .launch
            .as_ref()
            .is_some_and(|it| it.lacks_checks || self.uninstrumented.contains(&*it.symbol));
        let is_instrumented = !(lacks_checks && operation.items.iter().any(is_argument));
        self.last_kernel = Some((operation.directive.clone(), self.greatest_id));
        self.view.iter().for_each(|view| view.set_running_kernels(true));
        self.kernels.push_mut(Kernel { operation, buffers, is_instrumented, found: HashSet::new() })
    }

    /// Takes in the end of the kernel of `operation`. A routine's kernel belongs to no operation.
    pub(crate) fn end_kernel(&mut self, operation: Option<&Arc<Operation>>) -> Option<Kernel> {
        let is_meant = |kernel: &Kernel| match operation {
            Some(operation) => Arc::ptr_eq(operation, &kernel.operation),
            None => kernel.operation.items.is_empty(),
        };
        let kernel = self.kernels.remove(self.kernels.iter().position(is_meant)?);
        self.view.iter().for_each(|view| view.set_running_kernels(!self.kernels.is_empty()));
        Some(kernel)
    }

    /// The running kernel that has most likely touched the buffer with this id.
    pub(crate) fn kernel_using(&mut self, buffer: Option<u64>) -> Option<&mut Kernel> {
        self.kernels.iter_mut().max_by_key(|it| it.buffers.iter().any(|it| Some(it.id) == buffer))
    }

    /// The latest kernel, if `buffer` was there when that started.
    pub(crate) fn last_kernel_with(&self, buffer: &Buffer) -> Option<&Directive> {
        let (kernel, greatest_id) = self.last_kernel.as_ref()?;
        (buffer.id <= *greatest_id).then_some(kernel)
    }
}
