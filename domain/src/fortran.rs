//! How Fortran's data lies in memory, and its arrays' elements and sections in Fortran's notation.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The most dimensions that a Fortran array can have.
const MAX_RANK: usize = 15;
/// The words of gfortran's array descriptor that come before its dimensions.
const HEADER_WORDS: usize = 5;

/// One dimension of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dimension {
    /// The first subscript.
    pub lower: i64,
    /// The last subscript. An assumed size has none, and the optimiser may have lost it.
    pub upper: Option<i64>,
    /// The bytes from one subscript to the next, unless the elements have no gaps between them.
    pub stride: Option<i64>,
}

impl Dimension {
    fn extent(&self) -> Option<i64> {
        Some(self.upper?.checked_sub(self.lower)?.checked_add(1)?.max(0))
    }
}

/// An array whose elements lie in rising order. Offsets are in bytes from its first element.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bounds {
    element_size: i64,
    /// There is at least one, and each has a stride that is above zero.
    dimensions: Vec<Dimension>,
}

impl Bounds {
    /// The most bytes that [`of_descriptor`](Self::of_descriptor) looks at.
    pub const DESCRIPTOR_LEN: u64 = Self::descriptor_len(MAX_RANK);

    /// The size of gfortran's descriptor for an array with `rank` dimensions.
    pub const fn descriptor_len(rank: usize) -> u64 {
        8 * (HEADER_WORDS + 3 * rank) as u64
    }

    /// The bounds of an array, unless `dimensions` do not say where each element is.
    pub fn new(element_size: u64, mut dimensions: Vec<Dimension>) -> Option<Self> {
        let element_size = i64::try_from(element_size).ok().filter(|&size| size > 0)?;
        let (mut least, mut packed) = (element_size, Some(element_size));
        for dimension in &mut dimensions {
            least = dimension.stride.or(packed).filter(|&stride| stride >= least)?;
            dimension.stride = Some(least);
            packed = dimension.extent().and_then(|extent| least.checked_mul(extent));
        }
        (!dimensions.is_empty()).then_some(Self { element_size, dimensions })
    }

    /// The bounds in one of gfortran's array descriptors, if `bytes` can be the start of one.
    pub fn of_descriptor(bytes: &[u8]) -> Option<Self> {
        let words: Vec<_> = bytes.as_chunks().0.iter().map(|it| i64::from_ne_bytes(*it)).collect();
        let (&[_, _, element_size, kind, span], rest) = words.split_first_chunk()?;
        let rank = usize::from(kind.to_ne_bytes()[4]);
        let dimension = |&[stride, lower, upper]: &[i64; 3]| {
            Some(Dimension { lower, upper: Some(upper), stride: Some(stride.checked_mul(span)?) })
        };
        let dimensions = rest.as_chunks().0.get(..rank)?.iter().map(dimension);
        Self::new(element_size.try_into().ok()?, dimensions.collect::<Option<_>>()?)
    }

    /// The bytes from the start of the first element to the end of the last, if that is known.
    pub fn size(&self) -> Option<i64> {
        self.dimensions.iter().try_fold(self.element_size, |size, it| match it.extent()? {
            0 => Some(0),
            _ if size == 0 => Some(0),
            extent => size.checked_add((extent - 1).checked_mul(it.stride?)?),
        })
    }

    /// The subscripts of the element at `offset`, such as `(3,-1)`, and the offset within it.
    pub fn element(&self, offset: i64) -> Option<(String, i64)> {
        let (subscripts, rest) = self.subscripts(offset)?;
        let subscripts: Vec<_> = subscripts.iter().map(i64::to_string).collect();
        Some((format!("({})", subscripts.join(",")), rest))
    }

    /// What follows the array's name in the section that is just `bytes`, such as `(:,0:12)`. It is
    /// empty for the whole array.
    pub fn section(&self, bytes: &Range<i64>) -> Option<String> {
        if bytes.start == 0 && Some(bytes.end) == self.size() {
            return Some(String::new());
        }
        let last = bytes.end.checked_sub(self.element_size).filter(|&it| it >= bytes.start)?;
        let ((first, 0), (last, 0)) = (self.subscripts(bytes.start)?, self.subscripts(last)?)
        else {
            return None;
        };
        let widest = widest_dimension(&first, &last);
        let subscript = |(at, dimension): (usize, &Dimension)| {
            let is_whole = first[at] == dimension.lower && Some(last[at]) == dimension.upper;
            match at {
                _ if at > widest => Some(first[at].to_string()),
                _ if is_whole => Some(":".into()),
                _ => (at == widest).then(|| format!("{}:{}", first[at], last[at])),
            }
        };
        let subscripts = self.dimensions.iter().enumerate().map(subscript);
        Some(format!("({})", subscripts.collect::<Option<Vec<_>>>()?.join(",")))
    }

