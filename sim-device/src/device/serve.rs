//! The threads that serve the channels.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread::Builder;

use offsim_ports::RunFunction;
use rustix::process::{Resource, getrlimit};
use rustix::thread::gettid;
use zerocopy::{FromBytes, IntoBytes, TryFromBytes};

use super::Controller;
use super::last_words::Witness;
use crate::shared::{Answer, Board, CONTROL_CHANNEL, Operation, Patience};

/// Serves the control channel on this thread, and each pipeline on a new one.
pub(super) fn serve(board: &Board, functions: &[RunFunction<'_>]) -> ! {
    std::thread::scope(|scope| {
        let start_pipeline = |index| {
            let (introduce, thread) = mpsc::channel();
            let builder =
                Builder::new().name(format!("pipeline-{index}")).stack_size(stack_size(board));
            builder.spawn_scoped(scope, move || {
                let _ = introduce.send(gettid());
                serve_pipeline(board, index, functions)
            })?;
            thread.recv().map_err(io::Error::other)
        };
        let mut controller = Controller::new(functions);
        serve_channel(board, CONTROL_CHANNEL, |operation, input, output| {
            let operation = Operation::try_read_from_bytes(operation.as_bytes()).ok();
            let outcome = match operation.zip(u64::read_from_prefix(input).ok()) {
                Some((operation, (operand, bytes))) => {
                    controller.perform(board, operation, operand, bytes, start_pipeline)
                }
                None => Err("the request is malformed".into()),
            };
            Answer::from(outcome).write_to_prefix(output).map_or(0, |()| size_of::<Answer>())
        })
    })
}

/// Runs the calls of one pipeline on this thread.
pub(crate) fn serve_pipeline(board: &Board, index: u16, functions: &[RunFunction<'_>]) -> ! {
    serve_channel(board, index, |function, input, output| {
        (functions[usize::from(function)].body)(input, output)
    })
}

/// A request that a kernel has overwritten may name any function or channel. If only the thread
/// died of that, the host would wait for it for ever.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        std::process::abort();
    }
}

fn serve_channel(
    board: &Board,
    index: u16,
    mut call: impl FnMut(u16, &[u8], &mut [u8]) -> usize,
) -> ! {
    let channel = &board.channels[usize::from(index)];
    let (patience, witness) = (Patience::default(), Witness::on_this_thread(index));
    let (mut number, _guard) = (0, AbortOnPanic);
    loop {
        number += 1;
        channel.request_bell.wait(&patience, || channel.is_requested(number));
        for dependency in channel.dependencies(number) {
            let other = &board.channels[usize::from(dependency.ticket().channel)];
            other.progress_bell.wait(&patience, || other.has_met(dependency));
        }
        // SAFETY: the call is requested and is the next in order, and the host starts one thread
        // for each channel.
        unsafe {
            channel.answer(number, |function, input, output| {
                witness.during(|| call(function, input, output))
            });
        }
    }
}

/// By default, a kernel gets the stack that it would have on the host's main thread, within reason.
pub(crate) fn stack_size(board: &Board) -> usize {
    let usual = || getrlimit(Resource::Stack).current.unwrap_or(u64::MAX).clamp(8 << 20, 1 << 30);
    Some(board.greeting.stack_size.load(Relaxed)).filter(|&size| size != 0).unwrap_or_else(usual)
        as usize
}
