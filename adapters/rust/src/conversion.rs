//! Arguments that are made of others: `bool`, `Option`, `Result` and tuples.
//!
//! None of those can implement [`Argument`] itself. Every `Pod` type does, and the compiler must
//! allow for bytemuck making any of them `Pod` one day. So each is first converted to a type of this
//! module's, which the compiler infers.

use offsim_domain::wire::{VarReader, WireError};

use crate::argument::{Sealed, Vars};
use crate::{Argument, Error};

/// Something that can be passed to a kernel, once it is converted to the [`Argument`] `A`. The
/// compiler infers `A`, so a program never names it.
///
/// Every [`Argument`] implements this. So do `bool`, and an `Option`, a `Result` or a tuple of
/// anything that does. A struct can [derive](macro@crate::IntoArgument) it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "for a slice or a `Vec`, say which way it moves: write `input(…)`, `output(…)` or \
            `inout(…)`",
    note = "a struct must be `Pod`, or have `#[derive(offsim::IntoArgument)]`",
    note = "an enum must have `#[derive(offsim::Value)]`"
)]
pub trait IntoArgument<A> {
    #[doc(hidden)]
    fn into_argument(self) -> A;
}

#[diagnostic::do_not_recommend]
impl<A: Argument> IntoArgument<A> for A {
    #[inline]
    fn into_argument(self) -> A {
        self
    }
}

/// A `bool`, as one byte.
#[derive(Debug)]
#[allow(unreachable_pub, reason = "it is a public trait's parameter")]
pub struct Flag(u8);

#[diagnostic::do_not_recommend]
impl IntoArgument<Flag> for bool {
    #[inline]
    fn into_argument(self) -> Flag {
        Flag(self.into())
    }
}

impl Sealed for Flag {}

impl Argument for Flag {
    type Parameter<'device> = bool;
    type Borrowed = ();

    #[inline]
    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        self.0.describe(vars)
    }

    #[inline]
    unsafe fn receive<'device>(
        vars: &mut VarReader<'_>,
    ) -> Result<Self::Parameter<'device>, WireError> {
        // SAFETY: the next variable is the byte that `describe` added.
        Ok(unsafe { u8::receive(vars) }? != 0)
    }
}

/// A `Result`, as a flag that says whether it is `Ok`, and then its contents.
#[derive(Debug)]
#[allow(unreachable_pub, reason = "it is a public trait's parameter")]
pub struct Either<A, B>(Flag, Result<A, B>);

#[diagnostic::do_not_recommend]
impl<T: IntoArgument<A>, E: IntoArgument<B>, A, B> IntoArgument<Either<A, B>> for Result<T, E> {
    #[inline]
    fn into_argument(self) -> Either<A, B> {
        Either(Flag(self.is_ok().into()), self.map(T::into_argument).map_err(E::into_argument))
    }
}

impl<A, B> Sealed for Either<A, B> {}

impl<A: Argument, B: Argument> Argument for Either<A, B> {
    type Parameter<'device> = Result<A::Parameter<'device>, B::Parameter<'device>>;
    type Borrowed = (A::Borrowed, B::Borrowed);

    #[inline]
    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        self.0.describe(vars)?;
        match &mut self.1 {
            Ok(value) => value.describe(vars),
            Err(error) => error.describe(vars),
        }
    }

    #[inline]
    unsafe fn receive<'device>(
        vars: &mut VarReader<'_>,
    ) -> Result<Self::Parameter<'device>, WireError> {
        // SAFETY: `describe` added the flag, and then the variables of the type that it names.
        unsafe {
            Ok(if Flag::receive(vars)? { Ok(A::receive(vars)?) } else { Err(B::receive(vars)?) })
        }
    }
}

/// An `Option`, as a `Result` whose error is nothing.
#[derive(Debug)]
#[allow(unreachable_pub, reason = "it is a public trait's parameter")]
pub struct Optional<A>(Either<A, ()>);

#[diagnostic::do_not_recommend]
impl<T: IntoArgument<A>, A> IntoArgument<Optional<A>> for Option<T> {
    #[inline]
    fn into_argument(self) -> Optional<A> {
        Optional(self.ok_or(()).into_argument())
    }
}

impl<A> Sealed for Optional<A> {}

impl<A: Argument> Argument for Optional<A> {
    type Parameter<'device> = Option<A::Parameter<'device>>;
    type Borrowed = A::Borrowed;

    #[inline]
    fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
        self.0.describe(vars)
    }

    #[inline]
    unsafe fn receive<'device>(
        vars: &mut VarReader<'_>,
    ) -> Result<Self::Parameter<'device>, WireError> {
        // SAFETY: `describe` added the variables of this `Either`.
        unsafe { Either::<A, ()>::receive(vars) }.map(Result::ok)
    }
}

/// A tuple that is one argument.
#[derive(Debug)]
#[allow(unreachable_pub, reason = "it is a public trait's parameter")]
pub struct Group<A>(A);

impl<A> Sealed for Group<A> {}

macro_rules! groups {
    () => {};
    ($($given:ident $argument:ident $position:tt),+) => {
        #[diagnostic::do_not_recommend]
        impl<$($given: IntoArgument<$argument>, $argument),+> IntoArgument<Group<($($argument,)+)>>
            for ($($given,)+)
        {
            #[inline]
            fn into_argument(self) -> Group<($($argument,)+)> {
                Group(($(self.$position.into_argument(),)+))
            }
        }

        impl<$($argument: Argument),+> Argument for Group<($($argument,)+)> {
            type Parameter<'device> = ($($argument::Parameter<'device>,)+);
            type Borrowed = ($($argument::Borrowed,)+);

            #[inline]
            fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
                $(self.0.$position.describe(vars)?;)+
                Ok(())
            }

            #[inline]
            unsafe fn receive<'device>(
                vars: &mut VarReader<'_>,
            ) -> Result<Self::Parameter<'device>, WireError> {
                // SAFETY: `describe` added the variables of these same types, in this order.
                unsafe { Ok(($($argument::receive(vars)?,)+)) }
            }
        }
    };
}

crate::tuples::for_each_tuple!(groups);
