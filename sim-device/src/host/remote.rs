//! Copies to and from device memory outside the arena: an image's globals, and what kernels
//! allocate for themselves.

use offsim_domain::plan::Way;
use offsim_domain::section::{Section, stripes};
use offsim_domain::{Address, HostAddr};
use rustix::io::Errno;
use smallvec::SmallVec;

use super::arena::Placed;

/// The number of pieces that go into one system call.
const BATCH: usize = 128;
/// Linux moves under 2 GiB in one call.
const MAX_PIECE: usize = 8 << 20;

type Pieces = SmallVec<[libc::iovec; BATCH]>;

/// Copies between this process and the process `pid`.
///
/// # Safety
/// The bytes of `host` are readable, or writable if they are the destination.
pub(super) unsafe fn copy(
    pid: libc::pid_t,
    way: Way,
    host: &Section<HostAddr>,
    device: Placed<'_>,
) -> Result<(), Errno> {
    let call = if way == Way::ToDevice { libc::process_vm_writev } else { libc::process_vm_readv };
    let piece = |start: u64, len| libc::iovec { iov_base: start as _, iov_len: len };
    let mut pieces = stripes(host.shape(), device.shape()).flat_map(|stripe| {
        let len = stripe.piece.as_usize();
        stripe.pieces().flat_map(move |(here, there)| {
            let here = host.start().wrapping_offset(here).get();
            let there = device.start().wrapping_offset(there).get();
            (0..len).step_by(MAX_PIECE).map(move |done| {
                let part = MAX_PIECE.min(len - done);
                (piece(here + done as u64, part), piece(there + done as u64, part))
            })
        })
    });
    loop {
        let (local, remote): (Pieces, Pieces) = pieces.by_ref().take(BATCH).unzip();
        if local.is_empty() {
            return Ok(());
        }
        let count = local.len() as u64;
        // SAFETY: the local pieces are the caller's, and Linux checks the remote ones.
        let moved = unsafe { call(pid, local.as_ptr(), count, remote.as_ptr(), count, 0) };
        if usize::try_from(moved) != Ok(local.iter().map(|piece| piece.iov_len).sum()) {
            // A short count means that a later piece faulted.
            let errno = Errno::from_io_error(&std::io::Error::last_os_error());
            return Err(errno.filter(|_| moved < 0).unwrap_or(Errno::FAULT));
        }
    }
}
