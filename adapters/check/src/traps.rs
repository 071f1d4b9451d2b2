//! The accesses that stop at a guard page, at a mark, or at the other side's memory.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::check::shadow::{FILLER, Usage, WATCHED};
use offsim_domain::check::{Bits, Kind, Touch};
use offsim_domain::{Address, DeviceAddr, HostAddr};
use offsim_ports::{Detection, Stack, SuspectAccess};

use crate::buffers::Buffer;
use crate::draft::{Draft, frame_at};
use crate::memory::{Marks, addresses};
use crate::{Checker, State, culprit, pieces};

/// The most loads of unwritten bytes whose next store is waited for.
const MAX_DOUBTS: usize = 1024;

impl Checker {
    /// Takes in a kernel's access, and says whether it is a finding.
    pub(crate) fn kernel_trapped(&self, device: u32, trap: SuspectAccess) -> bool {
        let (bytes, is_write) = (addresses(trap.bytes), trap.usage == Usage::Store);
        if is_write && let Some(finding) = self.take_doubt(Some(device), &bytes) {
            self.with_log(|log| trap.frames.first().map(|store| log.add_rewrite(finding, store)));
        }
        let found = self.with_state(|state| {
            let (mut draft, buffer) = state.diagnose(device, &trap)?;
            let (id, finding) = (buffer.as_ref().map(|it| it.id), &mut draft.finding);
            let kernels = state.device(device).kernels.iter_mut();
            let mut is_new = true;
            if let Some(kernel) =
                kernels.max_by_key(|it| it.buffers.iter().any(|it| Some(it.id) == id))
            {
                finding.during.get_or_insert_with(|| kernel.operation.directive.clone());
                is_new = kernel.found.insert((
                    finding.kind,
                    trap.frames.iter().take(4).cloned().collect(),
                    id,
                ));
            }
            finding.touch = Some(Touch { is_write, is_on_host: false });
            finding.frames = trap.frames;
            Some(is_new.then_some((draft, buffer)))
        });
        let Some(found) = found.flatten() else { return false };
        if let Some((draft, buffer)) = found {
            let inspector = buffer.as_ref().and_then(|buffer| buffer.inspector.as_deref());
            self.report_load(Some(device), draft, bytes, inspector.map(Marks::Device));
        }
        true
    }

    /// Reports an access. If it loads unwritten bytes, a store to them is made to trap: the two may
    /// be an assignment to a bit-field, which is correct.
    fn report_load(
        &self,
        device: Option<u32>,
        draft: Draft,
        bytes: Range<u64>,
        marks: Option<Marks<'_>>,
    ) {
        let is_unwritten = draft.finding.kind == Kind::Uninitialized;
        if let Some((finding, marks)) = self.report(Some(draft)).zip(marks).filter(|_| is_unwritten)
        {
            self.with_state(|state| {
                marks.set(&bytes, &[(&Bits::full(bytes.clone().count()), WATCHED)]);
                if state.doubts.len() < MAX_DOUBTS
                    && !state.doubts.values().any(|&it| it == finding)
                {
                    state.doubts.insert((device, bytes), finding);
                }
            });
        }
    }

    fn take_doubt(&self, device: Option<u32>, bytes: &Range<u64>) -> Option<usize> {
        self.with_state(|state| state.doubts.remove(&(device, bytes.clone())))?
    }

    /// Takes in a use of marked `bytes` by the host's code that returns to `caller`, and says
    /// whether it is a finding.
    pub fn host_trapped(&self, bytes: Range<u64>, usage: Usage, caller: u64) -> bool {
        if usage == Usage::Free {
            if pieces::may_have(&bytes) {
                self.with_state(|state| {
                    state.watch.as_mut().map(|watch| watch.pieces.forget(&bytes))
                });
            }
            return false;
        }
        let stack = (usage == Usage::Store && caller != 0).then(|| Stack::of_call(caller));
        if let Some(finding) = stack.and_then(|_| self.take_doubt(None, &bytes)) {
            frame_at(caller - 1).map(|store| self.with_log(|log| log.add_rewrite(finding, &store)));
        }
        let draft = self
            .with_state(|state| state.watch.as_mut()?.host_access(&bytes, usage, caller, stack));
        let Some(draft) = draft.flatten() else { return false };
        let draft = Draft { stack: Some(Stack::of_call(caller)), ..draft };
        self.report_load(None, draft, bytes, self.marks().map(Marks::Host));
        true
    }

    pub(crate) fn draft_of_device_access(&self, device: u32, address: DeviceAddr) -> Option<Draft> {
        self.with_state(|state| {
            let buffer = state.device(device).buffers.nearest(address)?;
            let is_near =
                address.offset_from(buffer.span.start()).unsigned_abs() <= buffer.span.len().get();
            is_near.then(|| buffer.draft(Kind::DeviceAccess, address))
        })?
    }
}

impl State {
    fn diagnose(
        &mut self,
        device: u32,
        trap: &SuspectAccess,
    ) -> Option<(Draft, Option<Arc<Buffer>>)> {
        let (on_device, at) = (self.device(device), trap.bytes.start());
        if matches!(trap.detection, Detection::HostCode | Detection::Crash { .. }) {
            return None;
        }
        if trap.detection == Detection::HostMemory {
            let address = HostAddr::new(at.get());
            return Some((
                culprit::of_host_access(device, &on_device.buffers, &on_device.kernels, address),
                None,
            ));
        }
        let buffer = Arc::clone(on_device.buffers.nearest(at)?);
        let draft = if buffer.fate.released.get().is_some() {
            buffer.draft(Kind::UseAfterUnmap, at)
        } else if !buffer.span.contains(trap.bytes) && buffer.room.is_some() {
            buffer.fate.has_overrun.store(true, Relaxed);
            let is_before = at < buffer.span.start();
            buffer.draft(Kind::OutOfBounds, if is_before { at } else { at.max(buffer.span.end()) })
        } else if trap.detection == Detection::GuardPage || trap.usage == Usage::Store {
            // The buffer is newer than the kernel's launch, or the store only shares its granule.
            return None;
        } else if let Some(start) = buffer.on_host(at) {
            let bytes = start.get()..start.get() + trap.bytes.len().get();
            self.watch.as_mut()?.device_read(&buffer, &bytes, trap.usage)?
        } else {
            unwritten_read(&buffer, trap)?
        };
        Some((draft, Some(buffer)))
    }
}

/// A read of memory that has no copy on the host. A store that no hook saw has changed its bytes.
fn unwritten_read(buffer: &Buffer, trap: &SuspectAccess) -> Option<Draft> {
    let (device, at) =
        (buffer.inspector.as_deref().filter(|_| trap.usage == Usage::Load)?, addresses(trap.bytes));
    let mut bytes = vec![0; trap.bytes.len().as_usize()];
    if device.read(trap.bytes.start(), &mut bytes) && bytes.iter().any(|&byte| byte != FILLER) {
        let is_whole = Marks::Device(device).get(&at).has_all(0..bytes.len());
        is_whole.then(|| Marks::Device(device).set(&at, &[]));
        return None;
    }
    Marks::Device(device)
        .get(&at)
        .has_all(0..bytes.len())
        .then(|| buffer.draft(Kind::Uninitialized, trap.bytes.start()))
}
