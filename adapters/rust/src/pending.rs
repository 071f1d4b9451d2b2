//! The offloads that a scope or a stream answers for.

use crate::Error;
use crate::signal::Unfinished;

/// Offloads that may not be over, or whose failures may not be reported. Each keeps a `K` alive.
#[derive(Debug)]
pub(crate) struct Pending<K>(Vec<(Unfinished, K)>);

impl<K> Pending<K> {
    pub(crate) fn push(&mut self, offload: Unfinished, kept: K) {
        self.0.push((offload, kept));
        // Pruning only when the list is full keeps its cost constant for each offload.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|(offload, _)| offload.is_needed());
            self.0.reserve(self.0.len());
        }
    }

    /// Waits for all the offloads, and returns the first failure that no signal has reported.
    pub(crate) fn finish(&self) -> Result<(), Error> {
        self.0.iter().map(|(offload, _)| offload.finish()).fold(Ok(()), Result::and)
    }

    /// Resumes the first panic of a callback, if there was one.
    pub(crate) fn pass_on_panic(&self) {
        self.0.iter().for_each(|(offload, _)| offload.pass_on_panic());
    }
}

impl<K> Default for Pending<K> {
    fn default() -> Self {
        Self(Vec::new())
    }
}
