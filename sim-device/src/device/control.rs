//! What a device does besides running calls.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use offsim_ports::RunFunction;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::last_words::claim_signals;
use super::library::Loader;
use super::trap;
use crate::shared::{Board, Operation};
use crate::system::is_mapped;

/// A device's libraries and threads.
#[derive(Debug)]
pub(crate) struct Controller<'a> {
    functions: &'a [RunFunction<'a>],
    loader: Loader,
    /// The thread of each pipeline, by channel.
    threads: HashMap<u64, Pid>,
}

impl<'a> Controller<'a> {
    pub(crate) fn new(functions: &'a [RunFunction<'a>]) -> Self {
        Self { functions, loader: Loader::default(), threads: HashMap::new() }
    }

    /// `start_pipeline` starts a thread that serves a channel.
    pub(crate) fn perform(
        &mut self,
        board: &Board,
        operation: Operation,
        operand: u64,
        bytes: &[u8],
        start_pipeline: impl FnOnce(u16) -> io::Result<Pid>,
    ) -> Result<u64, String> {
        let done = |outcome: io::Result<()>| outcome.map(|()| 0).map_err(|error| error.to_string());
        match operation {
            Operation::Hello => {
                let landmarks = board.greeting.landmarks.iter();
                Ok(landmarks.filter(|landmark| is_mapped(landmark.load(Relaxed))).count() as u64)
            }
            Operation::AppendImage => self.loader.append(bytes).map(|()| 0),
            Operation::LoadImage => self.loader.load(operand == 1).inspect(|_| claim_signals()),
            Operation::FindSymbol => self.loader.find(operand, bytes),
            Operation::UnloadLibrary => self.loader.unload(operand).map(|()| 0),
            Operation::FindFunction => {
                let position =
                    self.functions.iter().position(|known| known.name.as_bytes() == bytes);
                position.map(|position| position as u64).ok_or_else(String::new)
            }
            Operation::StartPipeline => done(
                start_pipeline(operand as u16)
                    .map(|thread| _ = self.threads.insert(operand, thread)),
            ),
            Operation::ConfinePipeline => done(self.confine_pipeline(operand, bytes.as_chunks().0)),
            Operation::Protect => done(trap::protect(operand == 1, bytes.as_chunks().0)),
            Operation::Discard => done(trap::discard(operand, bytes.as_chunks().0)),
            Operation::Exit => std::process::exit(0),
        }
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
