//! Pairing the bytes of two shapes, a stripe at a time.

use smallvec::SmallVec;

use super::{Dim, Section, Shape};
use crate::{Address, ByteLen, Span};

/// The part of a copy that one tight loop can do: pieces of one size, evenly spaced on both sides.
///
/// Positions are relative to each side's first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stripe {
    /// The length of a piece.
    pub piece: ByteLen,
    /// The number of pieces.
    pub count: u64,
    /// The position of the first piece, on each side.
    pub starts: (i64, i64),
    /// The distance between pieces, on each side.
    pub steps: (i64, i64),
}

impl Stripe {
    /// The position of each piece, on each side.
    #[inline]
    pub fn pieces(self) -> impl Iterator<Item = (i64, i64)> {
        let Self { starts, steps, .. } = self;
        (0..self.count.cast_signed()).map(move |i| (starts.0 + i * steps.0, starts.1 + i * steps.1))
    }
}

/// Pairs the *n*th byte of `first` with the *n*th byte of `second`, until either ends.
pub fn stripes(first: &Shape, second: &Shape) -> Stripes {
    let piece = gcd(first.run.get(), second.run.get());
    let is_empty = first.run == ByteLen::ZERO || second.run == ByteLen::ZERO;
    let sides = (!is_empty).then(|| (Cursor::new(first, piece), Cursor::new(second, piece)));
    Stripes { piece: ByteLen::new(piece), sides }
}

/// The [`stripes`] of two sections, a contiguous piece of each at a time.
pub fn paired_runs<A: Address, B: Address>(
    first: &Section<A>,
    second: &Section<B>,
) -> impl Iterator<Item = (Span<A>, Span<B>)> + use<A, B> {
    fn piece<A: Address>(start: A, offset: i64, len: ByteLen) -> Span<A> {
        let start = start.wrapping_offset(offset);
        Span::between(start, start.wrapping_offset(len.get().cast_signed()))
    }
    let starts = (first.start, second.start);
    stripes(&first.shape, &second.shape).flat_map(move |stripe| {
        let len = stripe.piece;
        stripe.pieces().map(move |at| (piece(starts.0, at.0, len), piece(starts.1, at.1, len)))
    })
}

impl<A: Address> Section<A> {
    /// Each contiguous run, in order. This is for the few callers that cannot take a section whole.
    pub fn runs(&self) -> impl Iterator<Item = Span<A>> + use<A> {
        paired_runs(self, self).map(|(run, _)| run)
    }
}

/// The iterator that [`stripes`] returns.
#[derive(Debug)]
pub struct Stripes {
    piece: ByteLen,
    sides: Option<(Cursor, Cursor)>,
}

impl Iterator for Stripes {
    type Item = Stripe;

    #[inline]
    fn next(&mut self) -> Option<Stripe> {
        let (first, second) = self.sides.as_mut()?;
        let count = first.left_in_row().min(second.left_in_row());
        let stripe = Stripe {
            piece: self.piece,
            count,
            starts: (first.position, second.position),
            steps: (first.levels[0].dim.step, second.levels[0].dim.step),
        };
        if !(first.advance(count) && second.advance(count)) {
            self.sides = None;
        }
        Some(stripe)
    }
}

/// A position in a shape whose runs are cut into pieces.
#[derive(Debug)]
struct Cursor {
    /// Innermost first, and never empty.
    levels: SmallVec<[Level; 4]>,
    position: i64,
}

#[derive(Debug)]
struct Level {
    dim: Dim,
    index: u64,
}

impl Cursor {
    fn new(shape: &Shape, piece: u64) -> Self {
        let within_run = Dim { count: shape.run.get() / piece, step: piece.cast_signed() };
        let within_run = (within_run.count > 1 || shape.is_contiguous()).then_some(within_run);
        let dims = within_run.into_iter().chain(shape.dims.iter().copied());
        Self { levels: dims.map(|dim| Level { dim, index: 0 }).collect(), position: 0 }
    }

    #[inline]
    fn left_in_row(&self) -> u64 {
        self.levels[0].dim.count - self.levels[0].index
    }

    /// Moves on by `pieces`, at most to the end of the row, and returns whether any pieces are
    /// left.
    #[inline]
    fn advance(&mut self, mut pieces: u64) -> bool {
        for Level { dim, index } in &mut self.levels {
            if *index + pieces < dim.count {
                *index += pieces;
                self.position += dim.step * pieces.cast_signed();
                return true;
            }
            self.position -= dim.step * index.cast_signed();
            *index = 0;
            pieces = 1;
        }
        false
    }
}

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
