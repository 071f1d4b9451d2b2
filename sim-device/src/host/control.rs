//! The host's end of the control channel.

use std::io;
use std::sync::Arc;

use offsim_domain::Span;
use offsim_ports::{CoiError, MAX_MESSAGE};
use zerocopy::{FromZeros, IntoBytes};

use super::link::Link;
use super::queue::Call;
use super::resident::Resident;
use crate::shared::{Answer, CONTROL_CHANNEL, MAX_PIPELINES, Operation};

/// The right to use the control channel, for one call or for a series.
#[derive(Debug)]
pub(super) struct Control {
    link: Arc<Link>,
    /// The number of channels that have a thread.
    started: u16,
    /// The device, if it is in this process. Then the channel is not used.
    resident: Option<Resident>,
}

impl Control {
    pub(super) fn new(link: Arc<Link>, resident: Option<Resident>) -> Self {
        Self { link, started: 0, resident }
    }

    /// Loads a shared library, and returns its handle.
    pub(super) fn load(&mut self, image: &[u8], shares_symbols: bool) -> Result<u64, CoiError> {
        let adapted = self.resident.as_ref().map(|resident| resident.adapted(image));
        for part in adapted.as_deref().unwrap_or(image).chunks(MAX_MESSAGE - size_of::<u64>()) {
            self.ask(Operation::AppendImage, 0, part)?.map_err(CoiError::BadImage)?;
        }
        self.ask(Operation::LoadImage, shares_symbols.into(), &[])?.map_err(CoiError::BadImage)
    }

    /// Has the device close the guarded buffers that are released, and open the new ones.
    #[cold]
    pub(super) fn update_guards(&mut self) -> Result<(), CoiError> {
        for (is_open, ranges) in (0..).zip(self.link.arena.take_guard_changes()) {
            for part in ranges.chunks((MAX_MESSAGE - size_of::<u64>()) / size_of::<[u64; 2]>()) {
                self.order(
                    Operation::Protect,
                    is_open,
                    part.as_bytes(),
                    "guard the device's buffers",
                )?;
            }
        }
        Ok(())
    }

    /// Starts a thread on the next channel, and returns that channel.
    pub(super) fn start_channel(&mut self) -> Result<u16, CoiError> {
        if usize::from(self.started) == MAX_PIPELINES {
            return Err(CoiError::Limit { what: "pipelines on one device", limit: MAX_PIPELINES });
        }
        let channel = self.started + 1;
        self.order(Operation::StartPipeline, channel.into(), &[], "start a thread on the device")?;
        self.started = channel;
        Ok(channel)
    }

    /// The outer error is the channel's, and the inner one the reason that the device gives.
    pub(super) fn ask(
        &mut self,
        operation: Operation,
        operand: u64,
        bytes: &[u8],
    ) -> Result<Result<u64, String>, CoiError> {
        if let Some(resident) = &mut self.resident {
            return Ok(resident.perform(&self.link, operation, operand, bytes));
        }
        let input = [&operand.to_ne_bytes(), bytes].concat();
        let mut answer = Answer::new_zeroed();
        let call = Call::new(operation as u16, &input, Span::of_mut(&mut answer), &[])?;
        // SAFETY: `answer` is left alone until the wait is over.
        self.link.wait_for(unsafe { self.link.submit(CONTROL_CHANNEL, call) }?)?;
        Ok(answer.into())
    }

    /// Asks for something that has no result. `action` completes the words "cannot …".
    pub(super) fn order(
        &mut self,
        operation: Operation,
        operand: u64,
        bytes: &[u8],
        action: &str,
    ) -> Result<(), CoiError> {
        let answer = self.ask(operation, operand, bytes)?;
        answer.map(drop).map_err(|cause| CoiError::system(action, io::Error::other(cause)))
    }
}
