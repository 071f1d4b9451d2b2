//! What a device does for its host besides running kernels.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use offsim_linux::library::{Binding, Image, Libraries, Symbol};
use offsim_linux::mapping::is_mapped;
use offsim_linux::sync::Mutex;
use offsim_linux::thread::Cores;
use offsim_ports::RunFunction;

use super::crash::claim_signals;
use super::memory;
use crate::shared::{Header, Operation, Request};

/// A device's libraries and threads. Any number of threads may use it at once.
#[derive(Debug)]
pub(crate) struct Controller<'a> {
    functions: &'a [RunFunction<'a>],
    libraries: Libraries,
    /// The image that the host is sending.
    image: Mutex<Option<Image>>,
    /// The id of each pipeline's thread, by channel.
    threads: Mutex<HashMap<u64, u32>>,
}

impl<'a> Controller<'a> {
    pub(crate) fn new(functions: &'a [RunFunction<'a>]) -> Self {
        let (libraries, image, threads) = Default::default();
        Self { functions, libraries, image, threads }
    }

    /// Does what the host asks, and returns the result or the reason for a failure. `payload` takes
    /// the bytes that go back. `start_pipeline` starts a thread for a channel, and returns its id.
    pub(crate) fn perform(
        &self,
        header: &Header,
        Request { operation, operand, bytes }: Request<'_>,
        payload: &mut [u8],
        start_pipeline: impl FnOnce(u16) -> io::Result<u32>,
    ) -> Result<u64, String> {
        let done = |outcome: io::Result<()>| outcome.map(|()| 0).map_err(describe);
        let words = bytes.as_chunks().0;
        match operation {
            Operation::Hello => {
                let addresses = header.settings.host_addresses.iter();
                Ok(addresses.filter(|address| is_mapped(address.load(Relaxed))).count() as u64)
            }
            Operation::AppendImage => done(self.take_image().and_then(|mut image| {
                image.append(bytes)?;
                *self.image.lock() = Some(image);
                Ok(())
            })),
            Operation::LoadImage => self.load(self.take_image().map_err(describe)?, operand == 1),
            Operation::FindSymbol => {
                let symbol = self.libraries.symbol(operand, bytes).map_err(describe)?;
                Ok(symbol.map_or(0, Symbol::address))
            }
            Operation::UnloadLibrary => self.libraries.close(operand).map(|()| 0).map_err(describe),
            Operation::FindFunction => {
                let position =
                    self.functions.iter().position(|known| known.name.as_bytes() == bytes);
                position.map(|position| position as u64).ok_or_else(String::new)
            }
            Operation::StartPipeline => {
                let thread = start_pipeline(operand as u16).map_err(describe)?;
                self.threads.lock().insert(operand, thread);
                Ok(0)
            }
            Operation::ConfinePipeline => done(self.confine_pipeline(operand, bytes.as_chunks().0)),
            Operation::Protect => protect(bytes),
            Operation::Discard => done(memory::discard(
                operand,
                words.first().map_or(0, |it| u64::from_ne_bytes(*it)),
            )),
            Operation::Read => memory::read(operand, payload).map(u64::from).map_err(describe),
            Operation::Write => memory::write(operand, bytes).map(u64::from).map_err(describe),
            Operation::UpdateBits => {
                let (clear, set) = bytes.split_at(bytes.len() / 2);
                Ok(offsim_linux::asan::update_bits(operand, clear, set).into())
            }
            Operation::Exit => std::process::exit(0),
        }
    }

    fn take_image(&self) -> io::Result<Image> {
        self.image.lock().take().map_or_else(Image::new, Ok)
    }

    /// Loads an image that the host has sent, and returns the library's number.
    pub(crate) fn load(&self, image: Image, shares_symbols: bool) -> Result<u64, String> {
        let binding = if shares_symbols { Binding::Global } else { Binding::Local };
        // SAFETY: a controller exists only after `SimSink::connect`, whose caller gives the process
        // over to the host's code, or `Simulator::with_placement`, whose caller promises that the
        // images are sound to run here.
        let library = unsafe { image.load(binding) }?;
        claim_signals();
        Ok(self.libraries.add(library))
    }

    fn confine_pipeline(&self, channel: u64, positions: &[[u8; 4]]) -> io::Result<()> {
        let thread = self.threads.lock().get(&channel).copied().ok_or(io::ErrorKind::NotFound)?;
        let is_wanted = |at: u32| positions.is_empty() || positions.contains(&at.to_ne_bytes());
        Cores::allowed().select(is_wanted).confine(thread)
    }
}

/// Answers [`Operation::Protect`], which may come on any channel.
pub(super) fn protect(changes: &[u8]) -> Result<u64, String> {
    memory::protect(changes).map(|()| 0).map_err(describe)
}

fn describe(error: impl std::fmt::Display) -> String {
    error.to_string()
}
