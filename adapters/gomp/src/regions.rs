//! Data regions. GCC passes the items only at a region's start, so they are kept until its end.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use offsim_domain::Address;
use offsim_domain::openmp::Resolved;
use offsim_domain::source::Model;
use offsim_runtime_host::openmp::Action;

use crate::abi::MapArrays;
use crate::directive::Directive;
use crate::items::Lifetime;
use crate::library::{Device, Library};

/// A region, unless it is on the host, where it does nothing.
type Region = Option<Box<(Directive, Resolved)>>;

thread_local! {
    /// This thread's regions, the innermost last. The list has no destructor, because an exit handler
    /// may start a region after the thread's destructors have run. It holds no memory while it is empty.
    static OPEN: ManuallyDrop<RefCell<Vec<Region>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// Starts a region on a device, or else on the host.
///
/// # Safety
/// The arrays are those that the compiler has passed for the region.
pub(crate) unsafe fn start(
    device: Option<(&'static Library, &'static Device)>,
    model: Model,
    arrays: MapArrays,
) {
    // SAFETY: the items are the compiler's, which reads each answer back from its item's address.
    let region = device.map(|device| unsafe {
        let directive =
            Directive::read(device, (model, Action::Enter, Lifetime::Structured), arrays.items());
        let resolved =
            directive.start_region(|at, address| *arrays.addresses.add(at) = address.get());
        Box::new((directive, resolved))
    });
    OPEN.with(|open| open.borrow_mut().push(region));
}

/// Ends this thread's innermost region.
///
/// # Safety
/// The program calls this at the end of that region's block, while its data still exists.
pub(crate) unsafe fn end() {
    let innermost = OPEN.with(|open| {
        let mut open = open.borrow_mut();
        let innermost = open.pop();
        if open.is_empty() {
            *open = Vec::new();
        }
        innermost
    });
    if let Some(region) = innermost.flatten() {
        let (mut directive, resolved) = *region;
        // SAFETY: the directive was valid at the region's start, and its data still exists.
        unsafe { directive.end_region(resolved) };
    }
}
