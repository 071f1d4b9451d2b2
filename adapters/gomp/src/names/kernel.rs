//! The variables of a kernel, which say what its arguments are called.
//!
//! The optimiser often loses a variable's place at a directive, once it has stored the address among
//! the items. But the kernel finds the variable from that very item, and its debug information says
//! how. Following that with the host's items leads to the host's variable.

use std::cell::Cell;

use addr2line::gimli;
use offsim_linux::frames::FIRST_ARGUMENT;

use super::debug_info::{Entry, Formula};
use super::declarations::{Declaration, Home};
use super::evaluate::Machine;
use super::memory::Memory;

/// The kernel is not running, so its frame is at an address where nothing can be read.
const FRAME_TOP: u64 = 1 << 56;
/// How many of a variable's locations are tried.
const MAX_LOCATIONS: usize = 8;

/// An item that holds a variable's value.
#[derive(Clone, Copy)]
pub(super) struct Paired {
    pub(super) position: usize,
    /// Whether the item's word is the address of the value, and not the value itself.
    pub(super) is_address: bool,
}

pub(super) struct KernelVariable {
    pub(super) declaration: Declaration,
    /// The item that has the variable's value, if no location says so.
    pub(super) item: Option<Paired>,
    /// Locations of the variable, each with the place that the kernel's parameter has at that time.
    locations: Vec<(Formula, Option<Formula>)>,
}

/// The variables that `kernel` shares with its directive, or takes from it.
pub(super) fn variables(kernel: &Entry) -> Vec<KernelVariable> {
    let children = kernel.children();
    let parameter = children.iter().find(|it| it.tag() == gimli::DW_TAG_formal_parameter);
    let variable = |entry: &Entry| {
        let locations = entry.locations().take(MAX_LOCATIONS).map(|(code, location)| {
            (location, parameter.and_then(|it| it.location_at(code.begin)))
        });
        let declaration = Declaration::of(entry, Home::Lost)?;
        Some(KernelVariable { declaration, item: None, locations: locations.collect() })
    };
    children.iter().filter_map(variable).collect()
}

/// The array that a kernel would get if it ran on the host.
#[derive(Clone, Copy)]
pub(super) struct Arguments {
    start: u64,
    len: usize,
}

impl Arguments {
    pub(super) fn new(words: impl ExactSizeIterator<Item = u64>, memory: &Memory) -> Self {
        Self { len: words.len(), start: memory.keep(words.flat_map(u64::to_le_bytes).map(Some)) }
    }

    fn position(self, address: u64) -> Option<usize> {
        Some(address.checked_sub(self.start)? as usize / 8).filter(|&at| at < self.len)
    }
}

impl KernelVariable {
    /// The variable's address, and the position of the item that has led there.
    pub(super) fn find(&self, arguments: Arguments, memory: &Memory) -> Option<(u64, usize)> {
        if let Some(Paired { position, is_address }) = self.item {
            let word = arguments.start + 8 * position as u64;
            return Some((if is_address { memory.number(word, 8)? } else { word }, position));
        }
        self.locations.iter().find_map(|&(location, parameter)| {
            let start = Start { memory, arguments, parameter, item: Cell::new(None) };
            let address = location.place(&start)?;
            Some((address, start.item.get().or_else(|| arguments.position(address))?))
        })
    }
}

/// A kernel of which only the parameter is known.
struct Start<'a> {
    memory: &'a Memory,
    arguments: Arguments,
    parameter: Option<Formula>,
    /// The first item that has been read.
    item: Cell<Option<usize>>,
}

impl Machine for Start<'_> {
    fn memory(&self) -> &Memory {
        self.memory
    }

    fn base(&self) -> u64 {
        FRAME_TOP
    }

    fn register(&self, number: u16) -> Option<u64> {
        (self.parameter?.register()? == number).then_some(self.arguments.start)
    }

    fn register_at_entry(&self, number: u16) -> Option<u64> {
        (number == FIRST_ARGUMENT).then_some(self.arguments.start)
    }

    fn frame_top(&self) -> Option<u64> {
        Some(FRAME_TOP)
    }

    fn read(&self, address: u64, len: usize) -> Option<u64> {
        let parameter = self.parameter.and_then(Formula::frame_offset);
        if parameter.is_some_and(|offset| address == FRAME_TOP.wrapping_add_signed(offset)) {
            return Some(self.arguments.start);
        }
        self.item.set(self.item.get().or_else(|| self.arguments.position(address)));
        self.memory.number(address, len)
    }
}
