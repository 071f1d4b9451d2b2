//! A device's process on a backend, with the port's calls that take more than one line.

use std::sync::Arc;

use offsim_domain::plan::Layout;
use offsim_domain::wire::{Forwarded, RUN_FUNCTION};
use offsim_domain::{ByteLen, HostAddr, Offset, Span};
use offsim_ports::observer::{Edge, Step};
use offsim_ports::{CoiError, CoiPort, MAX_MESSAGE, SinkProgram};

use crate::Error;
use crate::observers::Notifier;

/// A running sink program. Dropping this stops it.
pub(crate) struct Process<P: CoiPort> {
    /// The one function of the sink's that answers all of the runtime's requests.
    run_function: P::Function,
    // Each field belongs to the next, so they are dropped in this order.
    pub(crate) handle: P::Process,
    pub(crate) port: Arc<P>,
}

/// What an observer is told of an allocation. The fields are those of [`Step::Allocate`].
#[derive(Clone, Copy)]
pub(crate) struct Allocation {
    pub(crate) item: Option<usize>,
    pub(crate) host: Option<HostAddr>,
    pub(crate) len: ByteLen,
    pub(crate) is_filled: bool,
}

impl<P: CoiPort> Process<P> {
    pub(crate) fn start(
        port: Arc<P>,
        engine: &P::Engine,
        program: &SinkProgram,
    ) -> Result<Self, CoiError> {
        let handle = port.create_process(engine, program)?;
        Ok(Self { run_function: port.find_function(&handle, RUN_FUNCTION)?, handle, port })
    }

    /// Refuses a process that is dead, or that belongs to the parent of a forked host.
    ///
    /// Call this before taking any lock: a forked child may have inherited the lock from a thread
    /// that does not exist in the child.
    #[inline]
    pub(crate) fn check(&self) -> Result<(), CoiError> {
        self.port.check_process(&self.handle)
    }

    /// Refuses only a process that belongs to the parent of a forked host. Work that is pending
    /// there never ends in the child, so the child must not wait for it.
    pub(crate) fn check_owner(&self) -> Result<(), CoiError> {
        self.check().or_else(|error| if error == CoiError::Forked { Err(error) } else { Ok(()) })
    }

    /// Makes a buffer with `create`, and tells the observers.
    #[inline]
    pub(crate) fn allocate(
        &self,
        notifier: &Notifier<'_>,
        Allocation { item, host, len, is_filled }: Allocation,
        create: impl FnOnce(&P, &P::Process) -> Result<P::Buffer, CoiError>,
    ) -> Result<P::Buffer, CoiError> {
        let step = |address| Step::Allocate { item, host, len, address, is_filled };
        notifier.step(Edge::Begin, || step(None));
        let outcome = create(&self.port, &self.handle);
        notifier
            .step(Edge::End, || step(outcome.as_ref().ok().map(|it| self.port.buffer_address(it))));
        outcome
    }

    /// Destroys a buffer that [`allocate`](Self::allocate) has made, and tells the observers.
    #[inline]
    pub(crate) fn release(&self, notifier: &Notifier<'_>, buffer: P::Buffer) {
        let address = self.port.buffer_address(&buffer);
        notifier.step(Edge::Begin, || Step::Release { address });
        self.port.destroy_buffer(&self.handle, buffer);
        notifier.step(Edge::End, || Step::Release { address });
    }

    /// Sends a request of any length to the sink. The reply is there once the returned event has fired, or at once
    /// if there is no event.
    ///
    /// # Safety
    /// The request names only memory and code that the sink may use in the way that it says. Nothing else uses or
    /// frees `reply` until a wait has seen the event fire.
    #[inline]
    pub(super) unsafe fn send(
        &self,
        pipeline: &mut P::Pipeline,
        request: &[u8],
        reply: &mut [u8],
    ) -> Result<Option<P::Event>, Error> {
        if request.len().max(reply.len()) > MAX_MESSAGE {
            // SAFETY: the request is passed on unchanged, so it names what the caller allows.
            return unsafe { self.exchange_through_buffer(pipeline, request, reply) }
                .map(|()| None);
        }
        let Self { port, handle, run_function } = self;
        // SAFETY: the caller keeps `reply` for the event, and meets the run function's one condition on its input.
        Ok(Some(unsafe {
            port.run(handle, pipeline, run_function, request, Span::of_mut(reply), &[])
        }?))
    }

    /// Waits for the reply to a request that was [sent](Self::send).
    #[inline]
    pub(crate) fn wait(&self, event: Option<&P::Event>) -> Result<(), CoiError> {
        event.map_or(Ok(()), |event| self.port.wait(&self.handle, event))
    }

    /// Exchanges messages that are too long for the port, by way of a buffer on the device.
    ///
    /// # Safety
    /// The request names only memory and code that the sink may use in the way that it says.
    #[cold]
    unsafe fn exchange_through_buffer(
        &self,
        pipeline: &mut P::Pipeline,
        request: &[u8],
        reply: &mut [u8],
    ) -> Result<(), Error> {
        let Self { port, handle, .. } = self;
        let (request_len, reply_len) = (ByteLen::of(request), ByteLen::of(reply));
        let layout = Layout::new(ByteLen::new(request_len.get() + reply_len.get()));
        let buffer = port.create_buffer(handle, layout.with_zeroed(true))?;
        let mut exchange = || {
            let request_at = Span::new(Offset::default(), request_len)?;
            let reply_at = Span::new(request_at.end(), reply_len)?;
            let on_device = Span::new(port.buffer_address(&buffer), request_len)?;
            let mut forward = Vec::new();
            Forwarded { request: on_device, reply: Span::new(on_device.end(), reply_len)? }
                .write(&mut forward);
            let (request, reply) = (Span::of(request).into(), Span::of_mut(reply).into());
            // SAFETY: the request is borrowed until the wait is over.
            let sent = unsafe { port.write(handle, &buffer, &request_at.into(), &request, &[]) }?;
            port.wait(handle, &sent)?;
            // SAFETY: `forward` names only our own buffer, which holds the caller's request. It has no reply.
            self.wait(unsafe { self.send(pipeline, &forward, &mut []) }?.as_ref())?;
            // SAFETY: the reply is borrowed exclusively until the wait is over.
            let received = unsafe { port.read(handle, &buffer, &reply_at.into(), &reply, &[]) }?;
            Ok(port.wait(handle, &received)?)
        };
        let outcome = exchange();
        port.destroy_buffer(handle, buffer);
        outcome
    }
}
