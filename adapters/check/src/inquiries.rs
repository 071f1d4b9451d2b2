//! Asking a device what a kernel accesses and where it races, and handing the answer to the detectors.

use std::mem::offset_of;
use std::sync::Arc;
use std::time::{Duration, Instant};

use offsim_domain::check::shadow::Mode;
use offsim_domain::check::{Accessed, Gap, Inquiry, KernelReport, Remark};
use offsim_domain::operation::Build;
use offsim_domain::{Address, DeviceAddr};
use offsim_linux::mailbox::Mailbox;
use offsim_linux::thread::current_handle;
use offsim_ports::observer::Origin;

use crate::checker::Checker;
use crate::detectors::races;
use crate::detectors::waits::changed_runs;
use crate::memory::addresses;
use crate::model::{Buffer, Device, Kernel, View};

/// How long a step waits for its turn. The kernel that has the turn may be waiting for that very step.
const PATIENCE: Duration = Duration::from_secs(10);
/// No answer is longer. What a device writes is untrusted.
const MAX_ANSWER: u64 = 4 << 30;

impl Checker {
    /// What must be found out about the kernel of a step. With `may_conflict`, other work may conflict with it.
    pub(crate) fn inquiry_about(&self, origin: Origin<'_>, may_conflict: bool) -> Inquiry {
        let build =
            self.with_state(|it| it.device(origin.device).build_of(origin.operation?)).flatten();
        let is_instrumented = self.hooks().is_some();
        if is_instrumented && build.is_some_and(|it| it != Build::Races) {
            self.remark(Remark::NotBuiltForRaces);
        }
        let mut inquiry = Inquiry::empty();
        inquiry.set(Inquiry::FOOTPRINT, may_conflict);
        inquiry.set(Inquiry::RACES, is_instrumented && build == Some(Build::Races));
        inquiry
    }

    /// Waits until no other thread's step has the turn on `device`. With `is_alone`, it also waits for
    /// the device's kernels, and takes the turn until [`end_turn`](Self::end_turn).
    pub(crate) fn take_turn(&self, device: u32, is_alone: bool) {
        let mut deadline = None;
        let try_once = |it: &mut Device| {
            let is_free = it.turn.is_none() && (!is_alone || it.kernels.is_empty());
            if is_free && is_alone {
                it.turn = Some(current_handle());
            }
            // Kernels that have had to run side by side may go on to need that.
            is_free || it.kernels.iter().any(|kernel| kernel.has_overlapped)
        };
        while self.with_state(|state| try_once(state.device(device))) == Some(false)
            && Instant::now() < *deadline.get_or_insert_with(|| Instant::now() + PATIENCE)
        {
            std::thread::sleep(Duration::from_micros(50));
        }
    }

    /// Ends the calling thread's turn on `device`, if it has that.
    pub(crate) fn end_turn(&self, device: u32) {
        self.with_state(|state| state.device(device).turn.take_if(|it| *it == current_handle()));
    }

    /// Hands what is known of a `kernel` that has ended to the detectors.
    pub(crate) fn conclude_inquiry(&self, origin: Origin<'_>, kernel: &Kernel) {
        let (device, wanted) = (origin.device, kernel.wanted);
        let running = wanted.contains(Inquiry::FOOTPRINT).then(|| self.running(origin)).flatten();
        let view = self.with_state(|state| state.device(device).view.clone()).flatten();
        let Some(view) = view.filter(|_| !wanted.is_empty()) else { return };
        let answer = (!kernel.inquiry.is_empty()).then(|| read_answer(&view)).flatten();
        let gaps = match &answer {
            _ if !wanted.contains(Inquiry::RACES) => Vec::new(),
            Some(answer) => answer.gaps.clone(),
            None => vec![Gap::NoAnswer],
        };
        for gap in gaps {
            self.with_log(|log| log.add_gap(&kernel.operation.directive, gap));
        }
        let is_lost = answer.is_none() && kernel.inquiry.contains(Inquiry::FOOTPRINT);
        let KernelReport { mut footprint, races, .. } = answer.unwrap_or_default();
        if let Some(running) = running {
            if kernel.has_overlapped || is_lost {
                self.remark(Remark::KernelsOverlapped);
            } else {
                footprint.extend(changes(&view, kernel));
                self.detect_wait(|state| {
                    running.kernel(
                        &mut state.history,
                        &state.devices.get(&device)?.buffers,
                        footprint,
                    )
                });
            }
        }
        let find = |it: &mut Device| races::findings(device, &it.buffers, &kernel.operation, races);
        for draft in self.with_state(|state| find(state.device(device))).unwrap_or_default() {
            self.report(draft);
        }
    }
}

impl Device {
    /// Gets ready to find out what is `wanted` of the kernel that has just been added. `has_hooks` says
    /// whether the program is instrumented.
    pub(crate) fn inquire(&mut self, wanted: Inquiry, has_hooks: bool) {
        self.kernels.last_mut().into_iter().for_each(|kernel| kernel.wanted = wanted);
        let [kernel] = &self.kernels[..] else { return };
        let can_trace =
            has_hooks && self.build_of(&kernel.operation).is_some_and(|it| it != Build::Plain);
        let is_traced = can_trace && wanted.contains(Inquiry::FOOTPRINT);
        let mut inquiry = wanted;
        inquiry.set(Inquiry::FOOTPRINT, self.set_traced(is_traced) && is_traced);
        let (Some(view), Some(kernel)) = (&self.view, self.kernels.last_mut()) else { return };
        if !inquiry.is_empty()
            && view.inspector.write(field(offset_of!(Mailbox, inquiry)), &[inquiry.bits()])
        {
            kernel.inquiry = inquiry;
        }
        if (wanted - kernel.inquiry).contains(Inquiry::FOOTPRINT) {
            let read = |buffer: &Arc<Buffer>| {
                Some((Arc::clone(buffer), view.read(&addresses(buffer.span))?))
            };
            kernel.snapshots = kernel.buffers.iter().filter_map(read).collect();
        }
    }
}

fn field(offset: usize) -> DeviceAddr {
    DeviceAddr::new(Mailbox::ADDRESS + offset as u64)
}

fn read_answer(view: &View) -> Option<KernelReport> {
    let mut words = [[0; 8]; 2];
    view.inspector
        .read(field(offset_of!(Mailbox, answer)), words.as_flattened_mut())
        .then_some(())?;
    let [start, len] = words.map(u64::from_ne_bytes);
    let end = start.checked_add(len).filter(|_| len <= MAX_ANSWER)?;
    serde_json::from_slice(&view.read(&(start..end))?).ok()
}

/// The bytes that a kernel with no instrumentation has changed. Its stores may have been atomic, so
/// they are taken to be, and conflict with no other such kernel's.
fn changes(view: &View, kernel: &Kernel) -> impl Iterator<Item = Accessed> {
    kernel.snapshots.iter().filter_map(|(buffer, before)| {
        let after = view.read(&addresses(buffer.span))?;
        let bytes = changed_runs(buffer.span.start().get(), before, &after);
        Some(Accessed { frame: None, mode: Mode::AtomicWrite, bytes })
    })
}
