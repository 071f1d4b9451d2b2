//! The checker's view into a device, and the thread that takes the device's reports.

use std::ffi::CStr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};
use std::{fmt, io};

use offsim_domain::check::Frame;
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_linux::sync::Mutex;
use offsim_ports::{Detection, Inspector, RedZones, SuspectAccess};

use super::buffer::{Buffer, Placed};
use super::helper::Helper;
use super::link::Link;
use crate::shared::addresses::is_program_memory;
use crate::shared::{Incident, IncidentKind, MAX_PAYLOAD, Operation, Request, SpinBudget};

type Listener = Mutex<Option<Box<dyn Fn(SuspectAccess) -> bool + Send>>>;

pub(super) struct View {
    link: Arc<Link>,
    /// The thread owns the listener, and drops it when the device ends. A listener is likely to
    /// hold this view, so the two would otherwise keep each other alive.
    listener: Weak<Listener>,
}

impl View {
    /// Starts the thread that answers the device's reports. It must run before the device does,
    /// since a thread that crashes waits for an answer.
    pub(super) fn start(link: &Arc<Link>) -> io::Result<Self> {
        let listener = Arc::new(Listener::default());
        let view = Self { link: Arc::clone(link), listener: Arc::downgrade(&listener) };
        let link = Arc::clone(link);
        Helper::spawn(c"offsim-checker", move || answer_reports(&link, &listener))?;
        Ok(view)
    }

    /// # Safety
    /// `host` is readable, and is writable and not otherwise in use if it is the destination.
    unsafe fn copy(&self, way: Way, host: Span<HostAddr>, at: DeviceAddr) -> Option<()> {
        let buffer = Buffer { span: Span::new(at, host.len()).ok()?, allocation: None };
        let whole = Section::from(Span::new(Offset::new(0), host.len()).ok()?);
        let host = Section::from(host);
        // SAFETY: the host's side is valid by this function's condition. A checked device is
        // another process, so no write to it can break this one.
        unsafe { self.link.copy(way, &host, Placed::new(&buffer, &whole, &host).ok()?) }.ok()
    }
}

impl Inspector for View {
    fn read(&self, at: DeviceAddr, bytes: &mut [u8]) -> bool {
        // SAFETY: the destination is `bytes`, which is borrowed exclusively.
        unsafe { self.copy(Way::ToHost, Span::of_mut(bytes), at) }.is_some()
    }

    fn write(&self, at: DeviceAddr, bytes: &[u8]) -> bool {
        // SAFETY: `bytes` is borrowed, and is only read.
        unsafe { self.copy(Way::ToDevice, Span::of(bytes), at) }.is_some()
    }

    fn update_bits(&self, at: DeviceAddr, clear: &[u8], set: &[u8]) -> bool {
        const PART: usize = MAX_PAYLOAD / 2;
        let mut parts = (at.get()..).step_by(PART).zip(clear.chunks(PART).zip(set.chunks(PART)));
        clear.len() == set.len()
            && parts.all(|(at, (clear, set))| {
                let bytes = [clear, set].concat();
                self.link.ask(Request::new(Operation::UpdateBits, at, &bytes), &mut []) == Ok(Ok(1))
            })
    }

    fn discard(&self, span: Span<DeviceAddr>) {
        let len = span.len().get().to_ne_bytes();
        // A dead device has no pages to give back.
        let _ = self.link.ask(Request::new(Operation::Discard, span.start().get(), &len), &mut []);
    }

    fn red_zones(&self, buffer: DeviceAddr) -> Option<RedZones> {
        self.link.check_owner().ok().and_then(|()| self.link.arena.red_zones(buffer))
    }

    fn listen(&self, listener: Box<dyn Fn(SuspectAccess) -> bool + Send>) {
        if let (Ok(()), Some(place)) = (self.link.check_owner(), self.listener.upgrade()) {
            *place.lock() = Some(listener);
        }
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("link", &self.link).finish_non_exhaustive()
    }
}

fn answer_reports(link: &Link, listener: &Listener) {
    let (slot, budget) = (&link.header.report, SpinBudget::with_sleep_limit());
    loop {
        // QUESTION: pairs with the device's addition.
        let is_asked = || slot.asked.load(Acquire) != slot.answered.load(Relaxed);
        slot.question_doorbell.wait(&budget, || is_asked() || link.is_dead());
        if link.is_dead() {
            return;
        }
        let question = slot.asked.load(Acquire);
        let is_finding = read_report(link)
            .is_some_and(|access| listener.lock().as_ref().is_some_and(|listen| listen(access)));
        slot.is_finding.store(is_finding.into(), Relaxed);
        // ANSWER: publishes `is_finding`.
        slot.answered.store(question, Release);
        slot.answer_doorbell.ring();
    }
}

/// The report in the slot, unless a kernel has overwritten it.
fn read_report(link: &Link) -> Option<SuspectAccess> {
    let Incident { kind, signal, usage, address, len } = link.header.report.incident.load()?;
    let start = DeviceAddr::new(address);
    // A fault may be at the very last address, past which no span can end.
    let bytes = Span::new(start, ByteLen::new(len)).unwrap_or(Span::empty(start));
    let detection = match kind {
        IncidentKind::Poisoned => Detection::Shadow,
        IncidentKind::GuardPage => Detection::GuardPage,
        IncidentKind::BadAccess if is_program_memory(address) => Detection::HostMemory,
        IncidentKind::BadJump if is_program_memory(address) => Detection::HostCode,
        _ => Detection::Crash { signal, is_stack_overflow: kind == IncidentKind::StackOverflow },
    };
    Some(SuspectAccess { detection, bytes, usage, frames: read_stack(link)? })
}

fn read_stack(link: &Link) -> Option<Vec<Frame>> {
    let slot = &link.header.report;
    let stack = slot.stack.iter().take(slot.stack_len.load(Relaxed) as usize);
    let stack: Vec<_> = stack.map(|byte| byte.load(Relaxed)).collect();
    let (mut rest, executable) =
        (&stack[..], offsim_linux::process::executable_of(link.living_pid()?));
    let frames = std::iter::from_fn(|| {
        let (address, after) = rest.split_first_chunk()?;
        let path = CStr::from_bytes_until_nul(after).ok()?;
        rest = &after[path.count_bytes() + 1..];
        let module =
            if path.is_empty() { executable.clone() } else { path.to_string_lossy().into() };
        Some(Frame { module, address: u64::from_ne_bytes(*address) })
    });
    Some(frames.collect())
}
