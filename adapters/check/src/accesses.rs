//! Handing suspect accesses to the detectors. The thread that makes one waits meanwhile.

use std::ops::Range;
use std::sync::Arc;

use offsim_domain::check::shadow::Usage;
use offsim_domain::check::{Act, Callee, Kind, Names, Side, Touch};
use offsim_domain::{Address, HostAddr};
use offsim_linux::stack::Stack;
use offsim_ports::{Detection, SuspectAccess};

use crate::checker::Checker;
use crate::detectors::bounds::{self, Overrun};
use crate::detectors::coherence::StaleRead;
use crate::detectors::pointers::{self, Target};
use crate::detectors::{coherence, crashes, lifetimes, unwritten, waits};
use crate::draft::{Draft, frame_at};
use crate::memory::shadow::Shadow;
use crate::memory::{addresses, protection};
use crate::model::Buffer;
use crate::state::State;

/// Two findings of one kernel are the same if this many of their innermost frames are.
const TELLING_FRAMES: usize = 4;

/// What the detectors make of a kernel's access.
enum Verdict {
    Correct,
    /// The access is correct, and the instruction need not be shown again during this kernel.
    Noted,
    /// The access is a finding, perhaps about this buffer.
    Found(Box<Draft>, Option<Arc<Buffer>>),
}

impl Checker {
    /// Takes in a kernel's access. The result is true if the instruction need not be shown again.
    pub(crate) fn kernel_access(&self, device: u32, access: &SuspectAccess) -> bool {
        let bytes = addresses(access.bytes);
        if access.usage == Usage::Store
            && let Some(finding) = self.take_pending_load(Some(device), &bytes)
            && let Some(store) = access.frames.first()
        {
            self.with_state(|it| {
                it.device(device).kernels.iter_mut().for_each(|it| it.has_rewritten = true);
            });
            self.with_log(|log| log.add_rewrite(finding, store));
        }
        // This looks at the host's modules, so it cannot wait until the state is locked.
        let (target, callee) = self.host_target(access).unzip();
        let verdict = self.with_state(|state| match state.judge(device, access, target) {
            Verdict::Found(mut draft, buffer) => {
                draft.finding.callee = callee.flatten();
                let is_new = state.attribute(device, access, &mut draft, buffer.as_deref());
                if is_new { Verdict::Found(draft, buffer) } else { Verdict::Noted }
            }
            verdict => verdict,
        });
        match verdict.unwrap_or(Verdict::Correct) {
            Verdict::Correct => false,
            Verdict::Noted => true,
            Verdict::Found(draft, buffer) => {
                let (kind, extent) = (draft.finding.kind, draft.finding.extent.clone());
                let kernel = draft.finding.during.clone();
                match self.report(*draft).zip(buffer).zip(extent) {
                    Some(((finding, buffer), _)) if kind == Kind::StaleDevice => {
                        self.watch_stale_read(StaleRead {
                            finding,
                            buffer,
                            reader: Side::Device,
                            kernel,
                        });
                    }
                    Some(((finding, buffer), extent)) => {
                        self.with_state(|it| {
                            it.follow_up(kind, finding, buffer, extent.start, bytes);
                        });
                    }
                    None => {}
                }
                true
            }
        }
    }

    /// What a kernel has reached in the host's memory, and what it was calling if it was.
    fn host_target(&self, access: &SuspectAccess) -> Option<(Target, Option<Callee>)> {
        let address = HostAddr::new(access.bytes.start().get());
        match access.detection {
            Detection::HostCode => {
                Some((Target::Function(address), frame_at(address.get()).map(Callee::Function)))
            }
            Detection::HostMemory if self.objects.is_in_vtable(address.get()) => {
                Some((Target::Vtable(address), Some(Callee::Virtual)))
            }
            Detection::HostMemory => Some((Target::Data(address), None)),
            _ => None,
        }
    }

