//! The ring that carries one pipeline's calls and replies.
//!
//! Calls are numbered from 1, and the numbers only ever grow. Call *n* uses slot *n* modulo
//! [`DEPTH`], which is the host's until it publishes the request, and the device's from then until
//! it publishes the reply. A slot's number shares a cache line with the first bytes of its
//! message, so a small call moves one line each way.
//!
//! A wild kernel may overwrite any of this. So a slot holds a call's number as a [`tag`], which no
//! likely data resembles. The host knows which two tags the slot of a pending call can have, and
//! takes any other for corruption.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use offsim_ports::MAX_MESSAGE;

use super::doorbell::Doorbell;
use super::sync::{AtomicU16, AtomicU64, Message};

/// The most calls that a pipeline holds. One more waits for a free slot.
pub(crate) const DEPTH: usize = 16;
/// The most events that one call can still be waiting for when it is queued.
pub(crate) const MAX_DEPENDENCIES: usize = 1024;

#[repr(C)]
pub(crate) struct Channel {
    /// The host rings it after a request.
    pub(crate) request_doorbell: Doorbell,
    /// The device rings it after a reply, and the host after a deferred copy.
    pub(crate) progress_doorbell: Doorbell,
    /// The number of the last deferred copy that the host has made for this channel.
    copied: AtomicU64,
    slots: [Slot; DEPTH],
}

// SAFETY: all but the messages is atomic. Only `unsafe` methods touch a message, and their callers
// own its slot, which changes hands by a release store and an acquire load of its number.
unsafe impl Sync for Channel {}

#[repr(C)]
struct Slot {
    request: Request,
    reply: Reply,
}

#[repr(C, align(64))]
struct Request {
    number: AtomicU64,
    function: AtomicU16,
    input_len: AtomicU16,
    output_capacity: AtomicU16,
    dependency_count: AtomicU16,
    input: Message,
    dependencies: [AtomicU64; MAX_DEPENDENCIES],
}

#[repr(C, align(64))]
struct Reply {
    number: AtomicU64,
    output_len: AtomicU64,
    output: Message,
}

/// A slot holds something that neither side would have put there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Corrupted;

/// How a slot holds the number of a call.
const fn tag(number: u64) -> u64 {
    0x0FF5_1A7E_0000_0000 + number
}

/// A call, or a deferred copy, by its channel and its number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) channel: u16,
    pub(crate) number: u64,
}

/// Work that must be over before a call starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dependency {
    Call(Ticket),
    Copy(Ticket),
}

impl Dependency {
    pub(crate) fn ticket(self) -> Ticket {
        let (Self::Call(ticket) | Self::Copy(ticket)) = self;
        ticket
    }

    /// From the highest bit down: 53 bits of number, 10 of channel, and whether it is a copy.
    fn pack(self) -> u64 {
        let Ticket { channel, number } = self.ticket();
        number << 11 | u64::from(channel) << 1 | u64::from(matches!(self, Self::Copy(_)))
    }

    fn unpack(bits: u64) -> Self {
        let ticket = Ticket { channel: (bits >> 1) as u16 & 0x3FF, number: bits >> 11 };
        if bits & 1 == 0 { Self::Call(ticket) } else { Self::Copy(ticket) }
    }
}

impl Channel {
    #[inline]
    fn slot(&self, number: u64) -> &Slot {
        &self.slots[number as usize % DEPTH]
    }

    /// Whether the host has published call `number`.
    #[inline]
    pub(crate) fn is_requested(&self, number: u64) -> bool {
        // REQUEST: pairs with the store in `request`.
        self.slot(number).request.number.load(Acquire) == tag(number)
    }

    /// Whether the device has finished call `number`.
    #[inline]
    pub(crate) fn is_answered(&self, number: u64) -> bool {
        // REPLY: pairs with the store in `answer`.
        self.slot(number).reply.number.load(Acquire) >= tag(number)
    }

    /// Whether `dependency`, which belongs to this channel, is met.
    pub(crate) fn has_met(&self, dependency: Dependency) -> bool {
        match dependency {
            Dependency::Call(ticket) => self.is_answered(ticket.number),
            // COPY: pairs with the store in `announce_copy`.
            Dependency::Copy(ticket) => self.copied.load(Acquire) >= ticket.number,
        }
    }
}

