//! One directive on one device, from GCC's items to the runtime's construct.

use std::sync::Arc;

use offsim_domain::check::Remark;
use offsim_domain::openmp::{MapItem, PointerAction, Resolved};
use offsim_domain::operation::{Build, Item, Operation, Purpose};
use offsim_domain::plan::Passing;
use offsim_domain::source::{Location, Model, Verb};
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, HostMemory, Span};
use offsim_linux::instrumented::leading_nops;
use offsim_linux::memory::read_own;
use offsim_linux::stack::{caller_of_this_module, stack_pointer};
use offsim_linux::stdio;
use offsim_openmp_shared::activity;
use offsim_openmp_shared::problem::Problem;
use offsim_runtime_host::openacc::Queue;
use offsim_runtime_host::openmp::{Action, Launch};
use offsim_runtime_host::{Error, RawMemory, Signal};

use crate::abi::{Kernel, LARGEST_SCALAR, RawItem};
use crate::items::{BadItem, Items, Lifetime, List, Rules};
use crate::library::{Device, Library, abort, fail, libgomp};
use crate::snapshot::Snapshot;
use crate::{names, undeclared};

/// What a directive with this `kernel` does.
#[inline]
pub(crate) fn launch(kernel: Kernel, [teams, thread_limit]: [u32; 2]) -> Action {
    let id = HostAddr::of(kernel as *const ());
    Action::Launch(Launch { id, teams, thread_limit, passing: Passing::InArray, loop_scale: 0 })
}

/// A directive whose items are read. Any failure ends the program.
///
/// The `unsafe` methods ask for a *valid directive*: one whose items are those that the compiler has
/// emitted for it, and whose mapped data still exists.
pub(crate) struct Directive {
    site: Site,
    library: &'static Library,
    device: &'static Device,
    raw: List<RawItem>,
    items: Items,
    /// There is none unless an observer is watching.
    operation: Option<Arc<Operation>>,
}

/// What a message needs in order to say which directive has failed.
#[derive(Clone, Copy, Debug)]
struct Site {
    model: Model,
    action: Action,
    device: u32,
}

impl Directive {
    /// Reads a directive's items. Call this while the program's call is on the stack.
    ///
    /// # Safety
    /// These are the items of a [valid directive](Directive).
    #[inline]
    pub(crate) unsafe fn read(
        (library, device): (&'static Library, &'static Device),
        (model, action, lifetime): (Model, Action, Lifetime),
        raw: impl Iterator<Item = RawItem>,
    ) -> Self {
        let site = Site { model, action, device: device.index() };
        let (raw, items) = (raw.collect(), Items::default());
        let mut this = Self { site, library, device, raw, items, operation: None };
        let keeps_unmapped_pointers = libgomp().keeps_unmapped_pointers;
        let rules = Rules { model, action, lifetime, keeps_unmapped_pointers };
        // SAFETY: only the pointers among the items are read, and those are the program's variables.
        let memory = unsafe { RawMemory::new() };
        let may_pass_value = |scalar: Span<HostAddr>| {
            // The checker watches only mappings, so under a check a scalar gets one if it can.
            let is_pointer = || {
                scalar.len() == ByteLen::POINTER
                    && is_mapped(device, memory.read_pointer(scalar.start()))
            };
            (library.checker.is_none() || is_pointer()) && !library.queues.will_write(scalar)
        };
        let read = || this.items.read(&this.raw, rules, &memory, &may_pass_value);
        let read = activity::during(&|| site.place(), read);
        if let Err((position, cause)) = read {
            abort(&this.explain(problem_of(&cause), Some(position)));
        }
        if let Action::Launch(launch) = action {
            this.check(library.load_kernel(device, launch.id));
            library.checker.iter().for_each(|it| undeclared::watch(library, device, it));
        }
        // SAFETY: the directive is valid.
        this.operation = device.is_observed().then(|| unsafe { this.describe() });
        this
    }

