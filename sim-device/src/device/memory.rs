//! What the device does to its own memory for the host.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use offsim_linux::mapping::{Mapping, PAGE, discard_private_pages};
use offsim_linux::memory::{copy_own, is_bad_address, read_own};

use crate::shared::GuardChange;

/// The most guard pages that kernels may run into before the host next changes the guards. Each
/// opened page costs one of the process's limited mappings, and a kernel past this has run wild.
const MAX_OPENED: u32 = 1 << 14;

/// The device's view of the arena. A unified device uses the host's view instead.
static ARENA: OnceLock<Mapping> = OnceLock::new();
static OPENED: AtomicU32 = AtomicU32::new(0);

pub(super) fn keep_arena(arena: Mapping) {
    ARENA.get_or_init(|| arena);
}

pub(super) fn is_in_arena(address: u64) -> bool {
    ARENA.get().is_some_and(|arena| arena.addresses().contains(&address))
}

/// Lets a kernel go on after it has touched the guard page at `address`, and says whether that
/// worked. A signal handler may call this.
pub(super) fn open_guard_page(address: u64) -> bool {
    let Some(arena) = ARENA.get() else { return false };
    let page = address.wrapping_sub(arena.addresses().start) / PAGE * PAGE;
    // SAFETY: the page is made accessible, which no reference can mind.
    OPENED.fetch_add(1, Relaxed) < MAX_OPENED
        && unsafe { arena.set_accessible(page..page.wrapping_add(PAGE), true) }.is_ok()
}

/// Makes the [`GuardChange`]s that `bytes` list.
pub(super) fn protect(bytes: &[u8]) -> io::Result<()> {
    let arena = ARENA.get().ok_or(io::ErrorKind::Unsupported)?;
    OPENED.store(0, Relaxed);
    bytes.as_chunks::<{ size_of::<GuardChange>() }>().0.iter().try_for_each(|&change| {
        let GuardChange { start, end, action } = zerocopy::transmute!(change);
        // SAFETY: the host closes and moves only pages of which no kernel has been given a live buffer, so none may use
        // them. It moves pages only between the heap and a guarded region.
        unsafe {
            match action {
                GuardChange::CLOSE | GuardChange::OPEN => {
                    arena.set_accessible(start..end, action == GuardChange::OPEN)
                }
                // Linux moves only pages that are all alike, and a wild kernel may have opened some. The host closes
                // and opens a buffer's pages afterwards.
                other => {
                    arena.set_accessible(start..end, true)?;
                    arena.swap(start..end, other)
                }
            }
        }
    })
}

/// Zeroes the private pages that have any of the `len` bytes at `start`.
pub(super) fn discard(start: u64, len: u64) -> io::Result<()> {
    // SAFETY: the host names only the shadow memory of a released buffer, for which zeros are
    // valid and which is only ever accessed atomically.
    unsafe { discard_private_pages(start..start.saturating_add(len)) }
}

/// Copies from `address`, and says whether all the bytes were there.
pub(super) fn read(address: u64, bytes: &mut [u8]) -> io::Result<bool> {
    were_all_there(read_own(address, bytes))
}

/// Copies to `address`, and says whether all the bytes could be written.
pub(super) fn write(address: u64, bytes: &[u8]) -> io::Result<bool> {
    let from = bytes.as_ptr().expose_provenance() as u64;
    // SAFETY: the request stands for a call of `CoiPort::write` or of the checker's, whose caller
    // knows that the device has no other use for these bytes meanwhile.
    were_all_there(unsafe { copy_own(from, address, bytes.len()) })
}

fn were_all_there(copied: io::Result<()>) -> io::Result<bool> {
    match copied {
        Err(error) if is_bad_address(&error) => Ok(false),
        copied => copied.map(|()| true),
    }
}
