//! The threads that serve the channels.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread::Builder;

use offsim_linux::process::thread_id;
use offsim_linux::signal_stack;
use offsim_ports::RunFunction;
use zerocopy::IntoBytes;

use super::control::{self, Controller};
use super::crash::running;
use crate::shared::{
    Answer, CONTROL_CHANNEL, Header, INSPECTION_CHANNEL, Operation, PROTECT_ON_PIPELINE, Request,
    SpinBudget,
};

/// Serves the control channel on this thread, and each other channel on a new one.
pub(super) fn serve(header: &Header, functions: &[RunFunction<'_>]) -> ! {
    let controller = &Controller::new(functions);
    std::thread::scope(|scope| {
        let start_pipeline = move |index| {
            let (introduce, thread) = mpsc::channel();
            let builder =
                Builder::new().name(format!("pipeline-{index}")).stack_size(stack_size(header));
            builder.spawn_scoped(scope, move || {
                let _ = introduce.send(thread_id());
                serve_pipeline(header, index, functions)
            })?;
            thread.recv().map_err(io::Error::other)
        };
        let serve_requests = move |index| {
            serve_channel(header, index, |function, input, output| {
                let len = output.len();
                // The request to exit has no output.
                let (answer, payload) = output.split_at_mut(len.min(size_of::<Answer>()));
                let outcome = match Request::decode(function, input) {
                    Some(request) => controller.perform(header, request, payload, start_pipeline),
                    None => Err("the request is malformed".into()),
                };
                Answer::from(outcome).write_to(answer).map_or(0, |()| len)
            })
        };
        if header.settings.is_inspected.load(Relaxed) != 0 {
            let builder = Builder::new().name("inspection".into());
            if let Err(cause) =
                builder.spawn_scoped(scope, move || serve_requests(INSPECTION_CHANNEL))
            {
                eprintln!(
                    "offsim: error: the device cannot start a thread for the checker: {cause}"
                );
                std::process::exit(1);
            }
        }
        serve_requests(CONTROL_CHANNEL)
    })
}

/// Runs the calls of one pipeline on this thread.
pub(crate) fn serve_pipeline(header: &Header, index: u16, functions: &[RunFunction<'_>]) -> ! {
    serve_channel(header, index, |function, input, output| {
        if function != PROTECT_ON_PIPELINE {
            return (functions[usize::from(function)].body)(input, output);
        }
        let request = Request::decode(Operation::Protect as u16, input);
        let answer = Answer::from(request.map_or(Ok(0), |it| control::protect(it.bytes)));
        answer.write_to(output).map_or(0, |()| output.len())
    })
}

/// A request that a kernel has overwritten may name a function or a channel that does not exist.
/// If only the thread died of that, the host would wait for it for ever.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        std::process::abort();
    }
}

fn serve_channel(
    header: &Header,
    index: u16,
    mut call: impl FnMut(u16, &[u8], &mut [u8]) -> usize,
) -> ! {
    let _guard = AbortOnPanic;
    signal_stack::install();
    let channel = &header.channels[usize::from(index)];
    let (budget, mut number) = (SpinBudget::default(), 0);
    loop {
        number += 1;
        channel.request_doorbell.wait(&budget, || channel.is_requested(number));
        for dependency in channel.dependencies(number) {
            let other = &header.channels[usize::from(dependency.ticket().channel)];
            other.progress_doorbell.wait(&budget, || other.has_met(dependency));
        }
        // SAFETY: the call is requested and is the next in order, and the host starts only one
        // thread for each channel.
        unsafe {
            channel.answer(number, |function, input, output| {
                running(index, || call(function, input, output))
            });
        }
    }
}

/// The stack size of a pipeline's thread. By default, a kernel gets the stack that it would have on
/// the host's main thread, but from 8 MiB to 1 GiB.
pub(crate) fn stack_size(header: &Header) -> usize {
    let size = match header.settings.stack_size.load(Relaxed) {
        0 => offsim_linux::thread::stack_limit().unwrap_or(u64::MAX).clamp(8 << 20, 1 << 30),
        size => size,
    };
    size as usize
}
