//! Translating what the runtime does into the events that both outputs record.

use std::ops::Range;

use offsim_domain::operation::Operation;
use offsim_domain::plan::{Plan, Transfer};
use offsim_domain::profile::{Event, EventKind};
use offsim_domain::source::Directive;
use offsim_ports::observer::{Origin, Step};

use crate::{clock, digest};

static ROUTINE: Directive = Directive::ROUTINE;

/// The event for a whole directive that has just ended.
pub(crate) fn of_operation(device: u32, operation: &Operation, time: Range<u64>) -> Event<'_> {
    Event {
        device,
        thread: clock::thread_id().into(),
        directive: &operation.directive,
        name: None,
        time,
        is_overhead: false,
        kind: EventKind::Directive,
    }
}

/// The event for a step that has just ended, unless no output records such steps. A copy's bytes are
/// hashed only if `wants_digest`, since that takes about as long as the copy.
pub(crate) fn of_step<'a>(
    origin: Origin<'a>,
    step: &Step<'_>,
    time: Range<u64>,
    wants_digest: bool,
) -> Option<Event<'a>> {
    let operation = origin.operation.map(|operation| &**operation);
    let is_overhead = match step {
        // A call that belongs to no operation is the runtime's own, or runs an image's constructors.
        Step::Call { .. } | Step::Reference { .. } => operation.is_none(),
        Step::Copy { .. } => operation.is_some_and(|operation| operation.is_within_device),
        _ => false,
    };
    let kind = match *step {
        Step::Load { code, .. } => EventKind::Load { bytes: code.len() as u64 },
        Step::Reference { is_new: false, .. } => EventKind::Refer,
        Step::Allocate { item, len, address, .. } => {
            EventKind::Allocate { address: address?, bytes: len.get(), item }
        }
        Step::Release { address } => EventKind::Release(address),
        Step::Attach { .. } => EventKind::Attach,
        Step::Copy { way, host, address, .. } => {
            // SAFETY: the runtime has just copied these bytes, and has not yet returned them to the
            // program, so they are readable and the program may not write to them.
            let digest = (wants_digest && !is_overhead).then(|| unsafe { digest::of(host) });
            let (bytes, digest) = (host.shape().bytes().get(), digest.flatten());
            EventKind::Copy { way, host: host.start(), address, bytes, digest }
        }
        Step::Call { plan, pipeline, .. } => {
            let (sent, received) = value_bytes(plan);
            let sent = sent.saturating_sub(operation.map_or(0, |operation| operation.overhead));
            EventKind::Call { pipeline, is_kernel: plan.runs_kernel(), sent, received }
        }
        _ => return None,
    };
    Some(Event {
        device: origin.device,
        thread: clock::thread_id().into(),
        directive: operation.map_or(&ROUTINE, |operation| &operation.directive),
        name: operation.and_then(|operation| name(operation, step)),
        time,
        is_overhead,
        kind,
    })
}

/// The bytes of the values that travel in a plan's request, and in its reply.
fn value_bytes(plan: &Plan) -> (u64, u64) {
    let copied = |all: &[Transfer]| all.iter().map(|it| it.host.shape().bytes().get()).sum::<u64>();
    let (sent, received) = plan.traffic();
    (sent.get() - copied(plan.copies_in()), received.get() - copied(plan.copies_out()))
}

/// The variable or the kernel that a step is about.
fn name<'a>(operation: &'a Operation, step: &Step<'_>) -> Option<&'a str> {
    match *step {
        Step::Allocate { item: Some(item), .. } | Step::Attach { item, .. } => {
            operation.label(item)
        }
        Step::Copy { item, host, .. } => operation
            .label(operation.copied_item(item, host.start()))
            .or_else(|| operation.label(item)),
        Step::Call { .. } => Some(&operation.launch.as_ref()?.symbol),
        _ => None,
    }
}
