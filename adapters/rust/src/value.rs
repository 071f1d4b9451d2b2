//! What a kernel can return.
//!
//! A value comes back as a `Pod` of a fixed size, so the host can make room for it beforehand, and
//! any bytes that a device sends are a valid value.

use bytemuck::{Pod, Zeroable};

/// Something that a kernel can return: a [`Pod`] value, a `bool`, an enum or a struct that
/// [derives](macro@crate::Value) this, or an `Option`, a `Result` or a tuple of values.
///
/// `M` only keeps the implementations apart. The compiler infers it.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot return `{Self}`",
    note = "it can return a `Pod` value, a `bool`, or an `Option`, a `Result` or a tuple of those",
    note = "an enum or a struct of your own needs `#[derive(offsim::Value)]`",
    note = "to bring an array back, pass it as `output(…)`"
)]
pub trait Value<M>: 'static {
    #[doc(hidden)]
    type Encoded: Pod;

    #[doc(hidden)]
    fn encode(self) -> Self::Encoded;

    #[doc(hidden)]
    fn decode(encoded: Self::Encoded) -> Self;
}

/// Says that `R` is a [`Value`], whatever `Self` is.
///
/// Programs name both type parameters of an offload, as in `offload::<_, ()>`, so it cannot have a
/// third for `M`. Only `impl Trait` in an argument's type is not counted. A bound on an associated
/// type of that argument may hold one, and this trait passes it on to `R`.
#[allow(unreachable_pub, reason = "it is a public method's bound")]
pub trait Returns<R, M> {
    type Encoded: Pod;

    fn encode(value: R) -> Self::Encoded;

    fn decode(bytes: &[u8]) -> R;
}

impl<C, R: Value<M>, M> Returns<R, M> for C {
    type Encoded = R::Encoded;

    #[inline]
    fn encode(value: R) -> R::Encoded {
        value.encode()
    }

    #[inline]
    fn decode(bytes: &[u8]) -> R {
        R::decode(bytemuck::pod_read_unaligned(bytes))
    }
}

/// Two encoded values, with no padding.
#[derive(Clone, Copy)]
#[repr(C, packed)]
#[allow(unreachable_pub, missing_debug_implementations, reason = "it is a hidden type's value")]
pub struct Pair<A, B>(A, B);

// SAFETY: the struct has only its two fields, and zeros are a valid value of each.
unsafe impl<A: Zeroable, B: Zeroable> Zeroable for Pair<A, B> {}

// SAFETY: the struct is packed, so each of its bytes belongs to one of the fields, which are `Pod`.
unsafe impl<A: Pod, B: Pod> Pod for Pair<A, B> {}

#[diagnostic::do_not_recommend]
impl<T: Pod> Value<()> for T {
    type Encoded = T;

    #[inline]
    fn encode(self) -> T {
        self
    }

    #[inline]
    fn decode(encoded: T) -> T {
        encoded
    }
}

#[diagnostic::do_not_recommend]
impl Value<bool> for bool {
    type Encoded = u8;

    #[inline]
    fn encode(self) -> u8 {
        self.into()
    }

    #[inline]
    fn decode(encoded: u8) -> bool {
        encoded != 0
    }
}

#[diagnostic::do_not_recommend]
impl<T: Value<M>, M> Value<Option<M>> for Option<T> {
    type Encoded = Pair<u8, T::Encoded>;

    #[inline]
    fn encode(self) -> Self::Encoded {
        self.map_or_else(Pair::zeroed, |value| Pair(1, value.encode()))
    }

    #[inline]
    fn decode(Pair(is_some, value): Self::Encoded) -> Self {
        (is_some != 0).then(|| T::decode(value))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Value<M>, E: Value<N>, M, N> Value<Result<M, N>> for Result<T, E> {
    type Encoded = Pair<u8, Pair<T::Encoded, E::Encoded>>;

    #[inline]
    fn encode(self) -> Self::Encoded {
        match self {
            Ok(value) => Pair(1, Pair(value.encode(), Zeroable::zeroed())),
            Err(error) => Pair(0, Pair(Zeroable::zeroed(), error.encode())),
        }
    }

    #[inline]
    fn decode(Pair(is_ok, Pair(value, error)): Self::Encoded) -> Self {
        if is_ok == 0 { Err(E::decode(error)) } else { Ok(T::decode(value)) }
    }
}

/// A tuple is its first element, and then the tuple of the others. The empty one is `Pod`.
macro_rules! tuples {
    () => {};
    ($first:ident $m:ident $at:tt $(, $other:ident $n:ident $position:tt)*) => {
        #[diagnostic::do_not_recommend]
        #[allow(non_snake_case, reason = "each element is named after its type")]
        impl<$first: Value<$m>, $m, $($other: Value<$n>, $n),*> Value<($m, $($n,)*)>
            for ($first, $($other,)*)
        {
            type Encoded = Pair<$first::Encoded, <($($other,)*) as Value<($($n,)*)>>::Encoded>;

            #[inline]
            fn encode(self) -> Self::Encoded {
                Pair(self.0.encode(), Value::<($($n,)*)>::encode(($(self.$position,)*)))
            }

            #[inline]
            fn decode(Pair(first, others): Self::Encoded) -> Self {
                let ($($other,)*) = Value::<($($n,)*)>::decode(others);
                ($first::decode(first), $($other,)*)
            }
        }
    };
}

crate::tuples::for_each_tuple!(tuples);
