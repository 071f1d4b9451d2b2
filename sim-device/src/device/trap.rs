//! Telling a checking host of the accesses that fault, or that instrumented code doubts.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use offsim_domain::check::shadow::Usage;
use offsim_ports::{Access, Stack, with_module};
use rustix::mm::{Advice, MprotectFlags, madvise, mprotect};

use crate::shared::{Board, Patience, TrapSlot};
use crate::system::{PAGE, PageFault};

/// A kernel that has run into this many guard pages since they were last closed has run wild.
const MAX_OPENED: u32 = 1 << 14;

/// The slot, and the arena's addresses. It is set only if the host is checking.
static CHECKED: OnceLock<(&TrapSlot, Range<u64>)> = OnceLock::new();
static OPENED: AtomicU32 = AtomicU32::new(0);

pub(super) fn install(board: &'static Board, arena: Range<u64>) {
    Stack::prepare();
    CHECKED.get_or_init(|| (&board.trap, arena));
}

/// On a device whose host is checking, tells the host that the instrumented code which returns to
/// `caller` is about to use some marked bytes. The result says whether that is a finding.
pub fn report_poisoned_access(bytes: Range<u64>, usage: Usage, caller: u64) -> bool {
    CHECKED.get().is_some_and(|(slot, _)| ask(slot, bytes, usage, false, &Stack::of_call(caller)))
}

/// Reports a fault, and says whether its instruction may be tried again. It is for a signal handler.
pub(super) fn survives(fault: PageFault) -> bool {
    let Some((slot, arena)) = CHECKED.get() else { return false };
    let usage = if fault.access == Access::Read { Usage::Load } else { Usage::Store };
    let bytes = fault.address..fault.address.saturating_add(1);
    ask(slot, bytes, usage, true, &Stack::of_fault(fault.instruction));
    let (page, open) = (fault.address / PAGE * PAGE, MprotectFlags::READ | MprotectFlags::WRITE);
    arena.contains(&page)
        && OPENED.fetch_add(1, Relaxed) < MAX_OPENED
        // SAFETY: it only opens a page of the arena.
        && unsafe { mprotect(page as _, PAGE as usize, open) }.is_ok()
}

/// Opens or closes ranges of the arena, each of which is a start and a length.
pub(super) fn protect(is_open: bool, ranges: &[[u8; 8]]) -> std::io::Result<()> {
    let flags =
        if is_open { MprotectFlags::READ | MprotectFlags::WRITE } else { MprotectFlags::empty() };
    OPENED.store(0, Relaxed);
    for range in ranges.as_chunks::<2>().0 {
        let [start, len] = range.map(u64::from_ne_bytes);
        // SAFETY: the host names only buffers that no kernel has yet, or has any more.
        unsafe { mprotect(start as _, len as usize, flags) }?;
    }
    Ok(())
}

/// Zeroes the private pages that have any of the bytes from `start` on.
pub(super) fn discard(start: u64, len: &[[u8; 8]]) -> std::io::Result<()> {
    let len = start % PAGE + len.first().map_or(0, |len| u64::from_ne_bytes(*len));
    // SAFETY: the host names only the marks of a buffer that is released.
    Ok(unsafe { madvise((start / PAGE * PAGE) as _, len as usize, Advice::LinuxDontNeed) }?)
}

fn ask(slot: &TrapSlot, bytes: Range<u64>, usage: Usage, is_fault: bool, stack: &Stack) -> bool {
    // A lock that may be taken in a signal handler.
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    while IS_TAKEN.swap(true, Acquire) {
        std::thread::yield_now();
    }
    slot.address.store(bytes.start, Relaxed);
    slot.len.store(bytes.end - bytes.start, Relaxed);
    slot.usage.store(usage as u8, Relaxed);
    slot.is_fault.store(is_fault.into(), Relaxed);
    let mut len = 0;
    for &address in stack.addresses() {
        with_module(address, |path, within| {
            let bytes =
                within.to_ne_bytes().into_iter().chain(path.to_bytes_with_nul().iter().copied());
            for (place, byte) in slot.stack[len..].iter().zip(bytes) {
                place.store(byte, Relaxed);
                len += 1;
            }
        });
    }
    slot.stack_len.store(len as u32, Relaxed);

    // QUESTION: publishes the rest of the slot.
    slot.asked.fetch_add(1, Release);
    slot.question_bell.ring();
    // ANSWER: pairs with the host's store. The host makes the two equal whatever overwrote them.
    let is_answered = || slot.answered.load(Acquire) == slot.asked.load(Relaxed);
    slot.answer_bell.wait(&Patience::distrustful(), is_answered);
    let is_finding = slot.is_finding.load(Relaxed) != 0;
    IS_TAKEN.store(false, Release);
    is_finding
}
