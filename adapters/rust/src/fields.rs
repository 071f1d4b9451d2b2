//! Arguments that are the user's own structs and enums.

use std::marker::PhantomData;

use offsim_domain::wire::{VarReader, WireError};

use crate::argument::{Sealed, Vars};
use crate::{Argument, Error, IntoArgument};

/// A type that travels as its fields. The derive macros implement this, with `G` as the arguments
/// that the struct's type parameters stand for.
///
/// No implementation can be unsound, since the kernel gets only what safe code makes of arguments.
pub trait Fields<G> {
    /// The fields, as one argument.
    type Sent;
    /// What a kernel gets for that argument.
    type Received<'device>;
    /// The struct, as a kernel gets it.
    type Parameter<'device>;

    /// Takes the struct apart.
    fn send(self) -> Self::Sent;

    /// Puts the struct together.
    fn receive(fields: Self::Received<'_>) -> Self::Parameter<'_>;
}

/// Returns a field, which must have the same type in a kernel. A field that cannot be passed is then
/// an error where it is declared, and not at each offload.
#[inline]
pub fn check_field<'device, T, A>(field: T) -> T
where
    T: IntoArgument<A>,
    A: Argument<Parameter<'device> = T>,
{
    field
}

/// The struct `S`, as the argument `A` that has its fields.
#[derive(Debug)]
#[allow(unreachable_pub, reason = "it is a public trait's parameter")]
pub struct Struct<S, G, A>(A, PhantomData<fn() -> (S, G)>);

#[diagnostic::do_not_recommend]
impl<S: Fields<G, Sent: IntoArgument<A>>, G, A> IntoArgument<Struct<S, G, A>> for S {
    #[inline]
    fn into_argument(self) -> Struct<S, G, A> {
        Struct(self.send().into_argument(), PhantomData)
    }
}

impl<S, G, A> Sealed for Struct<S, G, A> {}

impl<S: Fields<G>, G, A> Argument for Struct<S, G, A>
where
    A: for<'device> Argument<Parameter<'device> = S::Received<'device>>,
{
    type Parameter<'device> = S::Parameter<'device>;
    type Borrowed = A::Borrowed;

    #[inline]
    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        self.0.describe(vars)
    }

    #[inline]
    unsafe fn receive<'device>(
        vars: &mut VarReader<'_>,
    ) -> Result<Self::Parameter<'device>, WireError> {
        // SAFETY: `describe` added the variables of an `A`, and their offload lasts for `'device`.
        Ok(S::receive(unsafe { A::receive(vars) }?))
    }
}
