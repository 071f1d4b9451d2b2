//! Keeping a correct program correct while the checker protects pages of its data.

use std::ffi::c_int;

use offsim_linux::wrap::Wrapper;
use offsim_linux::wrappers;

use crate::libraries::expose;

/// The wrappers of the functions that protected pages would get in the way of.
pub(crate) fn wrappers() -> Vec<Wrapper> {
    Vec::from(wrappers! { |call, original|
        // The system fails a call whose memory is protected, and a new handler would get the checker's faults.
        // The arguments that some of these lack are in registers, so passing them on does no harm.
        [
            readv preadv preadv64 preadv2 preadv64v2 pwritev2 pwritev64v2 recvfrom recvmsg recvmmsg sendmsg
            sendmmsg getrandom getentropy vmsplice process_vm_readv process_vm_writev fread_unlocked
            __read_chk __pread_chk __pread64_chk __recv_chk __fread_chk aio_read aio_read64 aio_write aio_write64
            lio_listio lio_listio64 io_submit io_uring_submit signal sigaction
        ] (a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> u64 {
            expose(&(0..u64::MAX));
            call()
        }
        // A fault ends a thread that has blocked its signal.
        [sigprocmask pthread_sigmask] (how: c_int, new: *const libc::sigset_t, old: u64) -> c_int {
            // SAFETY: the program passes null or a set, and the function gets a copy of that with one signal less.
            unsafe {
                let Some(mut set) = new.as_ref().copied().filter(|_| how != libc::SIG_UNBLOCK) else { return call() };
                libc::sigdelset(&raw mut set, libc::SIGSEGV);
                original(how, &raw const set, old)
            }
        }
    })
}
