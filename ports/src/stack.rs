//! The instructions that led to an access. Nothing here allocates, so a signal handler may use it.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;

const DEPTH: usize = 24;

/// For each of this thread's innermost calls, the address of a byte of its instruction.
#[derive(Clone, Copy, Debug)]
pub struct Stack {
    addresses: [u64; DEPTH],
    len: usize,
}

impl Stack {
    /// The stack from the instruction that has just faulted.
    pub fn of_fault(instruction: u64) -> Self {
        Self::from(instruction, instruction)
    }

    /// The stack from the call that will return to `address`.
    pub fn of_call(address: u64) -> Self {
        Self::from(address, address - 1)
    }

    /// Loads the unwinder, which the first capture would otherwise do.
    pub fn prepare() {
        Self::of_fault(0);
    }

    fn from(listed: u64, first: u64) -> Self {
        let mut all = [null_mut(); 2 * DEPTH];
        // SAFETY: the list has room for that many.
        let len =
            unsafe { libc::backtrace(all.as_mut_ptr(), const { 2 * DEPTH as u32 }.cast_signed()) }
                .cast_unsigned() as usize;
        let all = all[..len].iter().map(|address| address.addr() as u64);
        let callers = all.skip_while(|&address| address != listed).skip(1);
        let mut stack = Self { addresses: [first; DEPTH], len: 1 };
        for (place, address) in stack.addresses[1..].iter_mut().zip(callers) {
            (*place, stack.len) = (address.wrapping_sub(1), stack.len + 1);
        }
        stack
    }

    /// The addresses, innermost first.
    pub fn addresses(&self) -> &[u64] {
        &self.addresses[..self.len]
    }
}

/// Gives `visit` the path of the loaded file that has `address`, and the address that it has there.
/// The path of the executable is empty. The loader is locked meanwhile.
pub fn with_module<T>(address: u64, visit: impl FnOnce(&CStr, u64) -> T) -> Option<T> {
    type Search<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;
    unsafe extern "C" fn next(
        info: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes one file, and passes our pointer on.
        unsafe { (*search.cast::<Search<'_>>())(&*info) }.into()
    }
    let (mut visit, mut result) = (Some(visit), None);
    let mut search: Search<'_> = &mut |file| {
        // SAFETY: the loader's lists are whole, and each file has a name.
        let (segments, path) = unsafe {
            let segments = std::slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into());
            (segments, CStr::from_ptr(file.dlpi_name))
        };
        let within = address.wrapping_sub(file.dlpi_addr);
        let has_it = |it: &libc::Elf64_Phdr| {
            it.p_type == libc::PT_LOAD && within.wrapping_sub(it.p_vaddr) < it.p_memsz
        };
        result = visit.take_if(|_| segments.iter().any(has_it)).map(|visit| visit(path, within));
        result.is_some()
    };
    // SAFETY: `next` takes the pointer as this type.
    unsafe { libc::dl_iterate_phdr(Some(next), (&raw mut search).cast()) };
    result
}
