//! One allocation on a device, and what has happened to it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use offsim_domain::check::Deed;
use offsim_domain::operation::{Item, Operation};
use offsim_domain::order::Clock;
use offsim_domain::source::Directive;
use offsim_domain::{Address, DeviceAddr, HostAddr, Span};
use offsim_linux::stack::{Stack, is_on_own_stack};
use offsim_linux::sync::{Mutex, MutexGuard};
use offsim_ports::RedZones;
use offsim_ports::observer::ImageId;

use super::events::{Events, Place};
use super::holders::Holders;
use super::view::View;
use crate::memory::addresses;

/// The most kernels that are named as having perhaps changed a buffer.
const MAX_KERNELS: usize = 3;

/// Memory on a device: a mapping, a global, a kernel's private copy, or a routine's allocation.
#[derive(Debug)]
pub(crate) struct Buffer {
    /// A number that no other buffer has had. Later buffers have greater ones.
    pub(crate) id: u64,
    pub(crate) device: u32,
    /// There is no view if the backend has no inspector.
    pub(crate) view: Option<Arc<View>>,
    pub(crate) span: Span<DeviceAddr>,
    /// The unused bytes around the buffer. A global has none, nor has memory that the host shares.
    pub(crate) red_zones: Option<RedZones>,
    /// The host's bytes that the buffer is the copy of.
    pub(crate) host: Option<Span<HostAddr>>,
    /// Whether those bytes are on the stack of the thread that has mapped them.
    pub(crate) is_on_stack: bool,
    pub(crate) creation: Creation,
    /// The directive that released the buffer.
    pub(crate) released: OnceLock<Directive>,
    history: Mutex<History>,
}

/// How a buffer came to be.
#[derive(Debug)]
pub(crate) struct Creation {
    pub(crate) operation: Arc<Operation>,
    /// The first of the operation's items to need the buffer.
    pub(crate) item: Option<usize>,
    /// The stack of the directive or the routine, if the buffer may outlive that.
    pub(crate) stack: Option<Box<Stack>>,
    /// The image whose global the buffer is.
    pub(crate) image: Option<ImageId>,
}

/// What has happened to a buffer since it was made.
#[derive(Debug, Default)]
pub(crate) struct History {
    pub(super) events: Events,
    /// The latest kernel that was given the buffer.
    pub(crate) last_kernel: Option<Arc<Operation>>,
    /// The kernels that were given it since it was last copied whole, the latest first.
    pub(crate) kernels: Vec<Directive>,
    /// The device's bytes that a routine such as `omp_target_memcpy` has written since the last
    /// kernel, and the stack of that call.
    pub(crate) routine_write: Option<(Range<u64>, Box<Stack>)>,
    /// A variable that one of those kernels copied while nothing had written it.
    pub(crate) copied_from: Option<String>,
    pub(crate) holders: Holders,
    /// Whether an exit since the last kernel would have copied it back, but left a reference.
    pub(crate) was_kept_from_copy: bool,
    /// Whether that was an `exit data`, and nothing has copied the buffer since.
    pub(crate) was_exit_kept_from_copy: bool,
    /// Whether the host has had values that the device lacked, during a kernel or at the release.
    pub(crate) was_host_newer: bool,
    pub(crate) freed: Option<Freed>,
    /// What came before the exits that have dropped a reference to it.
    pub(crate) left_by: Clock,
    /// The lowest and the highest byte outside the buffer at which a kernel has been reported.
    pub(crate) overrun: Option<Range<u64>>,
    /// The addresses of the guard pages that a kernel has run into, and that are poisoned since.
    pub(crate) poisoned_pages: BTreeSet<u64>,
}

/// The host has freed memory that is still mapped.
#[derive(Debug)]
pub(crate) struct Freed {
    /// The host's bytes that were freed.
    pub(crate) bytes: Range<u64>,
    pub(crate) stack: Box<Stack>,
}

