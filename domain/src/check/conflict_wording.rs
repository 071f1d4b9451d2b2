//! The message and the help of a missing wait, and of a race.

use std::fmt;

use super::conflict::{Act, Cause, Conflict, Iteration, Parties, Pattern, Race, Remedy};
use super::finding::Finding;
use super::names::Names;
use super::spelling::Spelling;
use crate::source::{Directive, Language, Model, Verb};

impl Act {
    /// A note for the place of the earlier of two uses.
    pub fn note(self) -> &'static str {
        match self {
            Self::KernelRead | Self::HostRead => "the earlier read",
            Self::KernelWrite | Self::HostWrite => "the earlier write",
            Self::MpiRead | Self::MpiWrite => "the earlier call of MPI",
            Self::Free => "the earlier `free`",
            Self::Send => "the earlier copy to the device",
            Self::Fetch => "the earlier copy from the device",
            Self::Unmap => "the earlier unmapping",
        }
    }

    fn past(self, data: &str) -> String {
        match self {
            Self::KernelRead => format!("the kernel read {data}"),
            Self::KernelWrite => format!("the kernel wrote to {data}"),
            Self::HostRead => format!("the host read {data}"),
            Self::HostWrite => format!("the host wrote to {data}"),
            Self::MpiRead => format!("MPI read {data}"),
            Self::MpiWrite => format!("MPI wrote to {data}"),
            Self::Free => format!("the host freed {data}"),
            Self::Send => format!("{data} was copied to the device"),
            Self::Fetch => format!("{data} was copied from the device"),
            Self::Unmap => format!("{data} was unmapped"),
        }
    }

    fn pending(self) -> &'static str {
        match self {
            Self::KernelRead => "an earlier kernel that reads it",
            Self::KernelWrite => "an earlier kernel that writes it",
            Self::HostRead | Self::HostWrite | Self::Free => "the host's earlier use of it",
            Self::MpiRead => "an earlier operation of MPI's that sends it",
            Self::MpiWrite => "an earlier operation of MPI's that receives it",
            Self::Send => "an earlier copy of it to the device",
            Self::Fetch => "an earlier copy of it from the device",
            Self::Unmap => "its earlier unmapping",
        }
    }
}

impl fmt::Display for Iteration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [number] => number.fmt(f),
            all => write!(f, "({})", all.iter().map(i64::to_string).collect::<Vec<_>>().join(", ")),
        }
    }
}

impl Parties {
    /// The earlier and the later one, each as the subject of a sentence.
    fn subjects(&self) -> [String; 2] {
        match self {
            Self::Iterations(both) => both.each_ref().map(|it| format!("iteration {it}")),
            Self::Lanes(both) => both.each_ref().map(|it| format!("`simd` iteration {it}")),
            Self::Threads(both) => both.map(|it| format!("thread {it}")),
            Self::Teams(both) => both.map(|it| format!("team {it}")),
            Self::Tasks => ["one task", "another task"].map(Into::into),
            Self::Unknown => ["one thread", "another thread"].map(Into::into),
        }
    }
}

impl Finding {
    pub(super) fn message_of_conflict(&self, element: &str) -> String {
        let Some(Conflict { later, earlier, cause, .. }) = self.conflict.as_deref() else {
            return format!("nothing orders two uses of {element}");
        };
        let Cause::Race(race) = cause else {
            return format!("{}, but nothing waits for {}", later.past(element), earlier.pending());
        };
        let [first, second] = race.parties.subjects();
        let [did, does] =
            [earlier, later].map(|&act| if act == Act::KernelRead { "read" } else { "wrote to" });
        let harm = if race.is_same_value { ", though the value stayed the same" } else { "" };
        format!("{first} {did} {element} and {second} {does} it, with no order between them{harm}")
    }

    /// The help, if this is a missing wait or a race.
    pub(super) fn help_of_conflict(&self, names: &Names) -> Option<String> {
        let conflict = self.conflict.as_deref()?;
        let (model, language) = (self.model(), self.nearest_directive()?.language);
        let spelling = Spelling { model, language, device: self.device, waits: false };
        let object = self.variable.as_ref().and_then(|it| it.object.as_ref());
        let variable = names.variable.as_deref().filter(|_| object.is_none_or(|it| it.is_in_scope));
        Some(match &conflict.cause {
            Cause::Wait(remedy) => self.help_of_wait(conflict, *remedy, spelling, variable),
            Cause::Race(race) => help_of_race(race, spelling, variable, names),
        })
    }

    fn help_of_wait(
        &self,
        conflict: &Conflict,
        remedy: Remedy,
        spelling: Spelling,
        variable: Option<&str>,
    ) -> String {
        let later = self.during.as_ref().filter(|it| it.verb != Verb::Routine);
        let place = match later.map(|it| it.verb) {
            Some(Verb::Target) => format!("before this {}", self.model().region()),
            Some(Verb::Exit) => "before the data region ends".into(),
            Some(Verb::Offload) => "before this offload".into(),
            Some(_) => "before this directive".into(),
            None => "before this line".into(),
        };
        match remedy {
            Remedy::Taskwait => {
                let earlier = conflict.earlier_directive.as_ref();
                let other = later.zip(earlier).and_then(|both| depend(both, variable));
                format!("add `{}` {place}{}", spelling.bare("taskwait"), other.unwrap_or_default())
            }
            Remedy::Queue(number) => {
                let list = number.map(|it| format!("({it})")).unwrap_or_default();
                let spelling = Spelling { model: Model::OpenAcc, ..spelling };
                let other = later
                    .filter(|it| it.verb != Verb::Exit || it.is_async)
                    .map(|_| format!(", or put it on the same queue with `async{list}`"));
                let wait = spelling.bare(&format!("wait{list}"));
                format!("add `{wait}` {place}{}", other.unwrap_or_default())
            }
            Remedy::Signal => {
                format!("wait for the earlier offload's signal or stream {place}")
            }
            Remedy::Request => {
                format!("complete that operation {place}, with `MPI_Wait` or the end of its epoch")
            }
            Remedy::OtherTask => "another thread or task of the host's issued the earlier one; \
                                  should a `depend` clause, a `taskwait` there, a barrier, a lock or \
                                  a join order the two?"
                .into(),
        }
    }
}

