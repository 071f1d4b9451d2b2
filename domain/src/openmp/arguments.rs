//! Values that travel in a call's array, after the kernel's arguments.
//!
//! A Fortran kernel has a few of them for each array and one for each scalar. Giving each a buffer
//! would cost more than the rest of the launch.

use crate::plan::Word;
use crate::{Address, ByteLen, HostAddr, HostMemory, Span};

/// The values of the construct that is being planned.
#[derive(Clone, Debug, Default)]
pub(super) struct Values {
    words: Vec<Word>,
    /// The number of the kernel's arguments, which come first in the array.
    arguments: usize,
    /// The host's range of the latest value, and where that starts in `words`.
    latest: Option<(Span<HostAddr>, usize)>,
}

impl Values {
    #[inline]
    pub(super) fn start(&mut self, arguments: usize) {
        self.words.clear();
        (self.arguments, self.latest) = (arguments, None);
    }

    /// Adds the value of `span`, whose bytes are now at `source`, and gives its address.
    pub(super) fn add(
        &mut self,
        memory: &impl HostMemory,
        span: Span<HostAddr>,
        source: HostAddr,
    ) -> Word {
        let len = span.len().as_usize();
        // The array is aligned for any scalar, so an even place is too.
        if len.is_multiple_of(16) && !(self.arguments + self.words.len()).is_multiple_of(2) {
            self.words.push(Word::Literal(0));
        }
        let first = self.words.len();
        self.words.extend((0..len).step_by(8).map(|offset| {
            let mut bytes = [0; 8];
            let from = HostAddr::new(source.get().wrapping_add(offset as u64));
            memory.read(from, &mut bytes[..(len - offset).min(8)]);
            Word::Literal(u64::from_ne_bytes(bytes))
        }));
        self.latest = Some((span, first));
        self.address(first)
    }

    /// Gives `pointer` this `value`, and gives its address. It is either a part of the latest
    /// value, or becomes a value of its own.
    pub(super) fn store(&mut self, pointer: Span<HostAddr>, value: Word) -> Word {
        let index = self.index_of(pointer).unwrap_or_else(|| {
            self.latest = Some((pointer, self.words.len()));
            self.words.push(value);
            self.words.len() - 1
        });
        self.words[index] = value;
        self.address(index)
    }

    /// The device's address of the word at `host`, if that is in the latest value.
    pub(super) fn address_of(&self, host: HostAddr) -> Option<Word> {
        Some(self.address(self.index_of(Span::new(host, ByteLen::POINTER).ok()?)?))
    }

    /// Moves the values to the end of the kernel's `arguments`.
    #[inline]
    pub(super) fn finish(&mut self, arguments: &mut Vec<Word>) {
        if !self.words.is_empty() {
            arguments.append(&mut self.words);
        }
    }

    fn index_of(&self, word: Span<HostAddr>) -> Option<usize> {
        let (span, first) = self.latest.filter(|(span, _)| span.contains(word))?;
        Some(first + (word.start().get() - span.start().get()) as usize / 8)
    }

    fn address(&self, index: usize) -> Word {
        Word::Element((self.arguments + index) as u32)
    }
}