    /// Takes in a use of poisoned `bytes`, or a `free`, by the host's code that returns to `caller`.
    /// The result says whether that is a finding.
    pub fn host_access(&self, bytes: Range<u64>, usage: Usage, caller: u64) -> bool {
        let stack = || Stack::of_call(caller);
        match usage {
            Usage::Free => self.host_free(&bytes, caller),
            Usage::Move => {
                self.with_state(|it| it.coherence.as_mut().map(|it| it.move_block(&bytes, caller)));
            }
            Usage::Store => {
                // The store takes place all the same, and the other detectors must know.
                self.order_host_use(&bytes, Act::HostWrite, caller);
                return self.host_use(bytes, usage, caller, stack);
            }
            Usage::Load | Usage::Copy => {
                return self.order_host_use(&bytes, Act::HostRead, caller)
                    || self.host_use(bytes, usage, caller, stack);
            }
        }
        false
    }

    /// Hands a use of `bytes` by the code at `caller` to the detector of stale data. `stack` gives its stack.
    pub(crate) fn host_use(
        &self,
        bytes: Range<u64>,
        usage: Usage,
        caller: u64,
        stack: impl Fn() -> Stack,
    ) -> bool {
        let store = (usage == Usage::Store && caller != 0).then(&stack);
        if let Some(finding) = store.and_then(|_| self.take_pending_load(None, &bytes))
            && let Some(store) = frame_at(caller - 1)
        {
            self.with_log(|log| log.add_rewrite(finding, &store));
        }
        let draft = self.with_state(|state| {
            let found = state.coherence.as_mut()?.host_access(&bytes, usage, caller, store)?;
            Some((Arc::clone(&found.1), state.complete(found)))
        });
        let Some((buffer, draft)) = draft.flatten() else { return false };
        let is_stale = draft.finding.kind == Kind::StaleHost;
        let kernel = draft.finding.kernels.first().cloned();
        let finding = self.report(Draft { frames: Some(stack()), ..draft });
        match finding.zip(self.hooks()) {
            Some((finding, _)) if is_stale => {
                self.watch_stale_read(StaleRead { finding, buffer, reader: Side::Host, kernel });
            }
            Some((finding, hooks)) => {
                let shadow = Shadow::Host(hooks.memory);
                self.with_state(|state| state.pending_loads.add(None, bytes, shadow, finding));
            }
            None => {}
        }
        true
    }

    /// Starts to watch whether an update of the whole mapping would mend a stale read.
    fn watch_stale_read(&self, read: StaleRead) {
        let finding = read.finding;
        let is_risky = self.with_state(|it| Some(it.stale_reads.add(it.coherence.as_mut()?, read)));
        if is_risky.flatten() == Some(true) {
            self.with_log(|log| log.add_risky_update(finding));
        }
    }

    fn host_free(&self, bytes: &Range<u64>, caller: u64) {
        protection::lift(bytes);
        if waits::has_history() {
            self.order_host_use(bytes, Act::Free, caller);
            self.with_state(|state| state.forget_uses(bytes));
        }
        if !coherence::may_have(bytes) {
            return;
        }
        let mapped = self.with_state(|state| Some(state.coherence.as_mut()?.free(bytes))).flatten();
        for buffer in mapped.into_iter().flatten() {
            let stack = Stack::of_call(caller);
            self.with_state(|_| buffer.is_live().then(|| lifetimes::free(&buffer, bytes, stack)));
        }
    }

    fn take_pending_load(&self, device: Option<u32>, bytes: &Range<u64>) -> Option<usize> {
        self.with_state(|state| state.pending_loads.take(device, bytes))?
    }
}

impl State {
    /// Asks the detectors about a kernel's access. `target` is there if it is to the host's memory.
    fn judge(&mut self, number: u32, access: &SuspectAccess, target: Option<Target>) -> Verdict {
        let (device, at) = (self.device(number), access.bytes.start());
        let without_buffer = match (access.detection, target) {
            (_, Some(target)) => Some(pointers::of_kernel(number, device, target)),
            (Detection::Crash { signal, is_stack_overflow }, _) => {
                let is_fault = !is_stack_overflow && !access.bytes.is_empty();
                let unmapped = is_fault.then(|| pointers::of_null(number, device, at)).flatten();
                let crash = || crashes::of_kernel(number, signal, is_stack_overflow, access.bytes);
                Some(unmapped.unwrap_or_else(crash))
            }
            (Detection::Shadow, _) => device.view.as_ref().and_then(|view| {
                let is_inside =
                    device.buffers.holding(at).is_some_and(|it| it.span.contains(access.bytes));
                (!is_inside).then(|| {
                    bounds::past_device_object(number, view, &device.buffers, access.bytes)
                        .or_else(|| device.undeclared.use_of(number, at))
                })?
            }),
            _ => None,
        };
        if let Some(draft) = without_buffer {
            return Verdict::Found(Box::new(draft), None);
        }
        // Poison that is near no buffer is that of a local copy of unwritten bytes.
        let is_meant =
            |it: &&Arc<Buffer>| access.detection != Detection::Shadow || bounds::surrounds(it, at);
        let Some(buffer) = device.buffers.nearest(at).filter(is_meant).cloned() else {
            return Verdict::Correct;
        };
        match self.judge_use_of(&buffer, access) {
            Some(draft) => Verdict::Found(Box::new(draft), Some(buffer)),
            None if access.usage == Usage::Copy => self.note_unwritten_copy(&buffer, access),
            None => Verdict::Correct,
        }
    }