/// The offer of a `depend` clause, if both directives can have one.
fn depend((later, earlier): (&Directive, &Directive), variable: Option<&str>) -> Option<String> {
    let takes_clause =
        |it: &Directive| matches!(it.verb, Verb::Target | Verb::Update | Verb::Enter);
    // gfortran drops the clause from a combined construct.
    let may_lose_it = |it: &Directive| (it.verb, it.language) == (Verb::Target, Language::Fortran);
    (!may_lose_it(later) && !may_lose_it(earlier)).then_some(())?;
    (takes_clause(later) && (takes_clause(earlier) || earlier.verb == Verb::Exit)).then_some(())?;
    // In another function, the same name has another address.
    Some(match variable.filter(|_| later.function() == earlier.function()) {
        Some(variable) => format!(", or `depend(inout: {variable})` to both directives"),
        None => ", or give both directives a `depend(inout: …)` on one variable".into(),
    })
}

/// The item by which a `reduction` clause names the variable `name`, or else its `element`, if it can.
fn reduced_item(name: &str, element: Option<&str>, spelling: Spelling) -> Option<String> {
    let Some(element) = element else { return Some(name.into()) };
    // GCC's OpenACC reduces only scalars.
    let subscripts = element.strip_prefix(name).filter(|_| spelling.model == Model::OpenMp)?;
    match spelling.language {
        _ if subscripts.contains(['.', '%']) => None,
        Language::Fortran => Some(name.into()),
        Language::C => Some(format!("{name}{}", subscripts.replace(']', ":1]"))),
    }
}

/// A race's help is a question, because only the user knows what the loop is meant to compute.
fn help_of_race(race: &Race, spelling: Spelling, variable: Option<&str>, names: &Names) -> String {
    let data = variable.map_or_else(|| "it".into(), |name| format!("`{name}`"));
    // These clauses take no member of a struct.
    let whole =
        variable.filter(|it| it.chars().all(|it| it.is_alphanumeric() || "_$".contains(it)));
    let reduced = match (whole, names.element.as_deref().filter(|&it| Some(it) != variable)) {
        _ if variable.is_none() => Some("a `reduction` clause for it".into()),
        (Some(name), element) => reduced_item(name, element, spelling).map(|item| {
            format!("`reduction(OP: {item})`, where OP is that update's operator, such as + or max")
        }),
        (None, _) => None,
    };
    let scalar = whole.filter(|_| {
        names.element_size.is_none()
            && names.element.as_deref().is_none_or(|it| Some(it) == variable)
    });
    let is_loop = matches!(race.parties, Parties::Iterations(_) | Parties::Lanes(_));
    let help = match (race.pattern, &race.parties) {
        _ if race.is_same_value && race.pattern == Pattern::Overwrite => {
            format!("should the store be `{}`?", spelling.bare("atomic write"))
        }
        (Pattern::Accumulation, parties) if *parties != Parties::Tasks && let Some(clause) = reduced => {
            format!("all of them update {data}; if they use it for nothing else, should the construct have {clause}?")
        }
        (Pattern::RunningValue, _) => format!(
            "each of them updates {data} and then uses the result, which a reduction would change; should \
             this be sequential, or can the two be one `{}`?",
            spelling.bare("atomic capture")
        ),
        (Pattern::Accumulation | Pattern::Update, _) => format!(
            "several of them update the same part of {data}; should the update be `{}`?",
            spelling.bare("atomic")
        ),
        (Pattern::Scratch, _) => {
            // A private pointer would point nowhere.
            let cure = whole.filter(|_| !names.is_pointer).map_or_else(
                || "should each have its own, declared within the construct".into(),
                |name| format!("should the construct have `private({name})`"),
            );
            format!("each of them writes {data} before it reads it; {cure}?")
        }
        (_, Parties::Tasks) => "should a `depend` clause or a `taskwait` order the two?".into(),
        // GCC may keep the value in a register, so that no read of it is seen.
        (Pattern::Overwrite, _) if is_loop && let Some(name) = scalar => format!(
            "each of them writes {data}; if one value is to come out, this loop is not parallel, and otherwise \
             should the construct have `private({name})`?"
        ),
        (Pattern::Overwrite, _) if is_loop => {
            "this loop is not parallel, since two iterations write one place; is the index right?"
                .into()
        }
        (Pattern::Dependence, _) if is_loop => {
            "this loop is not parallel, since one iteration reads what another writes; should it be \
             sequential, or write its results to a second array?"
                .into()
        }
        (_, Parties::Teams(_)) => {
            "nothing within a kernel orders its teams; should this be two kernels, or one team's \
             work?"
                .into()
        }
        _ => format!(
            "should a `{}` come between the two accesses, or should one thread make both?",
            spelling.bare("barrier")
        ),
    };
    if race.is_locked_across_teams {
        return format!("`critical` and locks order the threads of one team only, and {help}");
    }
    help
}
