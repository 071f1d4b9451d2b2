//! Calling a kernel: the host's half and the device's half.
//!
//! The variables of an offload are the arguments, then the kernel's offset in the executable, then
//! its result. The device first calls an *entry*, which unpacks them and calls the kernel. The
//! entry is an instance of [`entry`] for the arguments' types.

use std::sync::Arc;

use bytemuck::{Pod, bytes_of, bytes_of_mut};
use offsim_domain::intel::{Direction, Parameter};
use offsim_domain::operation::Operation;
use offsim_domain::wire::{ReplyWriter, VarReader, WireError};
use offsim_domain::{HostAddr, Span};
use offsim_runtime_host::intel::describe_parameters;
use offsim_runtime_sink::Stopwatch;

use crate::argument::Vars;
use crate::executable::{function_at, offset_of};
use crate::{Argument, Error};

/// A tuple of up to 14 [`Argument`]s. One argument is written `(argument,)`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of a kernel's arguments",
    note = "write one argument as `(argument,)`, and wrap slices in `input`, `output` or `inout`"
)]
pub trait Arguments: Sized + sealed::Tuple {
    /// The function that takes these arguments, and returns `R`.
    type Kernel<R>: Copy;

    #[doc(hidden)]
    fn address_of<R>(kernel: Self::Kernel<R>) -> *const ();
}

mod sealed {
    use super::{Error, Stopwatch, VarReader, Vars, WireError};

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

/// The host's half: calls `offload` with the entry and the variables. `result` is the memory for an
/// `R`. Returns what `offload` returns, and the number of bytes sent that are not the user's
/// traffic.
///
/// The variables that go in by value live until `offload` returns, and the others for as long as
/// the arguments' borrows. All are `Pod`, so any bytes that come back are valid.
#[inline]
pub(crate) fn describe<A: Arguments, R: Pod, T>(
    observed_at: Option<&std::panic::Location<'_>>,
    mut arguments: A,
    kernel: A::Kernel<R>,
    result: Span<HostAddr>,
    offload: impl FnOnce(
        Option<&Arc<Operation>>,
        u64,
        &[Parameter<'_>],
    ) -> Result<T, offsim_runtime_host::Error>,
) -> Result<(T, u64), Error> {
    let entry: Entry = entry::<A, R>;
    let (entry, kernel) = (offset_of(entry as *const ())?, offset_of(A::address_of(kernel))?);
    let mut vars = Vars::default();
    arguments.describe(&mut vars)?;
    vars.push_overhead(&kernel);
    vars.push(Parameter::Data { span: result, direction: Direction::Out });
    let name = |position| vars.argument_of(position).map(|it| format!("argument {it}"));
    let operation = observed_at.map(|place| {
        let mut operation = describe_parameters(place.into(), &vars.list, name);
        operation.overhead = vars.overhead;
        Arc::new(operation)
    });
    offload(operation.as_ref(), entry, &vars.list).map(|value| (value, vars.overhead)).map_err(
        |error| {
            Error::from(&error).in_argument(error.item().and_then(|item| vars.argument_of(item)))
        },
    )
}

/// The device's half.
///
/// # Safety
/// The variables must come from [`describe`] with the same `A` and `R`.
unsafe fn entry<A: Arguments, R: Pod>(
    vars: &mut VarReader<'_>,
    reply: &mut ReplyWriter<'_>,
    stopwatch: &mut Stopwatch,
) -> Result<(), WireError> {
    // SAFETY: `describe` wrote these variables for an `A`, and then the offset of an
    // `A::Kernel<R>`.
    let result: R = unsafe { A::call(vars, stopwatch) }?;
    reply.result(bytes_of(&result))
}

#[inline]
fn next_kernel(vars: &mut VarReader<'_>) -> Result<*const (), WireError> {
    let mut offset = 0u64;
    vars.value(bytes_of_mut(&mut offset))?;
    Ok(function_at(offset))
}

macro_rules! tuples {
    ($($name:ident $position:tt),*) => {
        impl<$($name: Argument),*> Arguments for ($($name,)*) {
            type Kernel<R> = for<'device> fn($($name::Parameter<'device>),*) -> R;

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

/// Calls [`tuples`] with every prefix of its list.
macro_rules! all_tuples {
    ([$($done:tt)*]) => { tuples!($($done)*); };
    ([$($name:ident $position:tt),*] $next:ident $at:tt $($rest:tt)*) => {
        tuples!($($name $position),*);
        all_tuples!([$($name $position,)* $next $at] $($rest)*);
    };
}

all_tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13);
