//! The threads that serve the channels.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread::{Builder, Scope};

use offsim_ports::RunFunction;
use rustix::process::{Pid, Resource, getrlimit};
use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};
use zerocopy::{FromBytes, IntoBytes, TryFromBytes};

use super::last_words::Witness;
use super::library::Loader;
use crate::shared::{Answer, Board, CONTROL_CHANNEL, Operation, Patience};
use crate::system::is_mapped;

/// Serves the control channel on this thread, and each pipeline on a new one.
pub(super) fn serve(board: &Board, functions: &[RunFunction<'_>]) -> ! {
    std::thread::scope(|scope| {
        let mut control =
            Control { scope, board, functions, loader: Loader::default(), threads: HashMap::new() };
        serve_channel(board, CONTROL_CHANNEL, |operation, input, output| {
            let outcome = control.perform(operation, input);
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

/// The state of the device's main thread.
struct Control<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    board: &'env Board,
    functions: &'env [RunFunction<'env>],
    loader: Loader,
    /// The thread of each pipeline, by channel.
    threads: HashMap<u64, Pid>,
}

impl Control<'_, '_> {
    fn perform(&mut self, operation: u16, input: &[u8]) -> Result<u64, String> {
        let operation = Operation::try_read_from_bytes(operation.as_bytes()).ok();
        let (operation, (operand, bytes)) =
            operation.zip(u64::read_from_prefix(input).ok()).ok_or("the request is malformed")?;
        let done = |outcome: io::Result<()>| outcome.map(|()| 0).map_err(|error| error.to_string());
        match operation {
            Operation::Hello => {
                let landmarks = self.board.greeting.landmarks.iter();
                Ok(landmarks.filter(|landmark| is_mapped(landmark.load(Relaxed))).count() as u64)
            }
            Operation::AppendImage => self.loader.append(bytes).map(|()| 0),
            Operation::LoadImage => self.loader.load(),
            Operation::FindSymbol => self.loader.find(operand, bytes),
            Operation::UnloadLibrary => self.loader.unload(operand).map(|()| 0),
            Operation::FindFunction => {
                let position =
                    self.functions.iter().position(|known| known.name.as_bytes() == bytes);
                position.map(|position| position as u64).ok_or_else(String::new)
            }
            Operation::StartPipeline => done(self.start_pipeline(operand)),
            Operation::ConfinePipeline => done(self.confine_pipeline(operand, bytes.as_chunks().0)),
            Operation::Exit => std::process::exit(0),
        }
    }

    fn start_pipeline(&mut self, index: u64) -> io::Result<()> {
        let (board, functions, (introduce, thread)) = (self.board, self.functions, mpsc::channel());
        let pipeline = move || {
            let _ = introduce.send(gettid());
            serve_channel(board, index as u16, |function, input, output| {
                (functions[usize::from(function)].body)(input, output)
            })
        };
        let builder =
            Builder::new().name(format!("pipeline-{index}")).stack_size(stack_size(board));
        builder.spawn_scoped(self.scope, pipeline)?;
        self.threads.insert(index, thread.recv().map_err(io::Error::other)?);
        Ok(())
    }

    fn confine_pipeline(&self, index: u64, positions: &[[u8; 4]]) -> io::Result<()> {
        let (all, mut chosen) = (sched_getaffinity(None)?, CpuSet::new());
        for (position, core) in (0u32..).zip((0..CpuSet::MAX_CPU).filter(|&core| all.is_set(core)))
        {
            if positions.is_empty() || positions.contains(&position.to_ne_bytes()) {
                chosen.set(core);
            }
        }
        let thread = self.threads.get(&index).ok_or(io::ErrorKind::NotFound)?;
        Ok(sched_setaffinity(Some(*thread), &chosen)?)
    }
}

/// By default, a kernel gets the stack that it would have on the host's main thread, within reason.
fn stack_size(board: &Board) -> usize {
    let usual = || getrlimit(Resource::Stack).current.unwrap_or(u64::MAX).clamp(8 << 20, 1 << 30);
    Some(board.greeting.stack_size.load(Relaxed)).filter(|&size| size != 0).unwrap_or_else(usual)
        as usize
}
