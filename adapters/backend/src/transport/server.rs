//! What a device does for each request.

use std::collections::HashMap;
use std::error::Error;
use std::io::{BufWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{Builder, Scope};

use offsim_linux::library::{Binding, Libraries, Library};
use offsim_linux::memory::{copy_own, read_own};
use offsim_linux::process::exit_immediately;
use offsim_linux::sync::Mutex;
use offsim_linux::thread::stack_limit;
use offsim_ports::{MAX_MESSAGE, RunFunction};
use zerocopy::{FromBytes, FromZeros};

use super::message::{Message, Operation, Run};

/// The stream to the host, which the pipelines share.
pub(super) type Replies = Mutex<BufWriter<Box<dyn Write + Send>>>;

type Fallible<T> = Result<T, Box<dyn Error>>;

const MALFORMED: &str = "the request is malformed";

/// A device's memory, libraries and pipelines.
pub(super) struct Server<'scope, 'env> {
    functions: &'env [RunFunction<'env>],
    replies: &'env Replies,
    scope: &'scope Scope<'scope, 'env>,
    /// The memory of each buffer, by the buffer's address.
    allocations: HashMap<u64, Vec<u8>>,
    libraries: Libraries,
    /// The queue of each pipeline, by the number of the request that made it.
    pipelines: HashMap<u64, Sender<Message>>,
}

impl<'scope, 'env> Server<'scope, 'env> {
    /// # Safety
    /// The requests that it will handle may run any image in this process, and write to any address.
    pub(super) unsafe fn new(
        functions: &'env [RunFunction<'env>],
        replies: &'env Replies,
        scope: &'scope Scope<'scope, 'env>,
    ) -> Self {
        let (allocations, libraries, pipelines) = Default::default();
        Self { functions, replies, scope, allocations, libraries, pipelines }
    }

    /// Answers a request, or passes it to the pipeline that will.
    pub(super) fn handle(&mut self, request: Message) {
        let (id, pipeline) = (request.id, request.arguments[0]);
        let pipeline = match request.operation {
            Operation::Call => self.pipelines.get(&pipeline).cloned(),
            Operation::ClosePipeline => self.pipelines.remove(&pipeline),
            _ => return reply(self.replies, id, self.perform(&request)),
        };
        if pipeline.is_none_or(|pipeline| pipeline.send(request).is_err()) {
            reply(self.replies, id, Err("there is no such pipeline".into()));
        }
    }

    /// Returns a request's result, and the bytes of its reply.
    fn perform(&mut self, request: &Message) -> Fallible<(u64, Vec<u8>)> {
        let Message { id, operation, arguments: [first, second, third], ref bytes } = *request;
        let result = match operation {
            Operation::Load => {
                let binding = if first == 0 { Binding::Local } else { Binding::Global };
                // SAFETY: the caller of `new` lets requests run any image.
                self.libraries.add(unsafe { Library::from_bytes(bytes, binding) }?)
            }
            Operation::FindSymbol => {
                self.libraries.symbol(first, bytes)?.ok_or("there is no such symbol")?.address()
            }
            Operation::Unload => self.libraries.close(first).map(|()| 0)?,
            Operation::FindFunction => {
                let position = self.functions.iter().position(|it| it.name.as_bytes() == bytes);
                position.ok_or("there is no such function")? as u64
            }
            Operation::Allocate => self.allocate(first, second, third)?,
            Operation::Free => self.allocations.remove(&first).map(|_| 0).ok_or(MALFORMED)?,
            Operation::Write => {
                let (runs, bytes) = split_runs(first, bytes)?;
                // SAFETY: the caller of `new` lets requests write to any address.
                unsafe { write(runs, bytes) }.map(|()| 0)?
            }
            Operation::Read => return Ok((0, read(split_runs(first, bytes)?.0)?)),
            Operation::OpenPipeline => self.open_pipeline(id, first).map(|()| id)?,
            _ => return Err(MALFORMED.into()),
        };
        Ok((result, Vec::new()))
    }

    /// Returns the address of `size` zeros, which leaves `phase` when it is divided by `align`.
    fn allocate(&mut self, size: u64, align: u64, phase: u64) -> Fallible<u64> {
        let len = size.checked_add(align).filter(|_| align.is_power_of_two()).ok_or(MALFORMED)?;
        let mut memory = u8::new_vec_zeroed(len as usize).map_err(|_| "the memory is full")?;
        let start = memory.as_mut_ptr().expose_provenance() as u64;
        let address = start + phase.wrapping_sub(start) % align;
        self.allocations.insert(address, memory);
        Ok(address)
    }

    fn open_pipeline(&mut self, id: u64, stack_size: u64) -> Fallible<()> {
        // By default, a kernel gets about the stack that it would have on a main thread.
        let stack_size = match stack_size {
            0 => stack_limit().unwrap_or(u64::MAX).clamp(8 << 20, 1 << 30),
            size => size,
        };
        let (functions, replies, (sender, calls)) = (self.functions, self.replies, mpsc::channel());
        let builder = Builder::new().name("pipeline".into()).stack_size(stack_size as usize);
        // Dropping the handle lets the thread release its stack when it ends.
        builder.spawn_scoped(self.scope, move || serve_pipeline(functions, replies, calls))?;
        self.pipelines.insert(id, sender);
        Ok(())
    }
}

