//! Handling the signal of a crash, and reading what the processor says about it.

use std::ffi::{c_int, c_void};
use std::fmt;

use crate::instruction::writes_to;
use crate::mapping::PAGE;
use crate::memory::read_own;
use crate::modules::with_module_at;
use crate::stack::Stack;

type InfoHandler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// What to do about a signal.
pub trait Handler {
    /// It runs wherever the signal has interrupted the thread, so it must not need a lock that the
    /// thread may hold. If it returns, a faulting instruction is tried again.
    fn handle(crash: &mut Crash<'_>);
}

/// The stack on which a handler runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunOn {
    /// The thread's [signal stack](crate::signal_stack) if it has one, so that a stack overflow can
    /// be handled.
    SignalStack,
    /// The thread's own stack, which is larger.
    ThreadStack,
}

/// What a process does about a signal: the default, nothing, or a handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action {
    handler: libc::sighandler_t,
    takes_info: bool,
}

impl Action {
    /// The action that [`install`] sets for `H`.
    pub fn of<H: Handler>() -> Self {
        Self { handler: entry::<H> as InfoHandler as usize, takes_info: true }
    }

    /// The process's action for `signal`. It makes a system call.
    pub fn current(signal: c_int) -> Self {
        exchange(signal, None)
    }

    /// Whether it is what Linux does unless it is told otherwise.
    pub(crate) fn is_default(self) -> bool {
        self.handler == libc::SIG_DFL
    }

    /// Whether it runs a function.
    pub fn is_handler(self) -> bool {
        !matches!(self.handler, libc::SIG_DFL | libc::SIG_IGN)
    }

    /// Calls the handler, if this is one, as Linux would have.
    ///
    /// # Safety
    /// The handler's library is still loaded. The handler may leave by `siglongjmp`, so no frame
    /// between this call and the signal's entry owns a value that must be dropped.
    pub unsafe fn forward(self, crash: &mut Crash<'_>) {
        if !self.is_handler() {
            return;
        }
        // SAFETY: an `Action` comes only from `sigaction`, so this is a handler's address, and the
        // caller knows that it is still there. Linux too passes every handler all three arguments.
        let handler = unsafe { std::mem::transmute::<usize, InfoHandler>(self.handler) };
        handler(crash.signal(), crash.info, std::ptr::from_mut(crash.context).cast());
    }
}

/// Has `H` handle `signal` in all threads, and returns the action that it replaces.
///
/// The signal is not blocked while `H` runs, so a crash in `H` calls `H` again.
pub fn install<H: Handler>(signal: c_int, stack: RunOn) -> Action {
    let stack = if stack == RunOn::SignalStack { libc::SA_ONSTACK } else { 0 };
    let mut action = no_action();
    action.sa_sigaction = Action::of::<H>().handler;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER | stack;
    exchange(signal, Some(&action))
}

