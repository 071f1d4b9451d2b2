//! The memory that a search reads: the process's own, and values that have no address there.

use std::cell::RefCell;

use offsim_linux::mapping::{PAGE, USER_ADDRESS_END};
use offsim_linux::memory::read_own;
use rustc_hash::FxHashMap;

/// Each read is a system call, so it fetches a whole block. No block has parts of two pages.
const BLOCK: usize = 512;
/// Where the values start that are kept here. No process has such addresses.
const KEPT: u64 = 1 << 60;

#[derive(Default)]
pub(super) struct Memory {
    blocks: RefCell<FxHashMap<u64, Option<Box<[u8; BLOCK]>>>>,
    /// The optimiser may have lost some of a value's bytes.
    kept: RefCell<Vec<Option<u8>>>,
}

impl Memory {
    /// Gives an address to a value that has none, such as one in a register.
    pub(super) fn keep(&self, bytes: impl IntoIterator<Item = Option<u8>>) -> u64 {
        let mut kept = self.kept.borrow_mut();
        let address = KEPT + kept.len() as u64;
        kept.extend(bytes);
        address
    }

    pub(super) fn byte(&self, address: u64) -> Option<u8> {
        self.number(address, 1).map(|it| it as u8)
    }

    /// The unsigned number of at most eight bytes that is at `address`.
    pub(super) fn number(&self, address: u64, len: usize) -> Option<u64> {
        let mut number = [0; 8];
        let bytes = number.get_mut(..len)?;
        if let Some(start) = address.checked_sub(KEPT) {
            let kept = self.kept.borrow();
            for (byte, kept) in bytes.iter_mut().zip(kept.get(start as usize..)?.get(..len)?) {
                *byte = (*kept)?;
            }
        } else {
            let (first, rest) = bytes.split_at_mut(len.min(BLOCK - address as usize % BLOCK));
            self.read_in_block(address, first)?;
            if !rest.is_empty() {
                self.read_in_block(address + first.len() as u64, rest)?;
            }
        }
        Some(u64::from_le_bytes(number))
    }

    fn read_in_block(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        is_possible(address).then_some(())?;
        let offset = address as usize % BLOCK;
        let mut blocks = self.blocks.borrow_mut();
        let block = blocks.entry(address - offset as u64).or_insert_with_key(|&start| {
            let mut block = Box::new([0; BLOCK]);
            read_own(start, &mut *block).ok().map(|()| block)
        });
        bytes.copy_from_slice(&block.as_ref()?[offset..offset + bytes.len()]);
        Some(())
    }
}

/// Whether a process can have data at `address`.
pub(super) fn is_possible(address: u64) -> bool {
    (PAGE..USER_ADDRESS_END).contains(&address)
}
