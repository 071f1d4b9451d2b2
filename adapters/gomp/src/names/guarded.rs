//! The variables that AddressSanitizer has put guards around.
//!
//! In an optimised build, GCC's debug information has no locations for those. But their part of the
//! frame starts with a header, which points at a text with the name, the line and the offset of each.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use offsim_domain::source::Language;
use offsim_linux::frames::Frame;
use offsim_linux::mapping::PAGE;
use offsim_linux::memory::read_own;

use super::declarations::Declaration;
use super::memory::Memory;

/// The header's first word. The text's address follows, and then the function's.
const MAGIC: u64 = 0x41B5_8AB3;
/// How far into its function the address in a header may be.
const PROLOGUE: u64 = 16;
const MAX_TEXT_LEN: u64 = 1 << 20;

/// The guarded variables of one function.
pub(super) struct Guarded {
    function: u64,
    /// How far below the top of the frame the header was last time.
    depth: AtomicU64,
    slots: Vec<Slot>,
}

struct Slot {
    name: String,
    line: Option<u32>,
    offset: u64,
    size: u64,
}

impl Guarded {
    /// The variables in a `frame` of the function at this address, if it has any.
    pub(super) fn read(frame: &Frame, function: u64, memory: &Memory) -> Option<Self> {
        let header = find_header(frame, function, memory)?;
        let start = memory.number(header + 8, 8)?;
        let bytes = (0..MAX_TEXT_LEN).map_while(|at| memory.byte(start.wrapping_add(at)));
        let text: Vec<_> = bytes.take_while(|&byte| byte != 0).collect();
        let slots = parse(&String::from_utf8_lossy(&text));
        Some(Self { function, depth: AtomicU64::new(frame.top - header), slots })
    }

    /// The address of `variable` in `frame`. Its type has this `size`.
    pub(super) fn find(
        &self,
        variable: &Declaration,
        size: Option<u64>,
        frame: &Frame,
        memory: &Memory,
    ) -> Option<u64> {
        let slot =
            self.slots.iter().find(|it| it.name == variable.name && it.line == variable.line)?;
        let mut header = frame.top.wrapping_sub(self.depth.load(Relaxed));
        if !is_header(header, self.function, memory) {
            // The function aligns its frame.
            header = find_header(frame, self.function, memory)?;
            self.depth.store(frame.top - header, Relaxed);
        }
        // Of a dummy argument or an automatic array, the frame has only the address.
        let is_dummy = variable.is_parameter && variable.language == Language::Fortran;
        match header.wrapping_add(slot.offset) {
            address if slot.size == 8 && (is_dummy || size != Some(8)) => memory.number(address, 8),
            address => (size == Some(slot.size)).then_some(address),
        }
    }
}

fn find_header(frame: &Frame, function: u64, memory: &Memory) -> Option<u64> {
    let mut page = [0; PAGE as usize];
    (frame.stack_pointer..frame.top).step_by(page.len()).find_map(|start| {
        let bytes = &mut page[..(frame.top - start).min(PAGE) as usize];
        read_own(start, bytes).ok()?;
        let words = (start..).step_by(8).zip(bytes.as_chunks().0);
        let marks = words.filter(|(_, word)| **word == MAGIC.to_ne_bytes());
        // Functions that have returned leave their headers behind.
        marks.map(|(address, _)| address).find(|&it| is_header(it, function, memory))
    })
}

fn is_header(address: u64, function: u64, memory: &Memory) -> bool {
    memory.number(address, 8) == Some(MAGIC)
        && memory.number(address + 16, 8).is_some_and(|it| it.wrapping_sub(function) < PROLOGUE)
}

/// Reads a count, and then for each slot its offset, its size, and `name:line` after its length.
fn parse(text: &str) -> Vec<Slot> {
    let mut rest = text.split_once(' ').map_or("", |(_, rest)| rest);
    let next = || {
        let mut fields = rest.trim_start().splitn(4, ' ');
        let [offset, size, len] = [(); 3].map(|()| fields.next()?.parse::<u64>().ok());
        let label;
        (label, rest) = fields.next()?.split_at_checked(len? as usize)?;
        let (name, line) = label.rsplit_once(':').unwrap_or((label, ""));
        Some(Slot { name: name.into(), line: line.parse().ok(), offset: offset?, size: size? })
    };
    std::iter::from_fn(next).collect()
}
