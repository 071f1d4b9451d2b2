//! Calling a kernel: the host's half and the device's half.
//!
//! The variables of an offload are the arguments, then the kernel's offset in the executable, then
//! its result. The device first calls an *entry*, which unpacks them and calls the kernel. The
//! entry is an instance of [`entry`] for the arguments' types.

use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use bytemuck::{Pod, bytes_of, bytes_of_mut};
use offsim_backend::Port;
use offsim_domain::intel::{Direction, Parameter};
use offsim_domain::operation::Operation;
use offsim_domain::wire::{ReplyWriter, VarReader, WireError};
use offsim_domain::{HostAddr, Span};
use offsim_runtime_host::intel::describe_parameters;
use offsim_runtime_host::{Device, Error as RuntimeError};
use offsim_runtime_sink::Stopwatch;

use crate::argument::Vars;
use crate::executable::{function_at, offset_of};
use crate::value::Returns;
use crate::{Argument, Error, IntoArgument};

/// A tuple of up to 14 things that [can be passed](trait@IntoArgument) to a kernel, which is
/// converted to the [`Arguments`] `A`. One argument is written `(argument,)`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a tuple of a kernel's arguments")]
pub trait IntoArguments<A> {
    /// A type on which an offload can put the bound that its kernel returns a
    /// [`Value`](trait@crate::Value).
    type Call;

    #[doc(hidden)]
    fn into_arguments(self) -> A;
}

// With this step between, the compiler has inferred all of `A` before it works out the kernel's type.
// Without it, a call by path, such as `Device::offload(&device, …)`, does not compile.
impl<T: sealed::Convert<A>, A> IntoArguments<A> for T {
    type Call = ();

    #[inline]
    fn into_arguments(self) -> A {
        self.convert()
    }
}

/// A tuple of up to 14 [`Argument`]s. One argument is written `(argument,)`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of a kernel's arguments",
    note = "write one argument as `(argument,)`, and wrap slices in `input`, `output` or `inout`"
)]
pub trait Arguments: Sized + sealed::Tuple + sealed::Convert<Self> {
    /// The function that takes these arguments, and returns `R`.
    type Kernel<R>: Copy;

    /// The host's memory that a queued offload [goes on using](Argument::Borrowed).
    type Borrowed;

    #[doc(hidden)]
    fn address_of<R>(kernel: Self::Kernel<R>) -> *const ();
}

mod sealed {
    use super::{Error, Stopwatch, VarReader, Vars, WireError};

    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not a tuple of a kernel's arguments",
        note = "write one argument as `(argument,)`, and a slice as `input(…)`, `output(…)` or \
            `inout(…)`"
    )]
    pub trait Convert<A> {
        fn convert(self) -> A;
    }

    pub trait Tuple {
        fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error>;

        /// Reads the arguments, and calls the kernel whose offset follows them.
        ///
        /// # Safety
        /// `vars` must hold what the host described for a tuple of this type, and then the offset
        /// of a kernel that takes it and returns `R`.
        unsafe fn call<R>(
            vars: &mut VarReader<'_>,
            stopwatch: &mut Stopwatch,
        ) -> Result<R, WireError>;
    }
}

pub(crate) type Entry =
    unsafe fn(&mut VarReader<'_>, &mut ReplyWriter<'_>, &mut Stopwatch) -> Result<(), WireError>;

/// A kernel and its arguments, ready to be offloaded. It returns an `R`, which travels as an `E`.
pub(crate) struct Launch<A, R, E> {
    arguments: A,
    kernel: *const (),
    entry: Entry,
    /// Makes the kernel's value from the bytes of an `E`.
    pub(crate) decode: fn(&[u8]) -> R,
    encoded: PhantomData<E>,
}

#[inline]
pub(crate) fn launch<A: Arguments, R, M, I: IntoArguments<A, Call: Returns<R, M>>>(
    arguments: I,
    kernel: A::Kernel<R>,
) -> Launch<A, R, <I::Call as Returns<R, M>>::Encoded> {
    Launch {
        arguments: arguments.into_arguments(),
        kernel: A::address_of(kernel),
        entry: entry::<A, R, M, I::Call>,
        decode: I::Call::decode,
        encoded: PhantomData,
    }
}

