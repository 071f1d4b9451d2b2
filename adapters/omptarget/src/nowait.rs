//! Letting a `nowait` directive outlive the call that starts it.
//!
//! The compiler wraps such a call in a task, so blocking is correct, and is the quickest way for
//! little work. Longer work goes to a thread of its own and leaves a handle in the task. libomp
//! then runs other tasks, and [queries](query) the handle until the work is over.

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::ptr::null;
use std::sync::LazyLock;
use std::thread::{Builder, JoinHandle};

use offsim_openmp_shared::tasking;
use offsim_runtime_host::openmp::Action;

use crate::abi::{Ident, MapArrays, MapType, Mapper, c_array};
use crate::diagnostics::setting;
use crate::directive::{Directive, device_number, find_device};
use crate::libomp::TaskHandles;
use crate::problem::Problem;
use crate::{fatal, start};

/// Copying fewer bytes takes less time than starting a thread.
const LEAST_BYTES: i64 = 1 << 20;

/// A task's handle. To libomp it is a pointer, which is null while nothing is pending.
pub(crate) type Handle = Option<Box<JoinHandle<()>>>;

/// Whether the program waits for a directive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waiting {
    /// The directive has no `nowait` clause.
    Wait,
    /// The directive has the clause.
    Nowait,
}

/// Starts the directive in the background if that is worth while, and says whether it has.
///
/// # Safety
/// `directive` is a [valid directive](Directive).
pub(crate) unsafe fn defer(directive: &Directive<'_>) -> bool {
    let Some(library) = start::library() else { return false };
    let has_device = || matches!(find_device(library, directive.device), Ok(Some(_)));
    let runtime = &library.runtime;
    // SAFETY: the directive is valid, so its arrays have `count` items.
    let is_worth_a_thread = unsafe { can_detach(directive) };
    // A tool or a monitor must hear of a construct on the thread of the construct's task.
    let is_followed = library.observers.are_on() || tasking::monitor().is_some();
    if !is_worth_a_thread || is_followed || !has_device() {
        return false;
    }
    let Some(handle) = TaskHandles::get().and_then(TaskHandles::of_current_task) else {
        return false;
    };
    // The default device is a setting of this task, which the other thread does not have.
    let device = device_number(runtime, directive.device);
    // SAFETY: the directive is valid, and the program keeps its data until the task has ended.
    let detached = unsafe { Detached::new(&Directive { device, ..*directive }) };
    let Ok(thread) = Builder::new().name("offsim-nowait".into()).spawn(|| detached.run()) else {
        return false;
    };
    // SAFETY: the task is running on this thread, and its handle is null, so nothing is lost.
    unsafe { handle.cast::<Handle>().write(Some(Box::new(thread))) };
    true
}

/// Whether the directive takes long enough for a thread of its own, and can run on one.
///
/// # Safety
/// The directive's arrays have `count` items.
unsafe fn can_detach(&Directive { action, count, arrays, .. }: &Directive<'_>) -> bool {
    // SAFETY: both arrays have `count` items.
    let (sizes, types) = unsafe { (c_array(arrays.sizes, count), c_array(arrays.types, count)) };
    let is_long = matches!(action, Action::Launch(_))
        || sizes.iter().fold(0, |sum: i64, &size| sum.saturating_add(size)) >= LEAST_BYTES;
    // Items of these kinds point into the caller's stack frame, or are answered there.
    let transient = MapType::PRIVATE | MapType::NON_CONTIG | MapType::RETURN_PARAM;
    is_long && !types.iter().any(|map_type| map_type.intersects(transient))
}

/// Clears `handle` if its work is over. A thread that has asked in vain too often waits for that.
pub(crate) fn query(handle: Option<&mut Handle>) {
    thread_local! {
        static MISSES: Cell<u32> = const { Cell::new(0) };
    }
    static BACKOFF: LazyLock<Backoff> = LazyLock::new(Backoff::from_env);

    let Some(handle @ Some(_)) = handle else {
        let problem = Problem::new("__tgt_target_nowait_query was given no handle");
        fatal::abort(&problem.help("only the task of a pending `nowait` construct has one"))
    };
    let misses = MISSES.get();
    let over = handle.take_if(|thread| misses > BACKOFF.threshold || thread.is_finished());
    MISSES.set(BACKOFF.next(misses, over.map(|thread| thread.join()).is_some()));
}