    /// Copies the private values, so that the directive can run after the program's call has returned.
    /// It then needs the result until it has run.
    ///
    /// # Safety
    /// This is a [valid directive](Directive), and the program's call has not returned.
    pub(crate) unsafe fn take_snapshot(&mut self) -> Snapshot {
        // SAFETY: only the private values and the descriptors are read, and those still exist.
        Snapshot::take(&mut self.items.maps, &unsafe { RawMemory::new() })
    }

    /// Carries the directive out.
    ///
    /// # Safety
    /// This is a [valid directive](Directive).
    #[inline]
    pub(crate) unsafe fn run(&self) {
        let construct = self.items.construct(self.site.action);
        // SAFETY: the construct has the items of a valid directive, so it is valid too.
        self.attempt(|| unsafe { construct.run(self.device, self.operation.as_ref(), |_, _| {}) });
    }

    /// Carries the directive out on `queue`, or at once if there is none.
    ///
    /// # Safety
    /// This is a [valid directive](Directive), and stays so until the program waits for the queue.
    #[inline]
    pub(crate) unsafe fn run_on(&mut self, queue: Option<Queue>) {
        if let Some(operation) = &mut self.operation {
            Arc::make_mut(operation).directive.is_async = queue.is_some();
        }
        // SAFETY: the construct is valid, and its data outlasts the queue's work.
        unsafe {
            let Some(queue) = queue else { return self.run() };
            if let Some(checker) = &self.library.checker {
                return checker.on_queue(self.site.device, queue.number(), || self.run());
            }
            let (site, construct) = (self.site, self.items.construct(self.site.action));
            let watch = |signal: &Signal| abort_on_failure(signal, move || site.place());
            let (queues, operation) = (&self.library.queues, self.operation.as_ref());
            self.attempt(|| queues.push((self.device, queue), &construct, operation, watch));
        }
    }

    /// Starts a data region. `answer` is given the position and the device's address of each item that
    /// asks for one, if that is mapped.
    ///
    /// # Safety
    /// This is a [valid directive](Directive).
    pub(crate) unsafe fn start_region(
        &self,
        mut answer: impl FnMut(usize, DeviceAddr),
    ) -> Resolved {
        let answer = |position, address: DeviceAddr| {
            if address.get() != 0 {
                answer(position, address);
            }
        };
        // SAFETY: the items are valid for their map types.
        self.attempt(|| unsafe {
            self.device.start_region(self.operation.as_ref(), &self.items.maps, answer)
        })
    }

    /// Ends the data region that [`start_region`](Self::start_region) has `resolved`.
    ///
    /// # Safety
    /// This is still a [valid directive](Directive).
    pub(crate) unsafe fn end_region(&mut self, resolved: Resolved) {
        self.site.action = Action::Exit;
        if let Some(operation) = &mut self.operation {
            Arc::make_mut(operation).directive.verb = Verb::Exit;
        }
        // SAFETY: the items are valid for their map types.
        self.attempt(|| unsafe {
            self.device.end_region(self.operation.as_ref(), &self.items.maps, resolved)
        });
    }

    #[inline]
    fn attempt<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> T {
        if matches!(self.site.action, Action::Launch(_)) {
            stdio::flush_pending();
        }
        self.check(activity::during(&|| self.site.place(), work))
    }

    #[inline]
    fn check<T>(&self, outcome: Result<T, Error>) -> T {
        outcome.unwrap_or_else(|error| {
            let position = error.item().map(|position| self.items.origin(position));
            fail(error, |problem| self.explain(problem, position))
        })
    }

    /// Adds the directive's place to `problem`, and the name of GCC's item at `position`.
    #[cold]
    fn explain(&self, problem: Problem, position: Option<usize>) -> Problem {
        let variable = position.and_then(|at| self.source().variables.into_iter().nth(at)?);
        problem.about(variable.map(|it| it.expression)).at(self.site.place())
    }

