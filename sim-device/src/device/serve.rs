//! The threads that serve the channels.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::{Builder, Scope};

use offsim_ports::RunFunction;
use rustix::process::{Resource, getrlimit};
use zerocopy::{FromBytes, IntoBytes, TryFromBytes};

use super::last_words::Witness;
use super::library::Loader;
use crate::shared::{Answer, Board, CONTROL_CHANNEL, Operation, Patience};
use crate::system::is_mapped;

/// Serves the control channel on this thread, and each pipeline on a new one.
pub(super) fn serve(board: &Board, functions: &[RunFunction<'_>]) -> ! {
    let mut loader = Loader::default();
    std::thread::scope(|scope| {
        serve_channel(board, CONTROL_CHANNEL, |operation, input, output| {
            let outcome = control(scope, board, functions, &mut loader, operation, input);
            Answer::from(outcome).write_to_prefix(output).map_or(0, |()| size_of::<Answer>())
        })
    })
}

fn serve_channel(
    board: &Board,
    index: u16,
    mut call: impl FnMut(u16, &[u8], &mut [u8]) -> usize,
) -> ! {
    let channel = &board.channels[usize::from(index)];
    let (patience, witness) = (Patience::default(), Witness::on_this_thread(index));
    let mut number = 0;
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

fn control<'scope>(
    scope: &'scope Scope<'scope, '_>,
    board: &'scope Board,
    functions: &'scope [RunFunction<'scope>],
    loader: &mut Loader,
    operation: u16,
    input: &[u8],
) -> Result<u64, String> {
    let operation = Operation::try_read_from_bytes(operation.as_bytes()).ok();
    let (operation, (operand, bytes)) =
        operation.zip(u64::read_from_prefix(input).ok()).ok_or("the request is malformed")?;
    match operation {
        Operation::Hello => {
            let landmarks = board.greeting.landmarks.iter();
            Ok(landmarks.filter(|landmark| is_mapped(landmark.load(Relaxed))).count() as u64)
        }
        Operation::AppendImage => loader.append(bytes).map(|()| 0),
        Operation::LoadImage => loader.load(),
        Operation::FindSymbol => loader.find(operand, bytes),
        Operation::UnloadLibrary => loader.unload(operand).map(|()| 0),
        Operation::FindFunction => {
            let position = functions.iter().position(|function| function.name.as_bytes() == bytes);
            position.map(|position| position as u64).ok_or_else(String::new)
        }
        Operation::StartPipeline => {
            let pipeline = move || {
                serve_channel(board, operand as u16, |function, input, output| {
                    (functions[usize::from(function)].body)(input, output)
                })
            };
            let thread =
                Builder::new().name(format!("pipeline-{operand}")).stack_size(stack_size());
            thread.spawn_scoped(scope, pipeline).map(|_| 0).map_err(|error| error.to_string())
        }
        Operation::Exit => std::process::exit(0),
    }
}

/// A kernel gets the stack that it would have on the host's main thread, within reason.
fn stack_size() -> usize {
    getrlimit(Resource::Stack).current.unwrap_or(u64::MAX).clamp(8 << 20, 1 << 30) as usize
}
