//! Waiting for OpenACC's queues.

use std::ffi::c_int;

use offsim_linux::call::Arguments;
use offsim_runtime_host::openacc::Queue;

use crate::current_device::Choice;
use crate::library::fail;

/// `acc_async_sync`, which stands for no queue.
pub(super) const SYNCHRONOUS: c_int = -2;

/// The queue with this number, unless the number says to use none.
#[inline]
pub(super) fn queue(number: c_int) -> Option<Queue> {
    Queue::new(number).unwrap_or_else(|error| fail(error, |problem| problem))
}

/// Makes `waiter`, or else the caller, wait for `awaited`, or else for all queues.
fn wait(awaited: Option<Queue>, waiter: Option<Queue>) {
    if let Some((library, device)) = Choice::get().device() {
        library.wait(device, awaited, waiter).unwrap_or_else(|error| fail(error, |it| it));
    }
}

/// The next of a variadic function's arguments, which is an `int`.
///
/// # Safety
/// The caller has passed one more argument.
#[inline]
pub(super) unsafe fn take_int(arguments: &mut Arguments) -> c_int {
    // SAFETY: the argument is there.
    (unsafe { arguments.take() } as u32).cast_signed()
}

/// Carries out a `wait` clause, of a directive that goes to the queue `waiter`.
///
/// # Safety
/// The next `count` arguments are the clause's.
pub(super) unsafe fn wait_for_list(count: c_int, arguments: &mut Arguments, waiter: Option<Queue>) {
    for _ in 0..count {
        // SAFETY: the clause has this many arguments.
        match queue(unsafe { take_int(arguments) }) {
            // GCC passes this for a clause with no list.
            Some(Queue::DEFAULT) => wait(None, waiter),
            Some(awaited) => wait(Some(awaited), waiter),
            None => {}
        }
    }
}

offsim_linux::variadic!(GOACC_wait => wait_directive);

unsafe extern "C" fn wait_directive(mut arguments: Arguments) {
    // SAFETY: the compiler passes the directive's own queue, and a count with that many others.
    unsafe {
        match (queue(take_int(&mut arguments)), take_int(&mut arguments)) {
            (waiter, 0) => wait(None, waiter),
            (waiter, count) => wait_for_list(count, &mut arguments, waiter),
        }
    }
}

fn is_idle(queue: Option<Queue>) -> bool {
    let is_idle = Choice::get().device().is_none_or(|(library, device)| match &library.checker {
        Some(checker) => !checker.seems_busy(device.index(), queue.map(Queue::number)),
        None => library.queues.is_idle(device, queue),
    });
    // The program may go on as if it had waited.
    is_idle.then(|| wait(queue, None));
    is_idle
}

/// Defines routines that take integers, for C, and for Fortran, which passes them by reference.
macro_rules! routines {
    ($(fn $name:ident ($($parameter:ident),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: c_int),*) $(-> $result)? $body

        const _: () = {
            #[unsafe(export_name = concat!(stringify!($name), "_h_"))]
            extern "C" fn fortran($($parameter: &c_int),*) $(-> $result)? {
                $name($(*$parameter),*)
            }
        };
    )*};
}
pub(super) use routines;

routines! {
    fn acc_async_test(number) -> c_int {
        queue(number).is_none_or(|queue| is_idle(Some(queue))).into()
    }

    fn acc_async_test_all() -> c_int {
        is_idle(None).into()
    }

    fn acc_wait(number) {
        acc_wait_async(number, SYNCHRONOUS);
    }

    fn acc_wait_async(number, waiter) {
        if let Some(awaited) = queue(number) {
            wait(Some(awaited), queue(waiter));
        }
    }

    fn acc_wait_all() {
        wait(None, None);
    }

    fn acc_wait_all_async(waiter) {
        wait(None, queue(waiter));
    }
}

/// OpenACC 1.0's name for `acc_wait`.
#[unsafe(no_mangle)]
extern "C" fn acc_async_wait(number: c_int) {
    acc_wait(number);
}

/// OpenACC 1.0's name for `acc_wait_all`.
#[unsafe(no_mangle)]
extern "C" fn acc_async_wait_all() {
    acc_wait_all();
}