fn no_action() -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`: the default action, with no flags and no mask.
    unsafe { std::mem::zeroed() }
}

fn exchange(signal: c_int, new: Option<&libc::sigaction>) -> Action {
    let mut old = no_action();
    // SAFETY: both pointers are null or borrowed. Only `install` passes a new action, whose handler
    // has the type that its `SA_SIGINFO` calls for.
    unsafe {
        libc::sigaction(signal, new.map_or(std::ptr::null(), std::ptr::from_ref), &raw mut old)
    };
    Action { handler: old.sa_sigaction, takes_info: old.sa_flags & libc::SA_SIGINFO != 0 }
}

extern "C" fn entry<H: Handler>(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: a handler gets two structs that are its own until it returns. A program's handler
    // that passes the signal on to ours may have neither.
    let (Some(info), Some(context)) =
        (unsafe { (info.as_mut(), context.cast::<Context>().as_mut()) })
    else {
        crate::signal::die_of(signal)
    };
    let errno = std::io::Error::last_os_error().raw_os_error().unwrap_or_default();
    H::handle(&mut Crash { info, context });
    // SAFETY: the pointer is to this thread's own `errno`, which the interrupted code may still
    // read.
    unsafe { *libc::__errno_location() = errno };
}

/// The start of a `ucontext_t`. glibc's whole struct is longer than the one that Linux writes.
#[repr(C)]
struct Context {
    flags: u64,
    link: *mut c_void,
    stack: libc::stack_t,
    registers: [u64; 23],
}

/// What an instruction was doing with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It loaded from there.
    Read,
    /// It stored there.
    Write,
    /// The thread jumped there, and the instruction itself could not be fetched.
    Execute,
}

/// An access to memory that the process lacks, or may not use in that way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageFault {
    /// The first byte that could not be accessed.
    pub address: u64,
    /// What was tried.
    pub access: Access,
}

/// A signal that is being handled, and the state of the thread that it interrupted.
pub struct Crash<'a> {
    info: &'a mut libc::siginfo_t,
    context: &'a mut Context,
}

impl Crash<'_> {
    /// The signal's number.
    pub fn signal(&self) -> c_int {
        self.info.si_signo
    }

    /// The address of the instruction that was interrupted.
    pub fn instruction(&self) -> u64 {
        self.register(libc::REG_RIP)
    }

    fn register(&self, index: c_int) -> u64 {
        self.context.registers[index.cast_unsigned() as usize]
    }

    /// The access behind a `SIGSEGV` or a `SIGBUS`. There is none if a process sent the signal, or
    /// if the address was too wild for the processor to report.
    pub fn page_fault(&self) -> Option<PageFault> {
        // The bits of an x86 page fault's error code. Each fault of a program has the second.
        const WRITE: u64 = 2;
        const USER_MODE: u64 = 4;
        if !matches!(self.signal(), libc::SIGSEGV | libc::SIGBUS)
            || !(1..libc::SI_KERNEL).contains(&self.info.si_code)
        {
            return None;
        }
        // SAFETY: with these signals and codes, Linux fills the union's field for an address.
        let address = unsafe { self.info.si_addr() }.addr() as u64;
        let is_write = || match self.register(libc::REG_ERR) {
            code if code & USER_MODE != 0 => code & WRITE != 0,
            // gVisor gives no error code.
            _ => writes_to(bytes_at(self.instruction()), address, self.register(libc::REG_RDI)),
        };
        let access = match address == self.instruction() {
            true => Access::Execute,
            false if is_write() => Access::Write,
            false => Access::Read,
        };
        Some(PageFault { address, access })
    }

    /// Whether the thread ran out of stack.
    ///
    /// All memory from a little below the stack pointer up to the stack's top belongs to the
    /// thread's frames, so a fault there means that the frames have outgrown the stack.
    pub fn is_stack_overflow(&self) -> bool {
        /// A stack pointer that is further than this from the top is on a coroutine's stack.
        const LARGEST_FRAME: u64 = 64 << 30;
        unsafe extern "C" {
            safe static __libc_stack_end: usize;
        }
        let pointer = self.register(libc::REG_RSP);
        // glibc puts each thread's descriptor at the top of its stack, except the main thread's.
        let descriptor = crate::thread::current_handle();
        let top = if pointer < descriptor { descriptor } else { __libc_stack_end as u64 };
        let frames = pointer.saturating_sub(PAGE)..top;
        top.wrapping_sub(pointer) < LARGEST_FRAME
            && self.signal() == libc::SIGSEGV
            && self.page_fault().is_some_and(|fault| {
                fault.access != Access::Execute && frames.contains(&fault.address)
            })
    }

    /// The calls that led here. After a jump to an address with no code, it starts at that call.
    ///
    /// On a stack that the program has overwritten, the unwinder may itself crash.
    pub fn stack(&mut self) -> Stack {
        if self.page_fault().is_none_or(|fault| fault.access != Access::Execute) {
            return Stack::of_fault(self.instruction());
        }
        let mut word = [0; 8];
        let top =
            read_own(self.register(libc::REG_RSP), &mut word).map(|()| u64::from_ne_bytes(word));
        let is_code = |&address: &u64| {
            with_module_at(address, |module| module.code().contains(&address)) == Some(true)
        };
        let Some(return_address) = top.ok().filter(is_code) else {
            return Stack::only(self.instruction());
        };
        // The unwinder would fault on the missing code, so it is shown the state before the call.
        let saved = self.context.registers;
        self.context.registers[libc::REG_RIP as usize] = return_address - 1;
        self.context.registers[libc::REG_RSP as usize] += 8;
        // The unwinder reads the registers behind the compiler's back.
        std::hint::black_box(&mut *self.context);
        let stack = Stack::of_fault(return_address - 1);
        self.context.registers = saved;
        stack
    }
}

impl fmt::Debug for Crash<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Crash").field("signal", &self.signal()).finish_non_exhaustive()
    }
}

/// This process's bytes from `address` on, for as far as they can be read.
fn bytes_at(address: u64) -> impl Iterator<Item = u8> {
    (address..).map_while(|address| {
        let mut byte = [0];
        read_own(address, &mut byte).ok().map(|()| byte[0])
    })
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;
    use crate::mapping::Mapping;
    use crate::sync::Mutex;

    const ADDRESS: u64 = 0x3300_0000_0000;
    static PAGES: LazyLock<Mapping> = LazyLock::new(|| Mapping::reserved(ADDRESS, PAGE).unwrap());
    static SEEN: Mutex<[Option<PageFault>; 2]> = Mutex::new([None; 2]);

    /// Reads a fault with the processor's error code and then without it, as on gVisor.
    struct Compare;

    impl Handler for Compare {
        fn handle(crash: &mut Crash<'_>) {
            let with_code = crash.page_fault();
            crash.context.registers[libc::REG_ERR as usize] = 0;
            *SEEN.lock() = [with_code, crash.page_fault()];
            // SAFETY: the page is made accessible, which no reference can mind.
            unsafe { PAGES.set_accessible(0..PAGE, true) }.unwrap();
        }
    }

    #[test]
    fn a_store_is_told_from_a_load_without_an_error_code() {
        let (page, mut local) = (PAGES.start().as_ptr(), [1u8; PAGE as usize]);
        install::<Compare>(libc::SIGSEGV, RunOn::ThreadStack);
        // libc copies each of these sizes with other instructions.
        for len in [1, 4, 16, 100, 1000, PAGE as usize] {
            let here = local.as_mut_ptr();
            for (from, to, access) in [(page, here, Access::Read), (here, page, Access::Write)] {
                *SEEN.lock() = [None; 2];
                // SAFETY: no reference points into the page. Both sides have `len` bytes, and the
                // handler opens the page at the first touch.
                unsafe {
                    PAGES.set_accessible(0..PAGE, false).unwrap();
                    to.copy_from(from, std::hint::black_box(len));
                }
                assert_eq!(SEEN.lock().map(|fault| fault.map(|it| it.access)), [Some(access); 2]);
            }
        }
    }
}
