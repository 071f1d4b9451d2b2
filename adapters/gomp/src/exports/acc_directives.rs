//! The entry points of OpenACC's directives.

use std::ffi::c_int;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use offsim_domain::openmp::{Modifiers, PointerAction};
use offsim_domain::source::Model;
use offsim_linux::call::Arguments;
use offsim_linux::variadic;
use offsim_openmp_shared::problem::Problem;
use offsim_runtime_host::openacc::Queue;
use offsim_runtime_host::openmp::Action;

use super::acc_queues::{queue, take_int, wait_for_list};
use crate::abi::{Kernel, Kind, MapArrays, RawItem};
use crate::current_device::{self, Choice};
use crate::directive::{Directive, launch};
use crate::items::Lifetime;
use crate::library::{Device, Library, abort, fail};
use crate::{empty_updates, regions};

/// The current device, unless that is the host or the directive's `if` clause is false. The flag for
/// that is the lowest bit of `flags`, which are inverted.
#[inline]
fn find_device(flags: c_int) -> Option<(&'static Library, &'static Device)> {
    (!flags & 1 == 0).then(|| Choice::get().device())?
}

/// # Safety
/// The next four arguments are a count and three lists.
#[inline]
unsafe fn take_arrays(arguments: &mut Arguments) -> MapArrays {
    // SAFETY: the four arguments are there.
    let [count, addresses, sizes, kinds] = [(); 4].map(|()| unsafe { arguments.take() } as usize);
    MapArrays {
        count,
        addresses: with_exposed_provenance_mut(addresses),
        sizes: with_exposed_provenance(sizes),
        kinds: with_exposed_provenance(kinds),
    }
}

variadic!(GOACC_parallel_keyed => compute);

unsafe extern "C" fn compute(mut arguments: Arguments) {
    // SAFETY: the compiler passes the flags, the kernel, its items and then its tagged clauses. On
    // the host, the items' addresses are the words that the kernel takes.
    unsafe {
        let flags = take_int(&mut arguments);
        let kernel = std::mem::transmute::<*const (), Kernel>(with_exposed_provenance(
            arguments.take() as usize,
        ));
        let arrays = take_arrays(&mut arguments);
        let Some(device) = find_device(flags) else {
            return current_device::on_host(|| kernel(arrays.addresses.cast()));
        };
        let queue = read_clauses(&mut arguments);
        let kind = (Model::OpenAcc, launch(kernel, [0, 0]), Lifetime::Structured);
        Directive::read(device, kind, arrays.items()).run_on(queue);
    }
}

/// Carries out a compute region's `wait` clauses, and gives the queue of its `async` clause.
///
/// # Safety
/// The next arguments are the region's tags, each with its values, and then a zero.
#[inline]
unsafe fn read_clauses(arguments: &mut Arguments) -> Option<Queue> {
    const SIZES: c_int = 0x1000;
    const ASYNC: c_int = 0x2000;
    const WAIT: c_int = 0x3000;
    const VALUE_FOLLOWS: c_int = 0xFFFF;
    let mut own = None;
    // SAFETY: each tag says how many values follow it.
    unsafe {
        loop {
            let tag = take_int(arguments);
            match (tag >> 16, tag & 0xFFFF) {
                (0, 0) => return own,
                // The kernel is sequential code, so the numbers of gangs and workers mean nothing.
                (SIZES, mask) => (0..mask.count_ones()).for_each(|_| _ = arguments.take()),
                (ASYNC, VALUE_FOLLOWS) => own = queue(take_int(arguments)),
                (ASYNC, number) => own = queue(number),
                (WAIT, count) => wait_for_list(count, arguments, own),
                _ => abort(&Problem::new(format_args!("the launch argument {tag:#x} is unknown"))),
            }
        }
    }
}

