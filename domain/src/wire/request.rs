//! From the host to the sink: a call and its arguments.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{WireError, put, take, take_bytes};
use crate::plan::{Call, Direction, Plan, Var};
use crate::{Address, ByteLen, DeviceAddr, HostMemory, Span};

const WORDS: u32 = 1;
const VARS: u32 = 2;
const FORWARDED: u32 = 3;
const TIMED_VARS: u32 = 4;

/// It is kept small so that a launch with few arguments fits one cache line.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    convention: u32,
    /// The thread limit of a `Words` call, whose arguments fill the rest of the message, or the
    /// number of variables of a `Vars` call.
    detail: u32,
    kernel: u64,
}

const POINTER: u64 = 1;
/// The kinds of a value, which tell its direction.
const VALUES: [(u64, Direction); 4] =
    [(4, Direction::NoCopy), (5, Direction::In), (6, Direction::Out), (7, Direction::InOut)];

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct VarHeader {
    kind: u64,
    len: u64,
}

/// Marshals the plan's call into `message`, given the address of each slot's buffer.
#[inline]
pub fn write_request(
    plan: &Plan,
    addresses: &[DeviceAddr],
    memory: &impl HostMemory,
    message: &mut Vec<u8>,
) {
    message.clear();
    match plan.call {
        None => {}
        Some(Call::Words { function, thread_limit }) => {
            put(
                message,
                &Header { convention: WORDS, detail: thread_limit, kernel: function.get() },
            );
            for word in &plan.words {
                put(message, &word.resolve(addresses));
            }
        }
        Some(Call::Vars { entry }) => {
            let convention = if plan.is_timed { TIMED_VARS } else { VARS };
            put(message, &Header { convention, detail: plan.vars.len() as u32, kernel: entry });
            for var in &plan.vars {
                write_var(var, addresses, memory, message);
            }
        }
    }
}

#[inline]
fn write_var(var: &Var, addresses: &[DeviceAddr], memory: &impl HostMemory, message: &mut Vec<u8>) {
    match *var {
        Var::Pointer { address, len } => {
            put(message, &VarHeader { kind: POINTER, len: len.get() });
            put(message, &address.resolve(addresses));
        }
        Var::Value { span, direction } => {
            put(message, &VarHeader { kind: VALUES[direction as usize].0, len: span.len().get() });
            if direction.is_in() {
                let start = message.len();
                message.resize(start + span.len().as_usize(), 0);
                memory.read(span.start(), &mut message[start..]);
            }
        }
    }
}

/// A request or a reply that is too long for the backend's messages, and lies in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forwarded {
    /// The real request.
    pub request: Span<DeviceAddr>,
    /// The room for its reply.
    pub reply: Span<DeviceAddr>,
}

impl Forwarded {
    /// Replaces `message` with one that sends the sink to these places.
    pub fn write(self, message: &mut Vec<u8>) {
        message.clear();
        put(message, &Header { convention: FORWARDED, detail: 0, kernel: 0 });
        for span in [self.request, self.reply] {
            put(message, &[span.start().get(), span.len().get()]);
        }
    }

    fn read(mut message: &[u8]) -> Result<Self, WireError> {
        let mut span = || {
            let [start, len]: [u64; 2] = take(&mut message)?;
            Span::new(DeviceAddr::new(start), ByteLen::new(len)).map_err(|_| WireError::Short)
        };
        Ok(Self { request: span()?, reply: span()? })
    }
}

/// A request, as the sink reads it.
#[derive(Debug)]
pub enum Request<'a> {
    /// See [`Call::Words`].
    Words(Words<'a>),
    /// See [`Call::Vars`].
    Vars {
        /// The number by which the sink knows the entry.
        entry: u64,
        /// Its variables.
        vars: VarReader<'a>,
        /// Whether the reply must end with the sink's times.
        is_timed: bool,
    },
    /// The real request is elsewhere.
    Forwarded(Forwarded),
}

/// A call of a C function of machine words.
#[derive(Clone, Copy, Debug)]
pub struct Words<'a> {
    /// The function.
    pub function: DeviceAddr,
    /// The most threads that it may use, or zero for no limit.
    pub thread_limit: u32,
    /// The arguments, in native byte order.
    pub arguments: &'a [[u8; 8]],
}

impl<'a> Request<'a> {
    /// Reads the head of `message`.
    #[inline]
    pub fn read(mut message: &'a [u8]) -> Result<Self, WireError> {
        let Header { convention, detail, kernel } = take(&mut message)?;
        match (convention, message.as_chunks()) {
            (WORDS, (arguments, [])) => {
                let function = DeviceAddr::new(kernel);
                Ok(Self::Words(Words { function, thread_limit: detail, arguments }))
            }
            (WORDS, _) => Err(WireError::Short),
            (VARS | TIMED_VARS, _) => {
                let vars = VarReader { message, count: detail as usize, position: 0 };
                Ok(Self::Vars { entry: kernel, vars, is_timed: convention == TIMED_VARS })
            }
            (FORWARDED, _) => Forwarded::read(message).map(Self::Forwarded),
            (tag, _) => Err(WireError::UnknownTag(tag.into())),
        }
    }
}

/// The variables of a request. The kernel's entry asks for each in turn, as the kind it expects.
#[derive(Debug)]
pub struct VarReader<'a> {
    message: &'a [u8],
    count: usize,
    position: usize,
}

impl VarReader<'_> {
    /// Scatters the next variable, which travels by value, into `value` if it comes in.
    #[inline]
    pub fn value(&mut self, value: &mut [u8]) -> Result<Direction, WireError> {
        let (position, VarHeader { kind, len }) = self.next_header()?;
        let known = VALUES.iter().find(|(known, _)| *known == kind);
        let &(_, direction) = known.ok_or(WireError::Kind(position))?;
        if len != value.len() as u64 {
            return Err(WireError::Size { position, sent: ByteLen::new(len) });
        }
        if direction.is_in() {
            value.copy_from_slice(take_bytes(&mut self.message, len)?);
        }
        Ok(direction)
    }

    /// The next variable, which is a pointer to a whole number of `element`s.
    #[inline]
    pub fn pointer(&mut self, element: ByteLen) -> Result<Span<DeviceAddr>, WireError> {
        let (position, VarHeader { kind, len }) = self.next_header()?;
        if kind != POINTER {
            return Err(WireError::Kind(position));
        }
        let span = Span::new(DeviceAddr::new(take(&mut self.message)?), ByteLen::new(len)).ok();
        span.filter(|_| len.is_multiple_of(element.get()))
            .ok_or(WireError::Size { position, sent: ByteLen::new(len) })
    }

    #[inline]
    fn next_header(&mut self) -> Result<(usize, VarHeader), WireError> {
        if self.position == self.count {
            return Err(WireError::Missing(self.count));
        }
        self.position += 1;
        Ok((self.position - 1, take(&mut self.message)?))
    }
}
