//! A checker's view into a device.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use offsim_domain::check::Frame;
use offsim_domain::check::shadow::Usage;
use offsim_domain::plan::Way;
use offsim_domain::section::Section;
use offsim_domain::{Address, ByteLen, DeviceAddr, HostAddr, Offset, Span};
use offsim_ports::{Detection, Inspector, RedZones, SuspectAccess};
use parking_lot::Mutex;

use super::arena::{Buffer, Kind, Placed};
use super::control::Control;
use super::helper::Helper;
use super::link::Link;
use crate::shared::{Operation, Patience, addresses};
use crate::system::is_mapped;

#[derive(Debug)]
pub(super) struct View {
    pub(super) link: Arc<Link>,
    pub(super) control: Arc<Mutex<Control>>,
}

impl View {
    /// # Safety
    /// `host` is readable, or writable if it is the destination.
    unsafe fn copy(&self, way: Way, host: Span<HostAddr>, at: DeviceAddr) -> Option<()> {
        let buffer = Buffer { span: Span::new(at, host.len()).ok()?, kind: Kind::Wrapped };
        let whole = Section::from(Span::new(Offset::new(0), host.len()).ok()?);
        let host = Section::from(host);
        // SAFETY: the conditions are the caller's.
        unsafe { self.link.copy(way, &host, Placed::new(&buffer, &whole, &host).ok()?) }.ok()
    }
}

impl Inspector for View {
    fn read(&self, at: DeviceAddr, bytes: &mut [u8]) -> bool {
        // SAFETY: the bytes are borrowed.
        unsafe { self.copy(Way::ToHost, Span::of_mut(bytes), at) }.is_some()
    }

    fn write(&self, at: DeviceAddr, bytes: &[u8]) -> bool {
        // SAFETY: the bytes are borrowed.
        unsafe { self.copy(Way::ToDevice, Span::of(bytes), at) }.is_some()
    }

    fn discard(&self, span: Span<DeviceAddr>) {
        let len = span.len().get().to_ne_bytes();
        // A dead device has no pages to give back.
        let _ = self
            .link
            .check()
            .and_then(|()| self.control.lock().ask(Operation::Discard, span.start().get(), &len));
    }

    fn red_zones(&self, buffer: DeviceAddr) -> Option<RedZones> {
        self.link.arena.room(buffer)
    }

    fn listen(&self, listener: Box<dyn Fn(SuspectAccess) -> bool + Send>) {
        let link = Arc::clone(&self.link);
        if let Err(cause) = Helper::spawn(c"offsim-checker", move || answer_traps(&link, &listener))
        {
            tracing::error!(
                "cannot start the checker's thread, so a faulty kernel will hang: {cause}"
            );
        }
    }
}

fn answer_traps(link: &Link, listener: &dyn Fn(SuspectAccess) -> bool) {
    let (slot, patience) = (&link.board.trap, Patience::distrustful());
    loop {
        // QUESTION: pairs with the device's addition.
        let is_asked = || slot.asked.load(Acquire) != slot.answered.load(Relaxed);
        slot.question_bell.wait(&patience, || is_asked() || link.is_dead());
        if link.is_dead() {
            return;
        }
        let question = slot.asked.load(Acquire);
        slot.is_finding.store(read_trap(link).is_some_and(listener).into(), Relaxed);
        // ANSWER: publishes that.
        slot.answered.store(question, Release);
        slot.answer_bell.ring();
    }
}

/// The trap in the slot, unless it is malformed or is a plain crash.
fn read_trap(link: &Link) -> Option<SuspectAccess> {
    let slot = &link.board.trap;
    let (address, len) = (slot.address.load(Relaxed), ByteLen::new(slot.len.load(Relaxed)));
    let bytes = Span::new(DeviceAddr::new(address), len).ok()?;
    let detection = match slot.is_fault.load(Relaxed) {
        0 => Detection::Shadow,
        _ if link.arena.span().contains(bytes) => Detection::GuardPage,
        _ if is_mapped(address) && !addresses::is_ours(address) => Detection::HostMemory,
        _ => return None,
    };
    let usage = slot.usage.load(Relaxed);
    let usage =
        [Usage::Load, Usage::Store, Usage::Copy].into_iter().find(|it| *it as u8 == usage)?;

    let stack = slot.stack.iter().take(slot.stack_len.load(Relaxed) as usize);
    let stack: Vec<_> = stack.map(|byte| byte.load(Relaxed)).collect();
    let (mut rest, executable) = (&stack[..], format!("/proc/{}/exe", link.living_pid()?));
    let frames = std::iter::from_fn(|| {
        let (address, after) = rest.split_first_chunk()?;
        let path = CStr::from_bytes_until_nul(after).ok()?;
        rest = &after[path.count_bytes() + 1..];
        let module =
            if path.is_empty() { executable.clone() } else { path.to_string_lossy().into() };
        Some(Frame { module, address: u64::from_ne_bytes(*address) })
    });
    Some(SuspectAccess { detection, bytes, usage, frames: frames.collect() })
}
