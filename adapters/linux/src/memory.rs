//! Copying memory that may not be there, in this process or another, without a fault.
//!
//! An error that satisfies [`is_bad_address`] means that some of the bytes are unmapped or
//! protected. Any other error means that the system did not let us look.
//!
//! Many containers deny `process_vm_readv` and `process_vm_writev`. This process's own memory is
//! then copied through a pipe. Another process must be asked to do that itself.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;

use arrayvec::ArrayVec;
use rustix::pipe::{PipeFlags, pipe_with};

use crate::process::thread_id;

/// The number of pieces that go into one system call.
const BATCH: usize = 128;
/// Linux moves under 2 GiB in one call, so a longer piece is split.
const MAX_PIECE: usize = 8 << 20;

/// Which way bytes go between this process and another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the other process.
    Read,
    /// To the other process.
    Write,
}

/// Some bytes of this process, and as many of another.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    /// Their address in this process.
    pub local: u64,
    /// Their address in the other process.
    pub remote: u64,
    /// Their number.
    pub len: usize,
}

impl Piece {
    /// The same bytes, in pieces of at most `most`.
    pub fn split(self, most: usize) -> impl Iterator<Item = Self> {
        (0..self.len).step_by(most).map(move |done| Self {
            local: self.local.wrapping_add(done as u64),
            remote: self.remote.wrapping_add(done as u64),
            len: most.min(self.len - done),
        })
    }
}

/// Whether `error` says that some of the bytes were not there.
pub fn is_bad_address(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EFAULT)
}

/// Whether `error` says that the other process has ended.
pub fn is_process_gone(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ESRCH)
}

/// Whether `error` is a sandbox's or a security module's refusal. A sandbox may give any error
/// number, so this covers all that have no other meaning.
pub fn is_denied(error: &io::Error) -> bool {
    !is_bad_address(error) && !is_process_gone(error)
}

/// Copies this process's bytes at `address` into `bytes`. A signal handler may call this.
pub fn read_own(address: u64, bytes: &mut [u8]) -> io::Result<()> {
    // SAFETY: the destination is `bytes`, which is borrowed exclusively.
    unsafe { copy_own(address, bytes.as_mut_ptr().expose_provenance() as u64, bytes.len()) }
}

/// Copies `len` bytes within this process. A signal handler may call this.
///
/// # Safety
/// Changing the bytes at `to`, as far as they are writable, breaks nothing that Rust code relies
/// on.
pub unsafe fn copy_own(from: u64, to: u64, len: usize) -> io::Result<()> {
    let mut parts = Piece { local: to, remote: from, len }.split(MAX_PIECE);
    let vectors = |part: Piece| ([vector(part.local, part.len)], [vector(part.remote, part.len)]);
    let copied = parts.try_for_each(|part| {
        let (local, remote) = vectors(part);
        // SAFETY: the local side is the destination, which the caller lets us change. The thread's
        // id names this process even once its main thread has exited.
        unsafe { transfer(thread_id(), Direction::Read, &local, &remote) }
    });
    match copied {
        // SAFETY: it changes only the destination, which the caller lets us change.
        Err(error) if !is_bad_address(&error) => unsafe { copy_through_pipe(from, to, len) },
        copied => copied,
    }
}

/// Linux checks the addresses that `read` and `write` are given, and no sandbox denies those two.
///
/// # Safety
/// The bytes at `to` may be changed, as far as they are writable.
unsafe fn copy_through_pipe(from: u64, to: u64, len: usize) -> io::Result<()> {
    let (output, input) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    let call = |number, end: i32, address: u64, len: usize| {
        // SAFETY: the descriptor is the pipe's, and `read` changes only bytes of the destination.
        // libc's own functions are avoided because a sanitizer would check their arguments.
        let moved = unsafe { libc::syscall(number, i64::from(end), address, len) };
        usize::try_from(moved).map_err(|_| io::Error::last_os_error())
    };
    let mut done = 0;
    while done < len {
        let at = done as u64;
        // The pipe is empty, and takes as much as fits or is readable.
        let sent = call(libc::SYS_write, input.as_raw_fd(), from.wrapping_add(at), len - done)?;
        if call(libc::SYS_read, output.as_raw_fd(), to.wrapping_add(at), sent)? != sent {
            return Err(bad_address());
        }
        done += sent;
    }
    Ok(())
}

/// Copies the bytes that the process `pid` has at `address` into `bytes`. The system may
/// [deny](is_denied) it. A signal handler may call this.
pub fn read_process(pid: u32, address: u64, bytes: &mut [u8]) -> io::Result<()> {
    let local = vector(bytes.as_mut_ptr().expose_provenance() as u64, bytes.len());
    // SAFETY: the destination is `bytes`, which is borrowed exclusively.
    unsafe { transfer(pid, Direction::Read, &[local], &[vector(address, bytes.len())]) }
}

