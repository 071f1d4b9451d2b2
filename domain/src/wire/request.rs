//! From the host to the sink: a call and its arguments.

use super::header::{
    ENTRY, FORWARDED, GREETING, Header, STATICS, TIMED, VARS, WORDS, WORDS_BY_ADDRESS,
    WORDS_IN_ARRAY, start,
};
use super::vars::{write_cell, write_var};
use super::{Greeting, StaticNames, VarReader, WireError, put, put_name, take, take_name};
use crate::plan::{Call, Passing, Plan, Word};
use crate::{Address, ByteLen, DeviceAddr, HostMemory, Span};

/// Marshals the plan's call into `message`, given the address of each slot's buffer.
#[inline]
pub fn write_request(
    plan: &Plan,
    addresses: &[DeviceAddr],
    memory: &impl HostMemory,
    message: &mut Vec<u8>,
) {
    message.clear();
    let (timed, detail) = (if plan.is_timed { TIMED } else { 0 }, plan.vars.len() as u32);
    match plan.call {
        None => {}
        Some(Call::Words { function, thread_limit, passing, loop_scale }) => {
            let convention = match passing {
                Passing::ByValue => WORDS,
                Passing::ByAddress => WORDS_BY_ADDRESS,
                Passing::InArray => WORDS_IN_ARRAY,
            };
            put(
                message,
                &Header {
                    convention,
                    loop_scale: loop_scale.into(),
                    detail: thread_limit,
                    kernel: function.get(),
                },
            );
            for word in &plan.words {
                put(message, &word.resolve(addresses));
            }
            if passing == Passing::InArray {
                let offsets =
                    (0u64..).zip(&plan.words).filter(|it| matches!(it.1, Word::Element(_)));
                let count = offsets.inspect(|(index, _)| put(message, index)).count();
                put(message, &(count as u64));
            }
        }
        Some(Call::Vars { entry }) => {
            put(
                message,
                &Header { convention: VARS | timed, loop_scale: 0, detail, kernel: entry },
            );
            for var in &plan.vars {
                write_var(plan, var, addresses, memory, message);
            }
        }
        Some(Call::Entry) => {
            put(message, &Header { convention: ENTRY | timed, loop_scale: 0, detail, kernel: 0 });
            put_name(message, &plan.entry);
            for (cell, var) in plan.cells.iter().zip(&plan.vars) {
                write_cell(cell, message);
                write_var(plan, var, addresses, memory, message);
            }
        }
    }
}

/// A request or a reply that is too long for the backend's messages, and lies in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forwarded {
    /// The real request.
    pub request: Span<DeviceAddr>,
    /// The space for its reply.
    pub reply: Span<DeviceAddr>,
}

impl Forwarded {
    /// Replaces `message` with one that tells the sink where the real request and reply are.
    pub fn write(self, message: &mut Vec<u8>) {
        start(message, FORWARDED);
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
        /// The entry's variables.
        vars: VarReader<'a>,
        /// Whether the reply must end with the sink's times.
        is_timed: bool,
    },
    /// See [`Call::Entry`].
    Entry {
        /// The entry's name.
        name: &'a [u8],
        /// The entry's [steps](VarReader::step).
        vars: VarReader<'a>,
        /// Whether the reply must end with the sink's times.
        is_timed: bool,
    },
    /// The real request is elsewhere.
    Forwarded(Forwarded),
    /// Tells the sink which device it is. The reply has the sink's process id.
    Greeting(Greeting),
    /// The reply has the address of each of these statics, or 0 if the sink lacks it.
    Statics(StaticNames<'a>),
}

/// A call of a C function whose arguments are all machine words.
#[derive(Clone, Copy, Debug)]
pub struct Words<'a> {
    /// The function.
    pub function: DeviceAddr,
    /// The most threads that it may use, or zero for no limit.
    pub thread_limit: u32,
    /// How the function takes its arguments.
    pub passing: Passing,
    /// See [`Kernel::loop_scale`](crate::openmp::Kernel::loop_scale).
    pub loop_scale: u8,
    /// The arguments, in native byte order.
    pub arguments: &'a [[u8; 8]],
}

impl Words<'_> {
    /// Fills `array` with the words of a call that passes them [in an array](Passing::InArray).
    /// `array` has room for all of the call's arguments, and lies at `address`.
    #[inline]
    pub fn lay_out(&self, array: &mut [u64], address: DeviceAddr) -> Result<(), WireError> {
        let (count, rest) = self.arguments.split_last().ok_or(WireError::Short)?;
        let len = rest.len().checked_sub(usize::from_ne_bytes(*count)).ok_or(WireError::Short)?;
        let (words, offsets) = rest.split_at(len);
        for (place, word) in array.iter_mut().zip(words) {
            *place = u64::from_ne_bytes(*word);
        }
        for index in offsets {
            let word = array.get_mut(usize::from_ne_bytes(*index)).ok_or(WireError::Short)?;
            *word = word.wrapping_add(address.get());
        }
        Ok(())
    }
}

impl<'a> Request<'a> {
    /// Reads the head of `message`.
    #[inline]
    pub fn read(mut message: &'a [u8]) -> Result<Self, WireError> {
        let Header { convention, loop_scale, detail, kernel } = take(&mut message)?;
        let (count, is_timed) = (detail as usize, convention & TIMED != 0);
        match (convention & !TIMED, message.as_chunks()) {
            (tag @ (WORDS | WORDS_BY_ADDRESS | WORDS_IN_ARRAY), (arguments, [])) => {
                let passing = match tag {
                    WORDS => Passing::ByValue,
                    WORDS_BY_ADDRESS => Passing::ByAddress,
                    _ => Passing::InArray,
                };
                let function = DeviceAddr::new(kernel);
                Ok(Self::Words(Words {
                    function,
                    thread_limit: detail,
                    passing,
                    loop_scale: loop_scale as u8,
                    arguments,
                }))
            }
            (WORDS | WORDS_BY_ADDRESS | WORDS_IN_ARRAY, _) => Err(WireError::Short),
            (VARS, _) => {
                Ok(Self::Vars { entry: kernel, vars: VarReader::new(message, count), is_timed })
            }
            (ENTRY, _) => {
                let name = take_name(&mut message)?;
                Ok(Self::Entry { name, vars: VarReader::new(message, count), is_timed })
            }
            (GREETING, _) => take(&mut message).map(Self::Greeting),
            (STATICS, _) => Ok(Self::Statics(StaticNames(message))),
            (FORWARDED, _) => Forwarded::read(message).map(Self::Forwarded),
            (tag, _) => Err(WireError::UnknownTag(tag.into())),
        }
    }
}