    /// The bytes of the smallest section that has `bytes`, unless the array itself lacks some.
    pub fn around(&self, bytes: &Range<i64>) -> Option<Range<i64>> {
        (bytes.start >= 0 && self.size().is_none_or(|size| bytes.end <= size)).then_some(())?;
        let last = bytes.end.checked_sub(1)?;
        let widest = widest_dimension(&self.subscripts(bytes.start)?.0, &self.subscripts(last)?.0);
        let step = self.dimensions[widest].stride?;
        Some(bytes.start / step * step..(last / step * step).checked_add(step)?)
    }

    /// Only the last subscript can be out of its bounds. An offset in a gap has no subscripts.
    fn subscripts(&self, mut offset: i64) -> Option<(Vec<i64>, i64)> {
        let mut subscripts = vec![0; self.dimensions.len()];
        for (at, dimension) in self.dimensions.iter().enumerate().rev() {
            subscripts[at] =
                dimension.lower.checked_add(offset.checked_div_euclid(dimension.stride?)?)?;
            offset = offset.checked_rem_euclid(dimension.stride?)?;
            let is_past = dimension.upper.is_some_and(|upper| subscripts[at] > upper);
            (!is_past || at + 1 == self.dimensions.len()).then_some(())?;
        }
        (offset < self.element_size).then_some((subscripts, offset))
    }
}

/// Writes the bounds as a declaration has them: `(1:5,-1:1)`.
impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |it: &Dimension| match it.upper {
            Some(upper) => format!("{}:{upper}", it.lower),
            None => format!("{}:*", it.lower),
        };
        write!(f, "({})", self.dimensions.iter().map(text).collect::<Vec<_>>().join(","))
    }
}

/// Where gfortran puts a variable of a common block, after those that have this `end`. Its debug
/// information often does not say. The variable is a number, or an array of numbers, of this `size`.
pub fn offset_in_common_block(end: u64, size: u64) -> Option<u64> {
    end.checked_next_multiple_of(1 << size.trailing_zeros().min(3))
}

/// The name in its module of what gfortran calls `symbol`, such as `dt` for `__solver_MOD_dt`.
pub fn name_in_module(symbol: &str) -> Option<&str> {
    Some(symbol.strip_prefix("__")?.split_once("_MOD_")?.1)
}

/// The last dimension in which two elements differ, or else the first.
fn widest_dimension(first: &[i64], last: &[i64]) -> usize {
    first.iter().zip(last).rposition(|(first, last)| first != last).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reals(bounds: &[(i64, Option<i64>)]) -> Option<Bounds> {
        let dimension = |&(lower, upper)| Dimension { lower, upper, stride: None };
        Bounds::new(4, bounds.iter().map(dimension).collect())
    }

    #[test]
    fn an_element_has_the_arrays_own_subscripts() {
        let array = reals(&[(1, Some(5)), (-1, Some(1))]).unwrap();
        assert_eq!(array.element(9), Some(("(3,-1)".into(), 1)));
        assert_eq!(array.element(60), Some(("(1,2)".into(), 0)));
        assert_eq!(array.element(-4), Some(("(5,-2)".into(), 0)));
    }

    #[test]
    fn a_section_is_written_only_if_it_is_just_those_bytes() {
        let array = reals(&[(1, Some(5)), (0, Some(3))]).unwrap();
        for (bytes, section) in [
            (0..80, Some("")),
            (0..60, Some("(:,0:2)")),
            (20..40, Some("(:,1)")),
            (24..36, Some("(2:4,1)")),
            (24..28, Some("(2:2,1)")),
            (0..100, Some("(:,0:4)")),
            (0..24, None),
            (0..6, None),
            (8..8, None),
        ] {
            assert_eq!(array.section(&bytes).as_deref(), section, "{bytes:?}");
        }
    }

    #[test]
    fn a_section_grows_to_whole_columns_but_not_past_the_array() {
        let array = reals(&[(1, Some(5)), (0, Some(3))]).unwrap();
        assert_eq!(array.around(&(0..21)), Some(0..40));
        assert_eq!(array.around(&(25..30)), Some(24..32));
        assert_eq!([array.around(&(0..81)), array.around(&(-4..8))], [None, None]);
    }

    #[test]
    fn only_the_last_extent_may_be_unknown() {
        let assumed_size = reals(&[(1, Some(2)), (1, None)]).unwrap();
        assert_eq!(assumed_size.section(&(0..24)).as_deref(), Some("(:,1:3)"));
        assert_eq!(reals(&[(1, None), (1, Some(2))]), None);
    }

    #[test]
    fn a_descriptor_gives_its_strides() {
        let read = |stride: i64| {
            let words = [0x1000, 0, 8, 1 << 32, 8, stride, -2, 2];
            Bounds::of_descriptor(&words.map(i64::to_ne_bytes).concat())
        };
        let every_other = read(2).unwrap();
        assert_eq!(every_other.element(32), Some(("(0)".into(), 0)));
        assert_eq!((every_other.element(8), every_other.size()), (None, Some(72)));
        assert_eq!([read(-1), read(i64::MAX), Bounds::of_descriptor(&[0; 64])], [None, None, None]);
    }
}
