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

use crate::abi::{Ident, MapArrays, MapType, Mapper, c_array, c_text};
use crate::construct::{Action, Directive};
use crate::diagnostics::setting;
use crate::fatal::Problem;
use crate::libomp::Tasks;
use crate::runtime::Runtime;
use crate::{reorder, source};

/// Copying fewer bytes takes less time than starting a thread.
const LEAST_BYTES: i64 = 1 << 20;

/// A task's handle. To libomp it is a pointer, which is null while nothing is pending.
pub(crate) type Handle = Option<Box<JoinHandle<()>>>;

/// Starts the directive in the background if that is worth while, or runs it in its turn if work is
/// being reordered. The result says whether it did either.
///
/// # Safety
/// As for [`Directive::run`].
pub(crate) unsafe fn defer(directive: &Directive<'_>, action: Action) -> bool {
    if Runtime::get().is_some_and(|it| it.engine.scheduler().is_some()) {
        // SAFETY: the conditions are the caller's.
        return unsafe { run_in_turn(directive, action) };
    }
    let Directive { count, arrays, .. } = *directive;
    // SAFETY: the arrays are the compiler's.
    let (sizes, types) = unsafe { (c_array(arrays.sizes, count), c_array(arrays.types, count)) };
    let is_long = matches!(action, Action::Launch(_))
        || sizes.iter().fold(0, |sum: i64, &size| sum.saturating_add(size)) >= LEAST_BYTES;
    // Such items point into the caller's frame, or answer there.
    let transient = MapType::PRIVATE | MapType::NON_CONTIG | MapType::RETURN_PARAM;
    if !is_long || types.iter().any(|map_type| map_type.intersects(transient)) {
        return false;
    }
    let Some(runtime) = Runtime::get() else { return false };
    let device = Directive::resolve(runtime, directive.device);
    // A tool must hear of a construct on the thread of its task.
    if !matches!(runtime.device_for_construct(device), Ok(Some(_))) || runtime.watchers.are_on() {
        return false;
    }
    let Some(handle) = Tasks::get().and_then(Tasks::handle_of_current) else { return false };
    // SAFETY: the conditions are the caller's.
    let detached = unsafe { Detached::new(&Directive { device, ..*directive }, action) };
    let Ok(thread) = Builder::new().name("offsim-nowait".into()).spawn(|| detached.run()) else {
        return false;
    };
    // SAFETY: the task is running on this thread, and its handle is null.
    unsafe { handle.cast::<Handle>().write(Some(Box::new(thread))) };
    true
}

/// # Safety
/// As for [`Directive::run`].
#[cold]
unsafe fn run_in_turn(directive: &Directive<'_>, action: Action) -> bool {
    let Some(runtime) = Runtime::get() else { return false };
    // This starts the device too, which would otherwise take up the first piece's turn.
    let device = runtime.device_for_construct(Directive::resolve(runtime, directive.device));
    // SAFETY: the conditions are the caller's.
    matches!(device, Ok(Some(_)))
        && unsafe { reorder::in_turn(traits(runtime, directive, action), || directive.run(action)) }
}

/// What tells a directive from others. It has no address or path, which differ between runs.
///
/// # Safety
/// As for [`Directive::run`].
unsafe fn traits(runtime: &Runtime, directive: &Directive<'_>, action: Action) -> Vec<u64> {
    let (kind, kernel) = match action {
        Action::Enter => (0, None),
        Action::Exit => (1, None),
        Action::Update => (2, None),
        Action::Launch(launch) => (3, runtime.engine.symbol_name(launch.id)),
    };
    let place = kernel.and_then(|name| source::kernel_place(&name));
    // SAFETY: the text is the compiler's constant.
    let place = place.or_else(|| source::directive_place(unsafe { c_text(directive.ident?.text) }));
    let mut traits = vec![kind, place.map_or(0, |place| place.line.into())];
    for index in 0..directive.count {
        // SAFETY: the arrays are the compiler's.
        let (item, _) = unsafe { directive.arrays.item(index) };
        let detail = match item.map_type {
            // The bytes above a small value are whatever the stack held.
            it if it.contains(MapType::LITERAL) => item.base.addr() & 0xFF,
            it if it.intersects(MapType::PTR_AND_OBJ | MapType::NON_CONTIG | MapType::ATTACH) => 0,
            _ => item.begin.addr().wrapping_sub(item.base.addr()),
        };
        traits.extend([item.map_type.bits(), item.size.cast_unsigned(), detail as u64]);
    }
    traits
}

/// Clears `handle` if its work is over. A thread that has asked in vain too often waits for that.
pub(crate) fn query(handle: Option<&mut Handle>) {
    thread_local! {
        static MISSES: Cell<u32> = const { Cell::new(0) };
    }
    static BACKOFF: LazyLock<Backoff> = LazyLock::new(Backoff::from_env);

    let Some(handle @ Some(_)) = handle else {
        Problem::new("__tgt_target_nowait_query was given no handle")
            .help("only the task of a pending `nowait` construct has one")
            .abort()
    };
    let misses = MISSES.get();
    let over = handle.take_if(|thread| misses > BACKOFF.threshold || thread.is_finished());
    MISSES.set(BACKOFF.next(misses, over.map(|thread| thread.join()).is_some()));
}

/// When a thread turns from asking to waiting.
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

/// A directive with arrays of its own.
struct Detached {
    ident: Option<Ident>,
    device: i64,
    action: Action,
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
    /// As for [`Directive::run`].
    unsafe fn new(directive: &Directive<'_>, action: Action) -> Self {
        let Directive { ident, device, count, arrays } = *directive;
        // SAFETY: each array that is not null has `count` elements.
        unsafe {
            Self {
                ident: ident.map(|ident| Ident { ..*ident }),
                device,
                action,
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
        // SAFETY: it is a copy of the directive that `new`'s caller vouched for.
        unsafe { Directive { ident, device: self.device, count, arrays }.run(self.action) };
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