fn reply(replies: &Replies, id: u64, outcome: Fallible<(u64, Vec<u8>)>) {
    let reply = Message::reply(id, outcome.map_err(|error| error.to_string()));
    // The host would wait for ever for a reply that is lost.
    if reply.send(&mut *replies.lock()).is_err() {
        exit_immediately(1);
    }
}

fn serve_pipeline(functions: &[RunFunction<'_>], replies: &Replies, requests: Receiver<Message>) {
    for Message { id, operation, arguments: [_, function, len], bytes } in requests {
        let output = match functions.get(function as usize) {
            _ if operation == Operation::ClosePipeline => Ok(Vec::new()),
            Some(function) if len <= MAX_MESSAGE as u64 => Ok(call(function, &bytes, len as usize)),
            _ => Err(MALFORMED.into()),
        };
        reply(replies, id, output.map(|output| (0, output)));
    }
}

fn call(function: &RunFunction<'_>, input: &[u8], output_len: usize) -> Vec<u8> {
    let mut output = vec![0; output_len];
    let len = catch_unwind(AssertUnwindSafe(|| (function.body)(input, &mut output)));
    // If only this thread died, the host would wait for it for ever.
    output.truncate(len.unwrap_or_else(|_| std::process::abort()));
    output
}

/// The `count` runs at the start of a request to copy, and the bytes after them.
fn split_runs(count: u64, bytes: &[u8]) -> Fallible<(&[Run], &[u8])> {
    Ok(<[Run]>::ref_from_prefix_with_elems(bytes, count as usize).map_err(|_| MALFORMED)?)
}

/// A bad address is an error, and not a crash.
fn read(runs: &[Run]) -> Fallible<Vec<u8>> {
    let mut bytes = Vec::new();
    for &Run { address, len } in runs {
        let start = bytes.len();
        if len > (Message::MAX_COPY - start) as u64 {
            return Err(MALFORMED.into());
        }
        bytes.resize(start + len as usize, 0);
        read_own(address, &mut bytes[start..])?;
    }
    Ok(bytes)
}

/// A bad address is an error, and not a crash.
///
/// # Safety
/// The bytes of `runs` may be changed, as far as they are writable.
unsafe fn write(runs: &[Run], mut bytes: &[u8]) -> Fallible<()> {
    for &Run { address, len } in runs {
        let from = bytes.split_off(..len as usize).ok_or(MALFORMED)?;
        // SAFETY: the destination is one of `runs`, which our caller lets us change.
        unsafe { copy_own(from.as_ptr().expose_provenance() as u64, address, from.len()) }?;
    }
    Ok(())
}