impl Buffer {
    pub(crate) fn new(
        id: u64,
        device: u32,
        view: Option<Arc<View>>,
        span: Span<DeviceAddr>,
        host: Option<Span<HostAddr>>,
        creation: Creation,
    ) -> Self {
        let inspector = view.as_ref().filter(|_| creation.image.is_none()).map(|it| &it.inspector);
        let red_zones = inspector.and_then(|it| it.red_zones(span.start()));
        let mut history = History::default();
        let call = creation.stack.as_ref().and_then(|stack| stack.addresses().first());
        let made = &creation.operation.directive;
        let call = call.filter(|_| made.location.is_none()).copied();
        history.events.add(Deed::Mapped, call.map_or(Place::Directive(made), Place::Code));
        let (released, history) = (OnceLock::new(), Mutex::new(history));
        let is_on_stack = host.is_some_and(|it| is_on_own_stack(it.start().get()));
        Self { id, device, view, span, red_zones, host, is_on_stack, creation, released, history }
    }

    /// While the result lives, memory may be freed only under the checker's own lock. `free` may want
    /// that lock, whose holder may want this one.
    pub(crate) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }

    /// Adds to the buffer's history. The checker's own lock must be held.
    pub(crate) fn note(&self, deed: Deed, place: Place<'_>) {
        self.history().events.add(deed, place);
    }

    /// The host's counterpart of `at`, which may lie outside the buffer.
    pub(crate) fn on_host(&self, at: DeviceAddr) -> Option<HostAddr> {
        Some(self.host?.start().wrapping_offset(at.offset_from(self.span.start())))
    }

    /// The reverse of [`on_host`](Self::on_host).
    pub(crate) fn on_device(&self, at: HostAddr) -> Option<DeviceAddr> {
        Some(self.span.start().wrapping_offset(at.offset_from(self.host?.start())))
    }

    /// The host's bytes that the buffer is the copy of, which may be none.
    pub(crate) fn host_bytes(&self) -> Range<u64> {
        self.host.map(addresses).unwrap_or_default()
    }

    /// The buffer together with its red zones.
    pub(crate) fn reach(&self) -> Span<DeviceAddr> {
        self.red_zones.map_or(self.span, |zones| zones.span)
    }

    /// Whether an access beyond the red zones faults, as does any access after the release.
    pub(crate) fn is_guarded(&self) -> bool {
        self.red_zones.is_some_and(|zones| zones.is_guarded)
    }

    pub(crate) fn is_live(&self) -> bool {
        self.released.get().is_none()
    }

    pub(crate) fn first_item(&self) -> Option<&Item> {
        self.creation.operation.items.get(self.creation.item?)
    }

    /// Whether the buffer has a value that is private to the kernel of `operation`.
    pub(crate) fn is_private_to(&self, operation: &Operation) -> bool {
        self.first_item().is_some_and(|item| self.host.is_none() || item.is_temporary)
            && std::ptr::eq(&raw const *self.creation.operation, operation)
    }

    /// Notes that `kernel` is given the buffer.
    pub(super) fn note_kernel(&self, kernel: &Arc<Operation>) {
        let mut history = self.history();
        history.events.add(Deed::GivenToKernel, Place::Directive(&kernel.directive));
        if history.kernels.first() != Some(&kernel.directive) {
            history.kernels.retain(|earlier| *earlier != kernel.directive);
            history.kernels.insert(0, kernel.directive.clone());
            history.kernels.truncate(MAX_KERNELS);
        }
        (history.routine_write, history.was_kept_from_copy) = (None, false);
        history.was_exit_kept_from_copy = false;
        history.last_kernel = Some(Arc::clone(kernel));
    }

    /// Notes that a copy has made the buffer equal to the host's bytes.
    pub(crate) fn note_whole_copy(&self) {
        let mut history = self.history();
        history.kernels.clear();
        (history.routine_write, history.was_exit_kept_from_copy) = (None, false);
    }
}