impl<A: Arguments, R, E: Pod> Launch<A, R, E> {
    /// The host's half: calls `offload` with the entry and the variables. `result` is the memory for
    /// an `E`. Returns what `offload` returns, and the number of bytes sent that are not the user's
    /// traffic.
    ///
    /// The variables that go in by value live until `offload` returns, and the host's arrays for as
    /// long as `A::Borrowed`. All are `Pod`, so any bytes that come back are valid.
    #[inline]
    pub(crate) fn describe<T>(
        mut self,
        device: &Device<Port>,
        place: &'static Location<'static>,
        result: Span<HostAddr>,
        offload: impl FnOnce(Option<&Arc<Operation>>, u64, &Vars<'_>) -> Result<T, RuntimeError>,
    ) -> Result<(T, u64), Error> {
        let (entry, kernel) = (offset_of(self.entry as *const ())?, offset_of(self.kernel)?);
        let mut vars = Vars::new(device, place);
        self.arguments.describe(&mut vars)?;
        vars.push_overhead(&kernel);
        vars.push(Parameter::Data { span: result, direction: Direction::Out });
        let name = |position| vars.argument_of(position).map(|it| format!("argument {it}"));
        let operation = device.is_observed().then(|| {
            let mut operation = describe_parameters(place.into(), &vars.list, name);
            operation.overhead = vars.overhead;
            Arc::new(operation)
        });
        let explain = |error: RuntimeError| {
            Error::from(&error).in_argument(error.item().and_then(|item| vars.argument_of(item)))
        };
        Ok((offload(operation.as_ref(), entry, &vars).map_err(explain)?, vars.overhead))
    }
}

/// The device's half.
///
/// # Safety
/// The variables must come from a [`Launch`] with the same `A` and `R`.
unsafe fn entry<A: Arguments, R, M, C: Returns<R, M>>(
    vars: &mut VarReader<'_>,
    reply: &mut ReplyWriter<'_>,
    stopwatch: &mut Stopwatch,
) -> Result<(), WireError> {
    // SAFETY: `describe` wrote these variables for an `A`, and then the offset of an
    // `A::Kernel<R>`.
    let result: R = unsafe { A::call(vars, stopwatch) }?;
    reply.result(bytes_of(&C::encode(result)))
}

#[inline]
fn next_kernel(vars: &mut VarReader<'_>) -> Result<*const (), WireError> {
    let mut offset = 0u64;
    vars.value(bytes_of_mut(&mut offset))?;
    Ok(function_at(offset))
}

macro_rules! tuples {
    ($($given:ident $name:ident $position:tt),*) => {
        #[allow(clippy::unused_unit, reason = "one of the tuples is empty")]
        impl<$($given: IntoArgument<$name>, $name),*> sealed::Convert<($($name,)*)>
            for ($($given,)*)
        {
            #[inline]
            fn convert(self) -> ($($name,)*) {
                ($(self.$position.into_argument(),)*)
            }
        }

        impl<$($name: Argument),*> Arguments for ($($name,)*) {
            type Kernel<R> = for<'device> fn($($name::Parameter<'device>),*) -> R;
            type Borrowed = ($($name::Borrowed,)*);

            #[inline]
            fn address_of<R>(kernel: Self::Kernel<R>) -> *const () {
                kernel as *const ()
            }
        }

        #[allow(unused_variables, clippy::let_unit_value, reason = "one of the tuples is empty")]
        impl<$($name: Argument),*> sealed::Tuple for ($($name,)*) {
            #[inline]
            fn describe<'a>(&'a mut self, vars: &mut Vars<'a>) -> Result<(), Error> {
                $(vars.push_argument(&mut self.$position)?;)*
                Ok(())
            }

            #[inline]
            unsafe fn call<R>(
                vars: &mut VarReader<'_>,
                stopwatch: &mut Stopwatch,
            ) -> Result<R, WireError> {
                // SAFETY: the host described these same argument types in this order, and then the
                // offset of a function of this `Kernel` type in the same executable. The kernel is
                // generic over the lifetime, so no reference outlives the call.
                unsafe {
                    let parameters = ($($name::receive(vars)?,)*);
                    let kernel: <Self as Arguments>::Kernel<R> =
                        std::mem::transmute(next_kernel(vars)?);
                    Ok(stopwatch.kernel(|| kernel($(parameters.$position),*)))
                }
            }
        }
    };
}

crate::tuples::for_each_tuple!(tuples);