    fn source(&self) -> names::Source {
        names::describe(caller_of_this_module().unwrap_or(0), self.site.kernel(), &self.raw)
    }

    /// # Safety
    /// This is a [valid directive](Directive).
    #[cold]
    unsafe fn describe(&self) -> Arc<Operation> {
        let names::Source { location, language, variables } = self.source();
        let variable = |at| variables.get(self.items.origin(at))?.clone();
        let construct = self.items.construct(self.site.action);
        // SAFETY: the construct has the items of a valid directive, so it is valid too.
        let mut operation = unsafe { construct.describe(self.device, location, variable) };
        (operation.directive.model, operation.directive.language) = (self.site.model, language);
        operation.module = self.site.kernel().or_else(caller_of_this_module).map(HostAddr::new);
        if let Some(launch) = &mut operation.launch {
            let mut code = [0; 8];
            let nops = read_own(launch.id.get(), &mut code).map_or(0, |()| leading_nops(&code));
            launch.build = Some(Build::of_nops(nops));
            for item in &mut operation.items {
                item.is_temporary = is_temporary(item);
            }
        }
        if let Some(checker) = &self.library.checker
            && self.items.maps.iter().any(|item| self.is_translated_guess(item))
        {
            checker.remark(Remark::TranslatedUnlistedPointer);
        }
        Arc::new(operation)
    }

    fn is_translated_guess(&self, item: &MapItem) -> bool {
        matches!(item, MapItem::Pointer(it) if it.action == PointerAction::Guess
            && is_mapped(self.device, it.value))
    }
}

/// GCC maps a scalar whose address is never taken by way of a copy on the stack, even with `nowait`. A
/// Fortran loop's index is such a scalar.
fn is_temporary(item: &Item) -> bool {
    const LARGEST_FRAME: u64 = 8 << 20;
    let object = item.variable.as_ref().and_then(|it| it.object.as_ref());
    matches!(item.purpose, Purpose::Bytes(Some(span)) if span.len().get() <= LARGEST_SCALAR
        && object.is_none_or(|it| it.is_kernels_only)
        && span.start().get().wrapping_sub(stack_pointer()) < LARGEST_FRAME)
}

/// Ends the program if the queued work of `signal` fails. `place` says where that work is from.
pub(crate) fn abort_on_failure(signal: &Signal, place: impl FnOnce() -> String + Send + 'static) {
    signal.on_end(|outcome| {
        if let Err(error) = outcome {
            fail(error.clone(), |problem| problem.at(place()));
        }
    });
}

fn is_mapped(device: &Device, address: HostAddr) -> bool {
    device.locate(address).is_ok_and(|address| address.is_some())
}

#[cold]
fn problem_of(cause: &BadItem) -> Problem {
    match *cause {
        BadItem::Range(error) => error.into(),
        BadItem::UnknownKind(code) => Problem::new(format_args!(
            "the map kind {code:#04x} is unknown"
        ))
        .help("offsim knows the kinds of GCC 12 to 16; build with one of those, or upgrade offsim"),
    }
}

impl Site {
    fn kernel(self) -> Option<u64> {
        match self.action {
            Action::Launch(launch) => Some(launch.id.get()),
            _ => None,
        }
    }

    #[cold]
    fn place(self) -> String {
        let what = match (self.action, self.model) {
            (Action::Enter, _) => "at the start of the data region",
            (Action::Exit, _) => "at the end of the data region",
            (Action::Update, _) => "in the update",
            (Action::Launch(_), Model::OpenMp) => "in the target region",
            (Action::Launch(_), Model::OpenAcc) => "in the compute region",
        };
        let location = names::locate(caller_of_this_module().unwrap_or(0), self.kernel()).0;
        format!("{what} at {}, on device {}", Location::or_unknown(location.as_ref()), self.device)
    }
}