/// Copies `pieces` to or from the process `pid`. The system may [deny](is_denied) it.
///
/// # Safety
/// Changing the destination of each piece, as far as it is writable and in this process, breaks
/// nothing that Rust code relies on.
pub unsafe fn copy_with_process(
    pid: u32,
    direction: Direction,
    pieces: impl Iterator<Item = Piece>,
) -> io::Result<()> {
    let mut pieces = pieces.flat_map(|piece| piece.split(MAX_PIECE));
    loop {
        let (local, remote): (ArrayVec<_, BATCH>, ArrayVec<_, BATCH>) =
            (pieces.by_ref().take(BATCH))
                .map(|piece| (vector(piece.local, piece.len), vector(piece.remote, piece.len)))
                .unzip();
        if local.is_empty() {
            return Ok(());
        }
        // SAFETY: these are parts of `pieces`, whose destinations the caller lets us change.
        unsafe { transfer(pid, direction, &local, &remote) }?;
    }
}

/// # Safety
/// The destination's bytes may be changed, as far as they are writable and in this process.
unsafe fn transfer(
    pid: u32,
    direction: Direction,
    local: &[libc::iovec],
    remote: &[libc::iovec],
) -> io::Result<()> {
    let call = match direction {
        Direction::Read => libc::process_vm_readv,
        Direction::Write => libc::process_vm_writev,
    };
    let (local_count, remote_count) = (local.len() as u64, remote.len() as u64);
    // SAFETY: both lists are borrowed with their lengths. Linux checks every address in them, and
    // changes only the destination, which the caller allows.
    let moved = unsafe {
        call(pid.cast_signed(), local.as_ptr(), local_count, remote.as_ptr(), remote_count, 0)
    };
    match usize::try_from(moved) {
        Ok(moved) if moved == local.iter().map(|piece| piece.iov_len).sum::<usize>() => Ok(()),
        // A short count means that a later byte faulted.
        Ok(_) => Err(bad_address()),
        Err(_) => Err(io::Error::last_os_error()),
    }
}

fn vector(address: u64, len: usize) -> libc::iovec {
    libc::iovec { iov_base: std::ptr::with_exposed_provenance_mut(address as usize), iov_len: len }
}

/// The error that [`is_bad_address`] recognises.
pub fn bad_address() -> io::Error {
    io::Error::from_raw_os_error(libc::EFAULT)
}

/// Whether the process `pid` can read the byte at `address`. A signal handler may call this.
pub fn is_readable_in(pid: u32, address: u64) -> bool {
    match read_process(pid, address, &mut [0]) {
        Err(error) if is_denied(&error) => is_listed_as_readable(pid, address).unwrap_or(false),
        read => read.is_ok(),
    }
}

/// Searches the list of a process's mappings, which the same user may always read.
fn is_listed_as_readable(pid: u32, address: u64) -> io::Result<bool> {
    let mut path = ArrayVec::<u8, 32>::new();
    write!(path, "/proc/{pid}/maps")?;
    let mut file = File::open(str::from_utf8(&path).unwrap_or_default())?;
    // Each line starts with `START-END r`, or has `-` for the `r`.
    let (mut line, mut block) = (ArrayVec::<u8, 40>::new(), [0; 256]);
    let has_address = |line: &[u8]| {
        let (start, rest) = str::from_utf8(line).ok()?.split_once('-')?;
        let (end, access) = rest.split_once(' ')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        range.contains(&address).then(|| access.starts_with('r'))
    };
    while let len @ 1.. = file.read(&mut block)? {
        for &byte in &block[..len] {
            if byte != b'\n' {
                let _ = line.try_push(byte);
            } else if let Some(is_readable) = has_address(&line.take()) {
                return Ok(is_readable);
            }
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mapping::{Mapping, PAGE};

    /// Bytes that end at a page which cannot be touched.
    fn before_a_guard(address: u64, len: u64) -> [Mapping; 2] {
        [Mapping::zeroed(address, len), Mapping::reserved(address + len, PAGE)].map(Result::unwrap)
    }

    #[test]
    fn both_ways_of_copying_move_all_bytes_and_stop_at_a_guard() {
        const ADDRESS: u64 = 0x3100_0000_0000;
        const LEN: usize = 300 << 12;
        let _pages = before_a_guard(ADDRESS, LEN as u64);
        for (copy, period) in [(copy_own as unsafe fn(_, _, _) -> _, 251), (copy_through_pipe, 241)]
        {
            let sent: Vec<u8> = (0..period).cycle().take(LEN).collect();
            let mut received = vec![0u8; LEN];
            let from = sent.as_ptr().expose_provenance() as u64;
            let to = received.as_mut_ptr().expose_provenance() as u64;
            // SAFETY: each destination is the test's own mapping or `received`.
            unsafe {
                assert!(is_bad_address(&copy(from, ADDRESS + 1, LEN).unwrap_err()));
                assert!(is_bad_address(&copy(ADDRESS + 1, to, LEN).unwrap_err()));
                copy(from, ADDRESS, LEN).unwrap();
                copy(ADDRESS, to, LEN).unwrap();
            }
            assert!(received == sent);
        }
    }

    #[test]
    fn the_list_of_mappings_agrees_with_a_read() {
        const ADDRESS: u64 = 0x3200_0000_0000;
        let (_pages, pid) = (before_a_guard(ADDRESS, PAGE), std::process::id());
        for (address, is_readable) in
            [(ADDRESS - 1, false), (ADDRESS, true), (ADDRESS + PAGE, false)]
        {
            assert_eq!(is_readable_in(pid, address), is_readable);
            assert_eq!(is_listed_as_readable(pid, address).unwrap(), is_readable);
        }
    }
}