/// Runs a directive that only moves or maps data. `action` says what it does with its items.
///
/// # Safety
/// The arguments are the compiler's for such a directive.
unsafe fn run_data(mut arguments: Arguments, action: impl FnOnce(MapArrays) -> Action) {
    // SAFETY: the compiler passes the flags, the items, the queue, and a count with as many queues to
    // wait for. OpenACC requires the data to last until the queue's work is over.
    unsafe {
        let (flags, arrays) = (take_int(&mut arguments), take_arrays(&mut arguments));
        let Some(device) = find_device(flags) else { return };
        let queue = queue(take_int(&mut arguments));
        wait_for_list(take_int(&mut arguments), &mut arguments, queue);
        let kind = (Model::OpenAcc, action(arrays), Lifetime::Dynamic);
        if arrays.count == 0 && matches!(kind.1, Action::Update) {
            return Directive::read(device, kind, guess_items(device, queue).into_iter())
                .run_on(queue.filter(|_| device.0.checker.is_some()));
        }
        Directive::read(device, kind, arrays.items()).run_on(queue);
    }
}

/// The items of an update that has none, once the earlier work of its `queue` is over.
#[cold]
fn guess_items((library, device): (&Library, &Device), queue: Option<Queue>) -> Vec<RawItem> {
    // This wait is ours and not the program's, so the checker must not hear of it.
    let waited = queue.map_or(Ok(()), |queue| library.queues.wait(device, Some(queue), None));
    let items = waited.and_then(|()| empty_updates::items(library, device));
    items.unwrap_or_else(|error| fail(error, |problem| problem))
}

macro_rules! data_directives {
    ($($name:ident => $action:expr;)*) => {$(
        const _: () = {
            unsafe extern "C" fn body(arguments: Arguments) {
                // SAFETY: the arguments are the compiler's.
                unsafe { run_data(arguments, $action) };
            }
            variadic!($name => body);
        };
    )*};
}

data_directives! {
    GOACC_enter_data => |_| Action::Enter;
    GOACC_exit_data => |_| Action::Exit;
    GOACC_update => |_| Action::Update;
    // GCC 11 and earlier call this for both.
    GOACC_enter_exit_data => |arrays| action_of(arrays.items());
}

/// Whether a directive with these items enters or exits, which only their kinds say.
fn action_of(mut items: impl Iterator<Item = RawItem>) -> Action {
    const RELEASE: u8 = 0x17;
    let exits = items.any(|item| match item.decode() {
        Some(Kind::Data(it)) => {
            item.code() == RELEASE || it.intersects(Modifiers::FROM | Modifiers::DELETE)
        }
        Some(Kind::Pointer { action, .. }) => {
            matches!(action, PointerAction::Detach | PointerAction::DetachAll)
        }
        _ => false,
    });
    if exits { Action::Exit } else { Action::Enter }
}

/// GCC calls this for a `declare` directive in a function, and again as the function returns.
#[unsafe(no_mangle)]
unsafe extern "C" fn GOACC_declare(
    flags: c_int,
    count: usize,
    addresses: *mut u64,
    sizes: *const u64,
    kinds: *const u16,
) {
    let Some(device) = find_device(flags) else { return };
    let arrays = MapArrays { count, addresses, sizes, kinds };
    // SAFETY: the items are the compiler's.
    unsafe {
        // No call comes at the return for a `present` clause, so its reference is dropped at once.
        let is_present = |item: &RawItem| item.decode() == Some(Kind::Data(Modifiers::PRESENT));
        let kind = (Model::OpenAcc, Action::Enter, Lifetime::Structured);
        let mut present = Directive::read(device, kind, arrays.items().filter(is_present));
        let resolved = present.start_region(|_, _| {});
        present.end_region(resolved);

        let kind = (Model::OpenAcc, action_of(arrays.items()), Lifetime::Dynamic);
        Directive::read(device, kind, arrays.items().filter(|it| !is_present(it))).run();
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOACC_data_start(
    flags: c_int,
    count: usize,
    addresses: *mut u64,
    sizes: *const u64,
    kinds: *const u16,
) {
    let arrays = MapArrays { count, addresses, sizes, kinds };
    // SAFETY: the arrays are the compiler's.
    unsafe { regions::start(find_device(flags), Model::OpenAcc, arrays) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOACC_data_end() {
    // SAFETY: the compiler calls this at the end of the region's block.
    unsafe { regions::end() };
}
