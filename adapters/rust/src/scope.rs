//! Offloads that borrow their data while the host goes on.

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

use offsim_linux::sync::Mutex;

use crate::kernel::launch;
use crate::pending::Pending;
use crate::value::Returns;
use crate::{Arguments, Error, IntoArguments, Signal, Stream};

/// Lets `body` queue offloads that borrow from outside it, and waits for them all.
///
/// As with [`std::thread::scope`], the borrows last until the scope ends, so nothing can touch or
/// free data that is in flight, even if a signal is dropped or forgotten. If `body` succeeds, the
/// result is the first failure that no signal has reported.
///
/// ```
/// use offsim::{Runtime, inout};
///
/// let device = Runtime::new()?.device(0)?;
/// let streams = [device.stream()?, device.stream()?];
/// let mut values = [1, 2, 3, 4];
/// offsim::scope(|scope| {
///     for (stream, half) in streams.iter().zip(values.chunks_mut(2)) {
///         scope.offload(stream, (inout(half),), |half| half.reverse())?;
///     }
///     Ok(())
/// })?;
/// assert_eq!(values, [2, 1, 4, 3]);
/// # Ok::<(), offsim::Error>(())
/// ```
///
/// Data stays borrowed even if its signal is forgotten:
///
/// ```compile_fail,E0506
/// # let stream = offsim::Runtime::new().unwrap().device(0).unwrap().stream().unwrap();
/// let mut values = [1, 2];
/// offsim::scope(|scope| {
///     std::mem::forget(scope.offload(&stream, (offsim::inout(&mut values),), |_| ()));
///     values[0] = 5;
///     Ok(())
/// });
/// ```
///
/// And it must outlive the scope:
///
/// ```compile_fail,E0597
/// # let stream = offsim::Runtime::new().unwrap().device(0).unwrap().stream().unwrap();
/// offsim::scope(|scope| {
///     let values = vec![1, 2];
///     scope.offload(&stream, (offsim::input(&values),), |_| ())?;
///     Ok(())
/// });
/// ```
pub fn scope<'env, T>(
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T, Error>,
) -> Result<T, Error> {
    try_scope(body)
}

/// Does as [`scope()`], for a `body` that has an error type of its own.
///
/// ```
/// use offsim::{Runtime, input};
///
/// fn count_vowels(path: &str) -> Result<usize, Box<dyn std::error::Error>> {
///     let (stream, vowels) = (Runtime::new()?.device(0)?.stream()?, *b"aeiou");
///     offsim::try_scope(|scope| {
///         let text = stream.device().buffer_from(&std::fs::read(path)?)?;
///         let count = scope.offload(&stream, (&text, input(&vowels)), |text, vowels| {
///             text.iter().filter(|byte| vowels.contains(byte)).count()
///         })?;
///         Ok(count.wait()?)
///     })
/// }
///
/// assert!(count_vowels("no such file").unwrap_err().is::<std::io::Error>());
/// ```
pub fn try_scope<'env, T, E: From<Error>>(
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T, E>,
) -> Result<T, E> {
    let scope = Scope { offloads: Mutex::default(), lifetimes: PhantomData };
    let result = catch_unwind(AssertUnwindSafe(|| body(&scope)));
    let offloads = std::mem::take(&mut *scope.offloads.lock());
    let waited = offloads.finish();
    let result = result.unwrap_or_else(|panic| resume_unwind(panic));
    offloads.pass_on_panic();
    let value = result?;
    waited?;
    Ok(value)
}

/// The offloads of one call of [`scope()`] or [`try_scope`].
#[derive(Debug)]
pub struct Scope<'scope, 'env: 'scope> {
    /// Each offload keeps its stream alive, since dropping a stream waits for its offloads.
    offloads: Mutex<Pending<Stream>>,
    /// Both lifetimes are invariant. Otherwise a borrow could be shortened to end before the scope
    /// does.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    /// Queues an offload on `stream`, and returns at once. In other respects it works like
    /// [`Device::offload`](crate::Device::offload).
    ///
    /// A wrong argument and a full device are reported now. The offload's device memory is taken
    /// now too, so wait for earlier signals to bound it.
    ///
    /// The host's arrays stay borrowed until the scope ends. A [`Buffer`](crate::Buffer) or a
    /// [`Resident`](crate::Resident) is borrowed only for this call, so the next offload can have it
    /// too.
    #[track_caller]
    pub fn offload<A: Arguments<Borrowed: 'scope>, R: 'static>(
        &'scope self,
        stream: &Stream,
        arguments: impl IntoArguments<A, Call: Returns<R, impl Sized>>,
        kernel: A::Kernel<R>,
    ) -> Result<Signal<R>, Error> {
        // SAFETY: what the arguments borrow lives for `'scope`, and the scope waits for the offload
        // before that ends.
        let signal = unsafe { stream.launch(Location::caller(), launch(arguments, kernel)) }?;
        Ok(self.add(stream, signal))
    }

    /// Has the scope wait for an offload.
    pub(crate) fn add<R: 'static>(&self, stream: &Stream, signal: Signal<R>) -> Signal<R> {
        self.offloads.lock().push(signal.unfinished(), stream.clone());
        signal
    }
}
