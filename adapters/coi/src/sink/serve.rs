//! The run function, and the requests that it serves.

use std::cell::RefCell;
use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{io, ptr, slice};

use offsim_domain::plan::Way;
use offsim_linux::library::{Binding, Libraries, Library, Symbol};
use offsim_linux::modules::library_paths;
use offsim_linux::{signal_stack, thread};
use offsim_ports::{CoiError, RunFunction};
use zerocopy::{IntoBytes, TryFromBytes};

use super::{memory, overflow};
use crate::checked::{DeviceApi, Failure};
use crate::wire::{self, Operation, ReplyHeader, RequestHeader};

const MALFORMED: &str = "the request is malformed";

struct Server {
    api: DeviceApi,
    functions: &'static [RunFunction<'static>],
    libraries: Libraries,
}

/// The server is a global because COI passes a run function no pointer of ours.
static SERVER: OnceLock<Server> = OnceLock::new();

thread_local! {
    /// The first bytes of the next request on this thread's pipeline.
    static KEPT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn serve(api: DeviceApi, functions: &[RunFunction<'_>]) -> ! {
    // SAFETY: this function neither returns nor unwinds, so the borrow never ends.
    let functions = unsafe { slice::from_raw_parts(functions.as_ptr().cast(), functions.len()) };
    let server = SERVER.get_or_init(|| Server { api, functions, libraries: Libraries::default() });
    overflow::watch();
    let Err(failure) = server.api.serve() else { std::process::exit(0) };
    if Symbol::global(wire::RUN_FUNCTION).is_none() {
        std::process::exit(wire::NOT_EXPORTED);
    }
    let _ = io::Write::write_all(
        &mut io::stderr(),
        format!("offsim: error: on the device, {}\n", describe(failure)).as_bytes(),
    );
    std::process::exit(1)
}

/// # Safety
/// The arguments are those that COI gives a run function, for a request of our host's.
#[unsafe(no_mangle)]
unsafe extern "C" fn offsim_coi_run(
    buffer_count: u32,
    buffers: *const *mut c_void,
    _lengths: *const u64,
    request: *const u8,
    request_len: u16,
    reply: *mut u8,
    reply_len: u16,
) {
    if request.is_null() || usize::from(reply_len) < size_of::<ReplyHeader>() {
        return;
    }
    // SAFETY: COI lends the list of buffers, the request and the reply for this call, with these
    // lengths. The reply is zeroed before it is borrowed, since COI leaves it uninitialised.
    let (buffer, request, reply) = unsafe {
        reply.write_bytes(0, reply_len.into());
        (
            if buffer_count == 0 { ptr::null_mut() } else { *buffers },
            slice::from_raw_parts(request, request_len.into()),
            slice::from_raw_parts_mut(reply, reply_len.into()),
        )
    };
    let (header, output) = reply.split_at_mut(size_of::<ReplyHeader>());
    let answer = || {
        let server = SERVER.get().ok_or("the sink is not serving")?;
        // SAFETY: COI calls this function only with a request of our host's, and `buffer` is the
        // one that came with it.
        unsafe { server.answer(request, buffer, output) }
    };
    // A failed call's output is dropped, so nobody sees what a panic left half done.
    let outcome = catch_unwind(AssertUnwindSafe(answer));
    let outcome = outcome.unwrap_or_else(|_| Err("it panicked".to_owned()));
    let has_failed = outcome.is_err().into();
    let len = outcome.unwrap_or_else(|reason| fill(output, reason.as_bytes())) as u32;
    header.copy_from_slice(ReplyHeader { has_failed, len }.as_bytes());
}

impl Server {
    /// Serves one request, and returns the length of its output.
    ///
    /// # Safety
    /// The request is our host's, and came with `buffer`.
    unsafe fn answer(
        &self,
        request: &[u8],
        buffer: *mut c_void,
        output: &mut [u8],
    ) -> Result<usize, String> {
        let (header, mut bytes) =
            RequestHeader::try_read_from_prefix(request).map_err(|_| MALFORMED)?;
        if header.operation == Operation::Keep {
            KEPT.with_borrow_mut(|kept| kept.extend(bytes));
            return Ok(0);
        }
        let mut whole = KEPT.take();
        if header.kept != 0 {
            // Any kept bytes before these belong to an earlier request that the host gave up on.
            let start = whole.len().checked_sub(header.kept as usize).ok_or(MALFORMED)?;
            whole.extend(bytes);
            bytes = &whole[start..];
        }
        if header.operation == Operation::Call {
            let function = self.functions.get(header.operand as usize).ok_or(MALFORMED)?;
            signal_stack::install();
            let len = (function.body)(bytes, output);
            self.api.flush_output();
            return Ok(len);
        }
        // SAFETY: the header and the bytes are those of the host's request, which came with
        // `buffer`.
        let word = unsafe { self.perform(header, bytes, buffer) }?;
        Ok(fill(output, word.as_bytes()))
    }

    /// # Safety
    /// The header and the bytes are those of a request of our host's, which came with `buffer`.
    unsafe fn perform(
        &self,
        RequestHeader { operation, operand, .. }: RequestHeader,
        bytes: &[u8],
        buffer: *mut c_void,
    ) -> Result<u64, String> {
        let copy = |way| {
            let section = wire::read_section(bytes).ok_or(MALFORMED)?;
            // SAFETY: the host sends a buffer of the section's size for this call alone, and the
            // caller of its copy has promised that the device does not use the section meanwhile.
            let copied = unsafe { memory::copy(way, buffer.cast(), &section) };
            copied.map(u64::from).map_err(|error| error.to_string())
        };
        match operation {
            Operation::Detach => {
                // SAFETY: the host asks once for each pipeline, and only on the emulator, which
                // neither detaches nor joins a pipeline's thread.
                unsafe { thread::detach_current() };
                Ok(0)
            }
            Operation::FindFunction => {
                let position =
                    self.functions.iter().position(|known| known.name.as_bytes() == bytes);
                position.map(|position| position as u64).ok_or_else(String::new)
            }
            // SAFETY: this call received the buffer, which is new and has that many bytes.
            Operation::Pin => unsafe {
                buffer.cast::<u8>().write_bytes(0, operand as usize);
                self.api.add_reference(buffer).map(|()| 0).map_err(describe)
            },
            Operation::Unpin => {
                let pinned = ptr::with_exposed_provenance_mut(operand as usize);
                // SAFETY: the host names a buffer that it pinned, and sends none with this request.
                unsafe { self.api.release_reference(pinned) }.map(|()| 0).map_err(describe)
            }
            Operation::LoadLibrary => {
                let binding = if bytes == [1] { Binding::Global } else { Binding::Local };
                // SAFETY: the buffer holds the image, of the operand's length. Whoever connected
                // this sink gave the process over to the host's code.
                let library = unsafe {
                    let image = slice::from_raw_parts(buffer.cast(), operand as usize);
                    Library::from_bytes(image, binding)
                };
                Ok(self.libraries.add(library?))
            }
            Operation::AdoptLibrary => {
                let missing = "COI did not load it under the name that it was given";
                Ok(self.libraries.add(loaded_by_coi(bytes).ok_or(missing)?))
            }
            Operation::FindSymbol => {
                let symbol = self.libraries.symbol(operand, bytes).map_err(|it| it.to_string())?;
                Ok(symbol.map_or(0, Symbol::address))
            }
            Operation::CloseLibrary => {
                self.libraries.close(operand).map(|()| 0).map_err(|error| error.to_string())
            }
            Operation::Scatter => copy(Way::ToDevice),
            Operation::Gather => copy(Way::ToHost),
            Operation::SetStackSize => thread::set_default_stack_size(operand as usize)
                .map(|()| 0)
                .map_err(|it| it.to_string()),
            Operation::Exit => std::process::exit(0),
            Operation::Call | Operation::Keep => Err(MALFORMED.to_owned()),
        }
    }
}

/// A library that COI has loaded. COI says neither where it put the file nor what the loader's
/// handle is, so the library is found by the file's name.
fn loaded_by_coi(file_name: &[u8]) -> Option<Library> {
    let is_it = |path: &PathBuf| path.file_name() == Some(OsStr::from_bytes(file_name));
    Library::already_loaded(library_paths().into_iter().find(is_it)?)
}

/// Copies as much of `bytes` as fits, and returns how much that is.
fn fill(output: &mut [u8], bytes: &[u8]) -> usize {
    let len = bytes.len().min(output.len());
    output[..len].copy_from_slice(&bytes[..len]);
    len
}

fn describe(failure: Failure) -> String {
    CoiError::from(failure).to_string()
}
