//! Implementing a trait for tuples of each length.

/// Calls the macro `$each` for each length from 0 to 14. It gets two names for types and the
/// position, for each element.
macro_rules! for_each_tuple {
    ($each:ident) => {
        $crate::tuples::for_each_tuple!(
            $each []
            T0 A0 0 T1 A1 1 T2 A2 2 T3 A3 3 T4 A4 4 T5 A5 5 T6 A6 6
            T7 A7 7 T8 A8 8 T9 A9 9 T10 A10 10 T11 A11 11 T12 A12 12 T13 A13 13
        );
    };
    ($each:ident [$($done:tt)*]) => { $each!($($done)*); };
    (
        $each:ident [$($first:ident $second:ident $position:tt),*]
        $t:ident $a:ident $at:tt $($rest:tt)*
    ) => {
        $each!($($first $second $position),*);
        $crate::tuples::for_each_tuple!($each [$($first $second $position,)* $t $a $at] $($rest)*);
    };
}
pub(crate) use for_each_tuple;
