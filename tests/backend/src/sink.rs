//! The device's side.

use std::collections::HashMap;
use std::error::Error;
use std::ffi::c_void;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread::{Builder, Scope};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY, RTLD_NOW};
use offsim_ports::{RunFunction, SinkPort};

use crate::message::{Message, SINK_VARIABLE, operation};

/// A device's connection to its host.
#[derive(Debug)]
pub struct SocketSink {
    index: u32,
    count: u32,
}

impl SocketSink {
    /// The connection, if this process was started as the sink called `name`.
    ///
    /// # Safety
    /// No other thread may be running, since this changes the environment.
    pub(crate) unsafe fn connect(name: &str) -> Option<Self> {
        let value = std::env::var(SINK_VARIABLE).ok()?;
        let (index, count) = value.strip_suffix(name)?.strip_suffix(' ')?.split_once(' ')?;
        let sink = Self { index: index.parse().ok()?, count: count.parse().ok()? };
        // SAFETY: our caller has no other thread. The variable must not reach a kernel's children.
        unsafe { std::env::remove_var(SINK_VARIABLE) };
        Some(sink)
    }
}

impl SinkPort for SocketSink {
    fn engine_index(&self) -> u32 {
        self.index
    }

    fn engine_count(&self) -> u32 {
        self.count
    }

    fn serve(self, functions: &[RunFunction<'_>]) -> ! {
        let socket = std::io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from);
        let socket = socket.expect("the host passes its socket as standard input");
        // Through this file, a copy at a bad address is an error instead of a crash.
        let memory = File::options().read(true).write(true).open("/proc/self/mem");
        let (memory, replies) =
            (memory.expect("a process can open its memory"), Mutex::new(&socket));
        std::thread::scope(|scope| {
            let mut device = Device {
                functions,
                replies: &replies,
                scope,
                memory,
                allocations: HashMap::new(),
                libraries: HashMap::new(),
                pipelines: HashMap::new(),
            };
            while let Ok(request) = Message::receive(&socket) {
                device.handle(request);
            }
            std::process::exit(0)
        })
    }
}

type Replies<'a> = Mutex<&'a UnixStream>;

/// A request's result and the bytes of its reply.
type Outcome = Result<(u64, Vec<u8>), Box<dyn Error>>;

fn reply(replies: &Replies<'_>, id: u64, outcome: Outcome) {
    let (operation, (result, bytes)) = match outcome {
        Ok(done) => (operation::DONE, done),
        // The loader's message is the source of the error.
        Err(error) => {
            (operation::FAILED, (0, error.source().unwrap_or(&*error).to_string().into()))
        }
    };
    let socket = replies.lock().unwrap_or_else(PoisonError::into_inner);
    // Sending fails only if the host is gone, and the main thread then exits.
    let _ = Message { id, operation, arguments: [result, 0, 0], bytes }.send(*socket);
}

/// What the main thread keeps. A library or a pipeline is known by the request that made it.
struct Device<'scope, 'env> {
    functions: &'env [RunFunction<'env>],
    replies: &'env Replies<'env>,
    scope: &'scope Scope<'scope, 'env>,
    memory: File,
    allocations: HashMap<u64, Vec<u8>>,
    libraries: HashMap<u64, Library>,
    pipelines: HashMap<u64, mpsc::Sender<Message>>,
}

impl Device<'_, '_> {
    fn handle(&mut self, request: Message) {
        let (id, pipeline) = (request.id, request.arguments[0]);
        let pipeline = match request.operation {
            operation::RUN => self.pipelines.get(&pipeline).cloned(),
            operation::CLOSE_PIPELINE => self.pipelines.remove(&pipeline),
            _ => return reply(self.replies, id, self.perform(&request)),
        };
        if pipeline.is_none_or(|pipeline| pipeline.send(request).is_err()) {
            reply(self.replies, id, Err("there is no such pipeline".into()));
        }
    }

    fn perform(&mut self, request: &Message) -> Outcome {
        let Message { id, operation, arguments: [first, second, third], ref bytes } = *request;
        let mut result = id;
        match operation {
            operation::LOAD => _ = self.libraries.insert(id, load(bytes, first != 0)?),
            operation::FIND_SYMBOL => {
                let library = self.libraries.get(&first).ok_or("there is no such library")?;
                // SAFETY: any symbol's address is a valid raw pointer, and it is never followed.
                result = unsafe { library.get::<*mut c_void>(&**bytes) }?.into_raw().addr() as u64;
            }
            operation::UNLOAD => {
                self.libraries.remove(&first).ok_or("there is no such library")?.close()?;
            }
            operation::FIND_FUNCTION => {
                let position = self.functions.iter().position(|it| it.name.as_bytes() == bytes);
                result = position.ok_or("there is no such function")? as u64;
            }
            operation::ALLOCATE => result = self.allocate(first, second, third),
            operation::FREE => _ = self.allocations.remove(&first),
            operation::WRITE => self.memory.write_all_at(bytes, first)?,
            operation::READ => {
                let mut bytes = vec![0; second as usize];
                self.memory.read_exact_at(&mut bytes, first)?;
                return Ok((0, bytes));
            }
            operation::OPEN_PIPELINE => self.open_pipeline(id, first as usize)?,
            _ => return Err("there is no such operation".into()),
        }
        Ok((result, Vec::new()))
    }

    /// Returns the address of `size` zeros, which leaves `phase` when it is divided by `align`.
    fn allocate(&mut self, size: u64, align: u64, phase: u64) -> u64 {
        let mut memory = vec![0u8; (size + align) as usize];
        let start = memory.as_mut_ptr().expose_provenance() as u64;
        let address = start + phase.wrapping_sub(start) % align;
        self.allocations.insert(address, memory);
        address
    }

    fn open_pipeline(&mut self, id: u64, stack_size: usize) -> std::io::Result<()> {
        let (functions, replies) = (self.functions, self.replies);
        let (sender, requests) = mpsc::channel::<Message>();
        Builder::new().stack_size(stack_size).spawn_scoped(self.scope, move || {
            for Message { id, operation, arguments: [_, function, len], bytes } in requests {
                let mut output = vec![0; len as usize];
                if operation == operation::RUN {
                    let len = (functions[function as usize].body)(&bytes, &mut output);
                    output.truncate(len);
                }
                reply(replies, id, Ok((0, output)));
            }
        })?;
        self.pipelines.insert(id, sender);
        Ok(())
    }
}

fn load(image: &[u8], shares_symbols: bool) -> Result<Library, Box<dyn Error>> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(image)?;
    let flags = if shares_symbols { RTLD_GLOBAL | RTLD_LAZY } else { RTLD_NOW };
    // SAFETY: this process exists to run the host's images, and shares no memory with the host, so
    // nothing that an image does here can harm that.
    Ok(unsafe { Library::open(Some(file.path()), flags) }?)
}