    fn judge_use_of(&mut self, buffer: &Buffer, access: &SuspectAccess) -> Option<Draft> {
        let (at, is_fault) = (access.bytes.start(), access.detection == Detection::GuardPage);
        if let Some(draft) = lifetimes::use_after_unmap(buffer, at) {
            return Some(draft);
        }
        if !buffer.span.contains(access.bytes) && buffer.red_zones.is_some() {
            if is_fault && self.coherence.is_some() {
                bounds::poison_guard_page(buffer, at);
            }
            return Some(bounds::overrun(buffer, access.bytes));
        }
        let on_host = buffer.on_host(at).map(|it| it.get()..it.get() + access.bytes.len().get());
        let freed = on_host.as_ref().and_then(|bytes| lifetimes::use_of_freed(buffer, bytes));
        match (on_host, access.usage) {
            _ if freed.is_some() => freed,
            // The buffer is newer than the kernel's launch, or the store only shares its granule.
            _ if is_fault || access.usage == Usage::Store => None,
            (Some(bytes), usage) => self.coherence.as_mut()?.device_read(buffer, &bytes, usage),
            (None, Usage::Load) => unwritten::load(buffer, access.bytes),
            (None, _) => None,
        }
    }

    /// A copy of poisoned bytes that is no finding is one of unwritten bytes. The kernel's other
    /// buffers may get them, and a finding there should lead the user to `source`.
    fn note_unwritten_copy(&mut self, source: &Buffer, access: &SuspectAccess) -> Verdict {
        let finding = source.draft(Kind::Uninitialized, access.bytes.start()).finding;
        let kernel = self.device(source.device).kernel_using(Some(source.id));
        for buffer in kernel.iter().flat_map(|it| &it.buffers).filter(|it| it.id != source.id) {
            buffer.history().copied_from = Names::plain(&finding).variable;
        }
        Verdict::Noted
    }

    /// Completes a finding with its access and its kernel, and says whether it is that kernel's first
    /// of this kind at this place.
    fn attribute(
        &mut self,
        device: u32,
        access: &SuspectAccess,
        draft: &mut Draft,
        buffer: Option<&Buffer>,
    ) -> bool {
        let (finding, id) = (&mut draft.finding, buffer.map(|buffer| buffer.id));
        let touch = Touch { is_write: access.usage == Usage::Store, is_on_host: false };
        finding.touch = (!access.bytes.is_empty()).then_some(touch);
        // A draft that has a stack of the host's is about a `free`.
        if draft.frames.is_none() {
            finding.frames.clone_from(&access.frames);
        }
        let Some(kernel) = self.device(device).kernel_using(id) else { return true };
        finding.during.get_or_insert_with(|| kernel.operation.directive.clone());
        let frames = finding.frames.iter().take(TELLING_FRAMES).cloned().collect();
        kernel.found.insert((finding.kind, frames, id))
    }

    /// Starts to watch for what will add to the logged `finding` about the `bytes` of `buffer`. The
    /// finding gives the offset `lead` to the start of the buffer.
    fn follow_up(
        &mut self,
        kind: Kind,
        finding: usize,
        buffer: Arc<Buffer>,
        lead: i64,
        bytes: Range<u64>,
    ) {
        if kind == Kind::OutOfBounds {
            self.overruns.push(Overrun { finding, buffer, lead });
        } else if let Some(view) = buffer.view.as_ref().filter(|_| kind == Kind::Uninitialized) {
            self.pending_loads.add(Some(buffer.device), bytes, view.shadow(), finding);
        }
    }
}
