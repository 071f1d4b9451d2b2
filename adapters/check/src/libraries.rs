//! Seeing reads of stale data by libraries that are not instrumented, with `--protect-pages`.
//!
//! Between two operations, each page of the host's that has a stale byte is protected. The first access to it
//! faults, is looked at, and opens the page.

use std::cell::Cell;

use offsim_domain::check::shadow::Usage;
use offsim_domain::{Address, HostAddr};
use offsim_linux::stack::Stack;
use offsim_ports::Access;
use yaxpeax_x86::long_mode::InstDecoder;

use crate::checker::Checker;
use crate::memory::{host, protection};
use crate::state::State;

/// The length of the longest instruction.
const MAX_INSTRUCTION: u64 = 15;
/// A wider load counts only as far as this, since vector code may load more than it uses.
const MAX_SCALAR: u64 = 8;

thread_local!(static RETRIED: Cell<u64> = const { Cell::new(u64::MAX) });

/// Takes in that the host's `instruction` has faulted at `address`. The result says whether that was only because
/// of the checker's protection, so that the instruction can be repeated.
pub fn recover_from_fault(address: HostAddr, access: Access, instruction: HostAddr) -> bool {
    let (start, instruction) = (address.get(), instruction.get());
    if !protection::lift(&(start..start.saturating_add(1))) {
        // Another thread may have opened the page meanwhile. If not, the same fault comes again at once.
        return RETRIED.replace(start) != start;
    }
    RETRIED.set(u64::MAX);
    if access == Access::Read {
        let bytes = start..start + size_of_access(instruction).unwrap_or(1).min(MAX_SCALAR);
        for checker in Checker::all() {
            checker
                .host_use(bytes.clone(), Usage::Copy, instruction, || Stack::of_fault(instruction));
        }
    }
    true
}

fn size_of_access(instruction: u64) -> Option<u64> {
    let code = host::read(&(instruction..instruction + MAX_INSTRUCTION))?;
    Some(InstDecoder::default().decode_slice(&code).ok()?.mem_size()?.bytes_size()?.into())
}

impl Checker {
    /// Protects the stale pages, if that is wanted, and neither the runtime nor MPI may be about to use them.
    pub(crate) fn protect_stale_pages(&self) {
        if !self.hooks().is_some_and(|hooks| hooks.memory.mailbox().protects()) {
            return;
        }
        self.with_state(|State { coherence, operations, running_copies, loans, .. }| {
            let is_idle = operations.is_empty() && running_copies.is_empty() && loans.is_empty();
            let pages = coherence.as_mut().filter(|_| is_idle)?.stale_pages();
            // SAFETY: the pages are of mapped data that a kernel has written, and of no stack. The front end passes
            // each fault to `recover_from_fault`, and the hooks end the protection before another handler comes.
            unsafe { protection::set(pages) };
            Some(())
        });
    }
}