/// Decides when a thread stops polling a handle and waits for it. A poll in vain is a *miss*.
struct Backoff {
    /// The most misses that are remembered.
    max: u32,
    /// With more misses than this, the thread waits.
    threshold: u32,
    /// The share of its misses that it keeps after a success.
    factor: f64,
}

impl Backoff {
    fn from_env() -> Self {
        let count = |name| setting(name, "a whole number", |text| text.parse().ok());
        let share = |text: &str| text.parse().ok().filter(|it| (0.0..=1.0).contains(it));
        let factor = setting("OMPTARGET_QUERY_COUNT_BACKOFF_FACTOR", "a number from 0 to 1", share);
        Self {
            max: count("OMPTARGET_QUERY_COUNT_MAX").unwrap_or(10),
            threshold: count("OMPTARGET_QUERY_COUNT_THRESHOLD").unwrap_or(5),
            factor: factor.unwrap_or(0.5),
        }
    }

    #[expect(clippy::cast_sign_loss, reason = "the factor is not negative")]
    fn next(&self, misses: u32, was_over: bool) -> u32 {
        if was_over {
            (f64::from(misses) * self.factor) as u32
        } else {
            misses.saturating_add(1).min(self.max)
        }
    }
}

/// A directive with copies of its arrays, which can outlive the call that it came from.
struct Detached {
    ident: Option<Ident>,
    device: i64,
    action: Action,
    version: u32,
    bases: Vec<*mut c_void>,
    begins: Vec<*mut c_void>,
    sizes: Vec<i64>,
    types: Vec<MapType>,
    names: Vec<*const c_char>,
    mappers: Vec<Option<Mapper>>,
}

// SAFETY: the pointers are to constants, and to data that the program keeps until its task ends.
unsafe impl Send for Detached {}

impl Detached {
    /// # Safety
    /// `directive` is a [valid directive](Directive), and its data lasts until the result has run.
    unsafe fn new(directive: &Directive<'_>) -> Self {
        let Directive { action, version, ident, device, count, arrays } = *directive;
        // SAFETY: each array that is not null has `count` elements.
        unsafe {
            Self {
                ident: ident.copied(),
                device,
                action,
                version,
                bases: c_array(arrays.bases, count).to_vec(),
                begins: c_array(arrays.begins, count).to_vec(),
                sizes: c_array(arrays.sizes, count).to_vec(),
                types: c_array(arrays.types, count).to_vec(),
                names: c_array(arrays.names, count).to_vec(),
                mappers: c_array(arrays.mappers, count).to_vec(),
            }
        }
    }

    fn run(mut self) {
        let arrays = MapArrays {
            bases: self.bases.as_mut_ptr(),
            begins: self.begins.as_ptr(),
            sizes: self.sizes.as_ptr(),
            types: self.types.as_ptr(),
            names: self.names.first().map_or(null(), |_| self.names.as_ptr()),
            mappers: self.mappers.first().map_or(null(), |_| self.mappers.as_ptr()),
        };
        let (ident, count) = (self.ident.as_ref(), self.types.len());
        let Self { action, version, device, .. } = self;
        // SAFETY: this is a copy of a valid directive, whose data `new` requires to last until now.
        unsafe { Directive { action, version, ident, device, count, arrays }.run() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misses_grow_to_the_limit_and_shrink_by_the_factor() {
        let backoff = Backoff { max: 3, threshold: 1, factor: 0.5 };
        let outcomes = [false, false, false, false, true, true].into_iter();
        let counts = outcomes.scan(0, |misses, was_over| {
            *misses = backoff.next(*misses, was_over);
            Some(*misses)
        });
        assert_eq!(counts.collect::<Vec<_>>(), [1, 2, 3, 3, 1, 0]);
    }
}
