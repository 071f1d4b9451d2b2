//! A target region or a data directive, with its items read.

use std::sync::Arc;

use offsim_domain::openmp::{Base, Kernel, MapItem, Motion, PointerAction};
use offsim_domain::operation::{self, Clause, Item, Operation, Purpose};
use offsim_domain::plan::Passing;
use offsim_domain::source::{Directive, Location, Variable, Verb};
use offsim_domain::{Address, DeviceAddr, HostAddr, HostMemory};
use offsim_ports::CoiPort;

use crate::{Device, Error, RawMemory};

/// What a directive does.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// It starts a data region, or is `target enter data`.
    Enter,
    /// It ends a data region, or is `target exit data`.
    Exit,
    /// It is `target update`.
    Update,
    /// It is a target region.
    Launch(Launch),
}

/// The kernel of a target region.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// The address by which the host knows the kernel.
    pub id: HostAddr,
    /// The number of teams that the region asks for, or zero for any.
    pub teams: u32,
    /// The limit on threads that the device must apply, or zero for none.
    pub thread_limit: u32,
    /// How the kernel takes its arguments.
    pub passing: Passing,
    /// See [`Kernel::loop_scale`].
    pub loop_scale: u8,
}

impl Launch {
    /// The kernel, as `device` has it. An observed one keeps its threads, so that reports do not depend on timing.
    #[inline]
    pub(crate) fn kernel_on<P: CoiPort>(self, device: &Device<P>) -> Result<Kernel, Error> {
        let Self { id, thread_limit, passing, loop_scale, .. } = self;
        let loop_scale = if loop_scale == 0 || device.is_observed() { 0 } else { loop_scale };
        Ok(Kernel { function: device.kernel(id)?, thread_limit, passing, loop_scale })
    }
}

/// A directive and its items.
///
/// The `unsafe` methods ask for a *valid construct*: the memory of each item can be accessed as its
/// map type says, and the kernel is sound to run on the items.
#[derive(Clone, Copy, Debug)]
pub struct Construct<'a> {
    /// What the directive does.
    pub action: Action,
    /// The items of every directive but `target update`.
    pub maps: &'a [MapItem],
    /// The items of `target update`.
    pub motions: &'a [Motion],
}

impl Construct<'_> {
    /// Carries the construct out on `device`. `answer` is given the position and the device
    /// address of each item of `use_device_ptr` or `use_device_addr`.
    ///
    /// # Safety
    /// This is a [valid construct](Construct).
    #[inline]
    pub unsafe fn run<P: CoiPort>(
        &self,
        device: &Device<P>,
        operation: Option<&Arc<Operation>>,
        answer: impl FnMut(usize, DeviceAddr),
    ) -> Result<(), Error> {
        // SAFETY: each method needs its items to be valid for their map types, and `target` needs
        // the kernel to be sound to run on them. That is what makes a construct valid.
        unsafe {
            match self.action {
                Action::Enter => device.enter_data(operation, self.maps, answer),
                Action::Exit => device.exit_data(operation, self.maps),
                Action::Update => device.update(operation, self.motions),
                Action::Launch(launch) => {
                    device.target(operation, launch.kernel_on(device)?, self.maps)
                }
            }
        }
    }

    /// Describes the construct for the observers of `device`. `variable` is asked for the name of
    /// the item at each position.
    ///
    /// # Safety
    /// This is a [valid construct](Construct).
    #[cold]
    pub unsafe fn describe<P: CoiPort>(
        &self,
        device: &Device<P>,
        location: Option<Location>,
        variable: impl Fn(usize) -> Option<Variable>,
    ) -> Operation {
        // SAFETY: only the pointers that the items go through are read, as planning will read them.
        let memory = unsafe { RawMemory::new() };
        let maps = self.maps.iter().map(|&item| (describe_map(&memory, item), Clause::Map(item)));
        let motions = self.motions.iter().cloned();
        let motions = motions.map(|motion| ((None, Purpose::Bytes(None)), Clause::Motion(motion)));
        let items = maps.chain(motions).enumerate().map(|(at, ((base, purpose), clause))| Item {
            variable: variable(at),
            base,
            purpose,
            clause: Some(clause),
            is_temporary: false,
        });
        let verb = match self.action {
            Action::Enter => Verb::Enter,
            Action::Exit => Verb::Exit,
            Action::Update => Verb::Update,
            Action::Launch(_) => Verb::Target,
        };
        let mut operation = Operation::new(Directive::new(verb, location), items.collect());
        if let Action::Launch(Launch { id, teams, thread_limit, .. }) = self.action {
            let symbol = device.kernel_symbol(id).unwrap_or_default();
            operation.launch =
                Some(operation::Launch { id, symbol, teams, thread_limit, build: None });
        }
        operation
    }
}

/// The base and the purpose of an item, as [`Item`] has them.
fn describe_map(memory: &RawMemory, item: MapItem) -> (Option<HostAddr>, Purpose) {
    let value = |base| match base {
        Base::Direct(base) => Some(base),
        // The pointer lies behind a null pointer, and the planner will refuse it.
        Base::Pointer(at) if at.get() < 4096 => None,
        Base::Pointer(at) => Some(memory.read_pointer(at)),
    };
    match item {
        MapItem::Literal(bits) => (Some(HostAddr::new(bits)), Purpose::Word),
        MapItem::Map(it) if it.span.is_empty() => (value(it.base), Purpose::Word),
        MapItem::Map(it) => (value(it.base), Purpose::Bytes(Some(it.span))),
        MapItem::Private { base, span, .. } => (Some(base), Purpose::Bytes(Some(span))),
        MapItem::Pointer(it) if it.action == PointerAction::Guess => {
            (Some(it.value), Purpose::Word)
        }
        _ => (None, Purpose::Bytes(None)),
    }
}
