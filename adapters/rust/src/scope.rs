//! Offloads that borrow their data while the host goes on.

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};

use bytemuck::Pod;
use offsim_linux::sync::Mutex;

use crate::kernel::describe;
use crate::signal::Unfinished;
use crate::{Arguments, Error, Signal, Stream};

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
    let scope = Scope { offloads: Mutex::default(), lifetimes: PhantomData };
    let result = catch_unwind(AssertUnwindSafe(|| body(&scope)));
    let offloads = std::mem::take(&mut *scope.offloads.lock());
    let waited = offloads.iter().map(|(offload, _)| offload.finish()).fold(Ok(()), Result::and);
    let result = result.unwrap_or_else(|panic| resume_unwind(panic));
    for (offload, _) in &offloads {
        offload.pass_on_panic();
    }
    result.and_then(|value| waited.map(|()| value))
}

/// The offloads of one call of [`scope()`].
#[derive(Debug)]
pub struct Scope<'scope, 'env: 'scope> {
    /// Each offload keeps its stream alive, since dropping a stream waits for its offloads.
    offloads: Mutex<Vec<(Unfinished, Stream)>>,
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
    #[track_caller]
    pub fn offload<A: Arguments + 'scope, R: Pod + Send>(
        &'scope self,
        stream: &Stream,
        arguments: A,
        kernel: A::Kernel<R>,
    ) -> Result<Signal<R>, Error> {
        let place = Location::caller();
        let signal = Signal::new(stream, place, |result| {
            describe(
                stream.device.observed_at(place),
                arguments,
                kernel,
                result,
                |operation, entry, vars| {
                    // SAFETY: `describe` pairs these variables with the entry for their types. What
                    // they borrow lives for `'scope`, and the scope keeps the result's memory alive
                    // and waits for the offload before `'scope` ends.
                    unsafe { stream.queue.offload(operation, Some(entry), vars) }
                },
            )
        })?;
        let mut offloads = self.offloads.lock();
        // Pruning only when the list is full keeps its cost constant for each offload.
        if offloads.len() == offloads.capacity() {
            offloads.retain(|(offload, _)| offload.is_needed());
            let len = offloads.len();
            offloads.reserve(len);
        }
        offloads.push((signal.unfinished(), stream.clone()));
        Ok(signal)
    }
}
