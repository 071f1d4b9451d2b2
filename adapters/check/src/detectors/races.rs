//! `race`: turning what a device has found into one finding for each variable of a kernel.

use offsim_domain::check::{Act, Cause, Kind, Race, RacingAccess, Storage, Touch};
use offsim_domain::operation::Operation;
use offsim_domain::source::{Language, Variable};
use offsim_domain::{Address, DeviceAddr};

use crate::draft::Draft;
use crate::model::Buffers;

/// The findings of one run of the kernel of `operation`.
pub(crate) fn findings(
    device: u32,
    buffers: &Buffers,
    operation: &Operation,
    mut races: Vec<RacingAccess>,
) -> Vec<Draft> {
    // gfortran passes a dummy argument through a pointer, which each team reads before a parallel region
    // and stores again after it. No program can name that pointer, or avoid this.
    let is_argument = |address| {
        operation.directive.language == Language::Fortran
            && buffers
                .holding(DeviceAddr::new(address))
                .is_none_or(|it| it.is_private_to(operation))
    };
    let stored_again = races.iter().filter(|it| is_stored_again(it)).map(|it| it.address);
    let excused: Vec<_> = stored_again.filter(|&address| is_argument(address)).collect();
    races.retain(|race| !excused.contains(&race.address));

    let mut drafts = Vec::<Draft>::new();
    for mut new in races.into_iter().map(|race| draft(device, buffers, operation, race)) {
        let Some(known) = drafts.iter_mut().find(|known| is_about_same_data(known, &new)) else {
            drafts.push(new);
            continue;
        };
        // The first race that can do harm is shown, with the best explanation among them all.
        if race_of(known)
            .zip(race_of(&mut new))
            .is_some_and(|(a, b)| a.is_same_value && !b.is_same_value)
        {
            std::mem::swap(known, &mut new);
        }
        if let Some((shown, other)) = race_of(known).zip(race_of(&mut new)) {
            shown.pattern = shown.pattern.max(other.pattern);
        }
    }
    drafts
}

/// Whether the race is among stores that leave some nameless data as it was.
fn is_stored_again(access: &RacingAccess) -> bool {
    let cause = &access.conflict.cause;
    matches!(cause, Cause::Race(Race { storage: Storage::Unknown, is_same_value: true, .. }))
}

fn draft(device: u32, buffers: &Buffers, operation: &Operation, race: RacingAccess) -> Draft {
    let RacingAccess { address, frames, conflict } = race;
    let at = DeviceAddr::new(address);
    let buffer = buffers.holding(at);
    let mut draft =
        buffer.map_or_else(|| Draft::new(Kind::Race, device), |it| it.draft(Kind::Race, at));
    let finding = &mut draft.finding;
    finding.touch = Some(Touch { is_write: conflict.later == Act::KernelWrite, is_on_host: false });
    (finding.frames, finding.during) = (frames, Some(operation.directive.clone()));
    finding.conflict = Some(Box::new(conflict));
    let name = race_of(&mut draft).and_then(|race| match &race.storage {
        _ if buffer.is_some() => {
            race.storage = Storage::Buffer;
            None
        }
        Storage::Local(name) => Some(Variable::named(name)),
        _ => None,
    });
    draft.finding.variable = draft.finding.variable.take().or(name);
    draft
}

fn race_of(draft: &mut Draft) -> Option<&mut Race> {
    match &mut draft.finding.conflict.as_mut()?.cause {
        Cause::Race(race) => Some(race),
        Cause::Wait(_) => None,
    }
}

fn is_about_same_data(one: &Draft, other: &Draft) -> bool {
    let [one, other] = [one, other].map(|Draft { finding, .. }| {
        (finding.variable.as_ref().map(Variable::label), finding.race().map(|race| &race.storage))
    });
    one == other
}
