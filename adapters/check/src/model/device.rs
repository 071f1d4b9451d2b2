//! One device: its buffers and the kernels that are running on it.

use std::collections::{HashMap, HashSet};
use std::mem::offset_of;
use std::sync::Arc;

use object::read::elf::ElfSymbol64;
use object::{Object, ObjectSection, ObjectSymbol};
use offsim_domain::check::{Frame, Inquiry, Kind};
use offsim_domain::openmp::{MapItem, Role};
use offsim_domain::operation::{Build, Item, Operation, Purpose};
use offsim_domain::source::Directive;
use offsim_domain::{Address, DeviceAddr};
use offsim_linux::instrumented::leading_nops;
use offsim_linux::mailbox::Mailbox;

use super::buffer::Buffer;
use super::buffers::Buffers;
use super::view::View;
use crate::detectors::undeclared::Globals;
use crate::memory::addresses;
use crate::memory::shadow::Shadow;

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
    /// How each function of the device's images was built.
    builds: HashMap<Box<str>, Build>,
    /// The greatest id among the buffers that are traced.
    last_traced: u64,
    /// The thread whose step must run alone, so that what it does to the buffers can be told apart.
    pub(crate) turn: Option<u64>,
}

/// One run of a kernel.
#[derive(Debug)]
pub(crate) struct Kernel {
    pub(crate) operation: Arc<Operation>,
    /// The buffers that its arguments point at. It may reach others through stored pointers.
    pub(crate) buffers: Vec<Arc<Buffer>>,
    /// Whether the kernel is not known to lack instrumentation.
    pub(crate) is_instrumented: bool,
    /// What the checker must find out about it.
    pub(crate) wanted: Inquiry,
    /// The part of that which the device has been asked for.
    pub(crate) inquiry: Inquiry,
    /// Buffers as they were at the start, if only a comparison can show what the kernel writes.
    pub(crate) snapshots: Vec<(Arc<Buffer>, Vec<u8>)>,
    /// Whether another kernel has run beside it.
    pub(crate) has_overlapped: bool,
    /// Whether it has stored unwritten bytes back where it loaded them, as an assignment to a bit-field does.
    pub(crate) has_rewritten: bool,
    /// The findings of this run, each by its kind, its innermost frames and its buffer's id.
    pub(crate) found: HashSet<(Kind, Vec<Frame>, Option<u64>)>,
}

impl Device {
    pub(crate) fn add_buffer(&mut self, buffer: Arc<Buffer>) {
        if let Some(view) = self.view.as_ref().filter(|_| buffer.red_zones.is_some()) {
            view.note_buffer(&addresses(buffer.reach()));
        }
        self.greatest_id = self.greatest_id.max(buffer.id);
        // Two threads may add their buffers in the other order than they numbered them.
        self.last_traced = self.last_traced.min(buffer.id - 1);
        self.buffers.insert(buffer);
    }

    /// Takes in the shared library that the device loads.
    pub(crate) fn add_image(&mut self, code: &[u8]) {
        let Ok(file) = object::read::elf::ElfFile64::<object::LittleEndian>::parse(code) else {
            return;
        };
        let names = || file.dynamic_symbols().filter_map(|it| Some((it.name().ok()?, it)));
        // Linking with `--check` is enough to give an image the hooks' constructor, but no checks.
        let is_check = |name: &str| {
            [
                "__asan_report",
                "__asan_mem",
                "__asan_load",
                "__asan_store",
                "__offsim_",
                "__tsan_atomic",
            ]
            .iter()
            .any(|it| name.starts_with(it))
        };
        let has_checks = names().any(|(name, _)| is_check(name));
        // An image may be linked from objects of both sorts. `offsim cc --check` marks its functions.
        let build_of = |symbol: &ElfSymbol64<'_, '_, _>| {
            let section = file.section_by_index(symbol.section_index()?).ok()?;
            let code = section.data_range(symbol.address(), symbol.size()).ok()??;
            has_checks.then(|| Build::of_nops(leading_nops(code)))
        };
        let defined = names().filter(|(_, symbol)| symbol.is_definition());
        self.builds
            .extend(defined.map(|(name, it)| (name.into(), build_of(&it).unwrap_or_default())));
    }

    /// How the kernel of `operation` was built, if it has one and that is known.
    pub(crate) fn build_of(&self, operation: &Operation) -> Option<Build> {
        let launch = operation.launch.as_ref()?;
        launch.build.or_else(|| self.builds.get(&*launch.symbol).copied())
    }

    /// Makes each access to a buffer call a hook, or ends that. No kernel may be running. The result
    /// says whether the device has shadow memory.
    pub(crate) fn set_traced(&mut self, is_traced: bool) -> bool {
        let Some(view) = &self.view else { return false };
        if view.is_traced() != is_traced {
            let flag = DeviceAddr::new(Mailbox::ADDRESS + offset_of!(Mailbox, traced) as u64);
            if !view.inspector.write(flag, &[is_traced.into()]) {
                return false;
            }
            view.set_traced(is_traced);
            self.last_traced = 0;
        } else if !is_traced || self.last_traced == self.greatest_id {
            return true;
        }
        for buffer in self.buffers.live().filter(|buffer| buffer.id > self.last_traced) {
            Shadow::trace(&*view.inspector, &addresses(buffer.span), is_traced);
        }
        self.last_traced = self.greatest_id;
        true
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
    ) -> &mut Kernel {
        for buffer in &buffers {
            buffer.note_kernel(&operation);
        }
        // A kernel that is given no data may well have no access to check.
        let is_argument = |item: &Item| matches!(item.map_item(), Some(MapItem::Map(it)) if it.role == Role::Argument);
        let lacks_checks = self.build_of(&operation) == Some(Build::Plain);
        let is_instrumented = !(lacks_checks && operation.items.iter().any(is_argument));
        self.last_kernel = Some((operation.directive.clone(), self.greatest_id));
        self.view.iter().for_each(|view| view.set_running_kernels(true));
        self.kernels.iter_mut().for_each(|other| other.has_overlapped = true);
        let has_overlapped = !self.kernels.is_empty();
        self.kernels.push_mut(Kernel {
            operation,
            buffers,
            is_instrumented,
            wanted: Inquiry::empty(),
            inquiry: Inquiry::empty(),
            snapshots: Vec::new(),
            has_overlapped,
            has_rewritten: false,
            found: HashSet::new(),
        })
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
