//! The routines of libgfortran that use a program's data, each with its effects.
//!
//! That library is not instrumented. A routine's effects are taken in before it runs, as those of a
//! load or a store are. A name that one release lacks does no harm, since nothing calls it.

use super::call::stand_in;
use super::effects::Data::{All, AllIf, Masked, Number, Reshaped, Selected, Shifted, Text, Value};
use super::effects::Effect::{self, Copies, Loads, Stores};

/// Stands in for each routine whose name is made of one word from each list, after `_gfortran_`.
macro_rules! routines {
    ($($([$($word:literal)*])+ => $effects:expr;)*) => {
        $(routines!(@each "_gfortran_", $effects; $([$($word)*])+);)*
    };
    (@each $name:expr, $effects:expr;) => {
        stand_in!($name, |call| for effect in const { &$effects } {
            // SAFETY: the list below gives each routine the effects that its prototype has, and the
            // program passes a routine the arguments that it takes.
            unsafe { effect.take_in(call) };
        });
    };
    (@each $name:expr, $effects:expr; [] $($rest:tt)*) => {};
    (@each $name:expr, $effects:expr; [$first:literal $($other:literal)*] $($rest:tt)*) => {
        routines!(@each concat!($name, $first), $effects; $($rest)*);
        routines!(@each $name, $effects; [$($other)*] $($rest)*);
    };
}

/// An intrinsic's result. It has no memory yet if the routine is to allocate it.
const RESULT: Effect = Stores(All(0));

/// The effects of `eoshift` by a scalar of `kind` bytes.
const fn shift(kind: u64) -> [Effect; 2] {
    [Copies(Shifted { array: 1, amount: 2, dimension: 4, kind }), RESULT]
}

// The items of `read`, `write` and `print`.
routines! {
    ["transfer_"] ["integer" "unsigned" "logical" "real" "real128"]
        => [Stores(Number { at: 1, kind: 2, parts: 1 })];
    ["transfer_"] ["integer" "unsigned" "logical" "real" "real128"] ["_write"]
        => [Loads(Number { at: 1, kind: 2, parts: 1 })];
    ["transfer_complex"] ["" "128"] => [Stores(Number { at: 1, kind: 2, parts: 2 })];
    ["transfer_complex"] ["" "128"] ["_write"] => [Loads(Number { at: 1, kind: 2, parts: 2 })];
    ["transfer_character"] => [Stores(Text { at: 1, len: 2 })];
    ["transfer_character_write"] => [Loads(Text { at: 1, len: 2 })];
    ["transfer_array"] => [Stores(All(1))];
    ["transfer_array_write"] => [Loads(All(1))];
}

// The intrinsics that move elements.
routines! {
    ["pack"] => [Loads(All(2)), Copies(Masked(1, 2)), RESULT];
    ["pack_s"] => [Copies(AllIf(1, 2)), RESULT];
    ["unpack0" "unpack1"] => [Loads(All(2)), Copies(Selected(1, 2)), RESULT];
    ["cshift0_" "cshift1_"] ["1" "2" "4" "8"] => [Copies(All(1)), RESULT];
    ["eoshift0_4" "eoshift2_4"] => shift(4);
    ["eoshift0_8" "eoshift2_8"] => shift(8);
    ["eoshift1_" "eoshift3_"] ["4" "8"] => [RESULT];
    ["spread"] => [Copies(All(1)), RESULT];
    ["spread_scalar"] => [RESULT];
    ["reshape"] ["" "_4" "_8" "_16" "_r4" "_r8" "_r10" "_r16" "_c4" "_c8" "_c10" "_c16"]
        => [Copies(Reshaped(1, 2)), RESULT];
}

/// Wraps the intrinsics that compute with numbers, for each `$type`.
macro_rules! reductions {
    ($($type:literal)*) => {
        routines! {
            ["matmul_"] [$($type)*] => [Loads(All(1)), Loads(All(2)), RESULT];
            ["sum_" "product_" "findloc0_" "findloc1_"] [$($type)*] => [Loads(All(1)), RESULT];
            ["msum_" "mproduct_"] [$($type)*] => [Loads(All(3)), Loads(Masked(1, 3)), RESULT];
            ["ssum_" "sproduct_"] [$($type)*] => [Loads(AllIf(1, 3)), RESULT];
        }
    };
}

reductions!("i1" "i2" "i4" "i8" "r4" "r8" "r10" "r16" "c4" "c8" "c10" "c16");

/// Wraps the intrinsics that compare numbers, for each `$type`.
macro_rules! extremes {
    ($($type:literal)*) => {
        routines! {
            ["min" "max"] ["val_" "loc0_4_" "loc0_8_" "loc1_4_" "loc1_8_"] [$($type)*]
                => [Loads(All(1)), RESULT];
            ["mmin" "mmax"] ["val_" "loc1_4_" "loc1_8_"] [$($type)*]
                => [Loads(All(3)), Loads(Masked(1, 3)), RESULT];
            ["mmin" "mmax"] ["loc0_4_" "loc0_8_"] [$($type)*]
                => [Loads(All(2)), Loads(Masked(1, 2)), RESULT];
            ["smin" "smax"] ["val_"] [$($type)*] => [Loads(AllIf(1, 3)), RESULT];
        }
    };
}

extremes!("i1" "i2" "i4" "i8" "r4" "r8" "r10" "r16");

routines! {
    ["norm2_"] ["r4" "r8" "r10" "r16"] => [Loads(All(1)), RESULT];
    ["iall_" "iany_" "iparity_"] ["i1" "i2" "i4" "i8"] => [Loads(All(1)), RESULT];
    ["all_" "any_" "parity_"] ["l1" "l2" "l4" "l8"] => [Loads(All(1)), RESULT];
    ["count_"] ["1" "2" "4" "8"] ["_l"] => [Loads(All(1)), RESULT];
    ["matmul_"] ["l4" "l8"] => [Loads(All(1)), Loads(All(2)), RESULT];
}

// Random numbers, which are the same in each run if the seed is, and strings.
routines! {
    ["arandom_"] ["r4" "r8" "r10" "r16"] => [Stores(All(0))];
    ["random_r4"] => [Stores(Value { at: 0, len: 4 })];
    ["random_r8"] => [Stores(Value { at: 0, len: 8 })];
    ["compare_string" "string_index" "string_scan" "string_verify"]
        => [Loads(Text { at: 1, len: 0 }), Loads(Text { at: 3, len: 2 })];
    ["string_len_trim"] => [Loads(Text { at: 1, len: 0 })];
    ["string_trim"] => [Loads(Text { at: 3, len: 2 })];
    ["concat_string"] => [Copies(Text { at: 3, len: 2 }), Copies(Text { at: 5, len: 4 })];
    ["adjustl" "adjustr"] => [Loads(Text { at: 2, len: 1 }), Stores(Text { at: 0, len: 1 })];
}