/// The host's side.
impl Channel {
    /// Publishes call `number`.
    ///
    /// # Safety
    /// The slot's previous call is answered and its output taken, and no other thread is making a
    /// request. `input` has at most [`MAX_MESSAGE`] bytes, and so does `output_capacity`.
    #[inline]
    pub(crate) unsafe fn request(
        &self,
        number: u64,
        function: u16,
        input: &[u8],
        output_capacity: usize,
        dependencies: &[Dependency],
    ) {
        let Slot { request, reply } = self.slot(number);
        // The slot gets a tag at its first use, so that zeros there later show that it was
        // overwritten.
        if number <= DEPTH as u64 {
            reply.number.store(tag(0), Relaxed);
        }
        for (place, dependency) in request.dependencies.iter().zip(dependencies) {
            place.store(dependency.pack(), Relaxed);
        }
        // SAFETY: the slot is this thread's until the store below, and the message holds the
        // `MAX_MESSAGE` bytes that `input` has at most.
        unsafe {
            ptr::copy_nonoverlapping(
                input.as_ptr(),
                request.input.for_writing().cast(),
                input.len(),
            );
        };
        request.function.store(function, Relaxed);
        request.input_len.store(input.len() as u16, Relaxed);
        request.output_capacity.store(output_capacity as u16, Relaxed);
        request.dependency_count.store(dependencies.len() as u16, Relaxed);
        // REQUEST: publishes the rest of the slot.
        request.number.store(tag(number), Release);
        self.request_doorbell.ring();
    }

    /// Whether the device has finished call `number`, whose slot the host has not reused. Unlike
    /// [`is_answered`](Self::is_answered), it notices an overwritten slot.
    #[inline]
    pub(crate) fn check_reply(&self, number: u64) -> Result<bool, Corrupted> {
        // REPLY: pairs with the store in `answer`.
        match self.slot(number).reply.number.load(Acquire) {
            found if found == tag(number) => Ok(true),
            found if found == tag(number.saturating_sub(DEPTH as u64)) => Ok(false),
            _ => Err(Corrupted),
        }
    }

    /// Copies out the output of call `number`, which is answered.
    ///
    /// # Safety
    /// `capacity` bytes at `output` are writable, and `capacity` is at most [`MAX_MESSAGE`].
    #[inline]
    pub(crate) unsafe fn take_output(&self, number: u64, output: *mut u8, capacity: usize) {
        let reply = &self.slot(number).reply;
        let len = (reply.output_len.load(Relaxed) as usize).min(capacity);
        // SAFETY: whatever the device claims, `len` fits both the message and the `capacity` bytes
        // at `output`.
        unsafe { ptr::copy_nonoverlapping(reply.output.for_reading().cast(), output, len) };
    }

    /// Announces that deferred copy `number` is over.
    pub(crate) fn announce_copy(&self, number: u64) {
        // COPY: publishes the bytes that were copied.
        self.copied.store(number, Release);
        self.progress_doorbell.ring();
    }
}

/// The device's side.
impl Channel {
    /// What call `number`, which is requested, must wait for.
    #[inline]
    pub(crate) fn dependencies(&self, number: u64) -> impl Iterator<Item = Dependency> {
        let request = &self.slot(number).request;
        let listed =
            request.dependencies.iter().take(request.dependency_count.load(Relaxed).into());
        listed.map(|bits| Dependency::unpack(bits.load(Relaxed)))
    }

    /// Gives `body` the function, the input and the output buffer of call `number`, and
    /// publishes as many bytes as it returns.
    ///
    /// # Safety
    /// The call is requested and not answered, and only this thread serves the channel.
    #[inline]
    pub(crate) unsafe fn answer(
        &self,
        number: u64,
        body: impl FnOnce(u16, &[u8], &mut [u8]) -> usize,
    ) {
        let Slot { request, reply } = self.slot(number);
        let len = |field: &AtomicU16| usize::from(field.load(Relaxed)).min(MAX_MESSAGE);
        // SAFETY: the call is requested and not answered, so the host leaves both messages alone
        // until the store below, and no other thread serves this channel.
        let (input, output) =
            unsafe { (&*request.input.for_reading(), &mut *reply.output.for_writing()) };
        let (input, output) =
            (&input[..len(&request.input_len)], &mut output[..len(&request.output_capacity)]);
        let output_len = body(request.function.load(Relaxed), input, output);
        reply.output_len.store(output_len as u64, Relaxed);
        // REPLY: publishes the output, and all that the call wrote to the arena.
        reply.number.store(tag(number), Release);
        self.progress_doorbell.ring();
    }
}
