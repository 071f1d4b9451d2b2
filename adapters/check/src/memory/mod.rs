//! The memory of both sides: its bytes, its poison, and where the host's objects lie in it.

pub(crate) mod host;
pub(crate) mod objects;
pub(crate) mod protection;
pub(crate) mod shadow;

use std::ops::Range;

use offsim_domain::{Address, Span};

/// The addresses of `span`, as plain numbers.
pub(crate) fn addresses<A: Address>(span: Span<A>) -> Range<u64> {
    span.start().get()..span.end().get()
}

/// The addresses that are in both ranges.
pub(crate) fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The number of `bytes`.
pub(crate) fn count(bytes: &Range<u64>) -> usize {
    bytes.end.saturating_sub(bytes.start) as usize
}
