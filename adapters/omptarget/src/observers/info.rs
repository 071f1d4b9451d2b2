//! The lines that `LIBOMPTARGET_INFO` asks for.

use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use offsim_domain::openmp::{MapItem, Mapping, Modifiers, Motion, MotionData, Role};
use offsim_domain::operation::{Clause, Launch, Operation};
use offsim_domain::plan::{Plan, Way, Word};
use offsim_domain::source::Verb;
use offsim_domain::table::Entry;
use offsim_domain::{HostAddr, Span};
use offsim_ports::observer::{Edge, Origin, Step};
use offsim_runtime_sink::stdio;

use super::names;
use crate::diagnostics::setting;
use crate::runtime::{Device, Runtime};

/// What a line is about, as its bit in the setting.
#[derive(Clone, Copy)]
enum Topic {
    Items = 0x1,
    Reuse = 0x2,
    Table = 0x4,
    Change = 0x8,
    Launch = 0x10,
    Copy = 0x20,
    NoCounterpart = 0x40,
}

pub(crate) struct Info {
    topics: AtomicU32,
}

impl Info {
    pub(super) fn from_env() -> Self {
        let parse = |text: &str| match text.to_lowercase().strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok(),
            None => text.parse().ok().or_else(|| text.parse().ok().map(i32::cast_unsigned)),
        };
        let topics = setting("LIBOMPTARGET_INFO", "a set of bits, such as 48, 0x30 or -1", parse);
        Self { topics: topics.unwrap_or(0).into() }
    }

    pub(crate) fn set(&self, topics: u32) {
        self.topics.store(topics, Relaxed);
    }

    #[inline]
    pub(super) fn is_on(&self) -> bool {
        self.topics.load(Relaxed) != 0
    }

    fn say(&self, topic: Topic, device: u32, text: impl FnOnce() -> String) {
        if self.topics.load(Relaxed) & topic as u32 != 0 {
            let prefix = format!("offsim: info: device {device}: ");
            let lines = text().lines().flat_map(|line| [&prefix, line, "\n"]).collect::<String>();
            stdio::flush_pending();
            // The lines are one write, so that other threads' output does not cut into it.
            let _ = std::io::stderr().write_all(lines.as_bytes());
        }
    }

    /// Says that the item at `position` points at nothing that is mapped.
    pub(crate) fn no_counterpart(&self, device: u32, operation: &Operation, position: usize) {
        self.say(Topic::NoCounterpart, device, || {
            let name = quoted(operation.expression(position));
            format!("{name} has no counterpart on the device, at {}", operation.directive.place())
        });
    }

    fn launch(&self, device: u32, operation: &Operation, plan: &Plan) {
        let Some(Launch { symbol, teams, thread_limit, .. }) = &operation.launch else { return };
        let clauses = operation.items.iter().map(|item| &item.clause).enumerate();
        let arguments = clauses.filter(|(_, clause)| match clause {
            Some(Clause::Hidden | Clause::Map(MapItem::Literal(_) | MapItem::Private { .. })) => {
                true
            }
            Some(Clause::Map(
                MapItem::Map(Mapping { role, .. }) | MapItem::AddressOf { role, .. },
            )) => *role == Role::Argument,
            _ => false,
        });
        for ((position, item), word) in arguments.zip(plan.words()) {
            if let (Some(Clause::Map(MapItem::Map(mapping))), Word::Literal(1..)) = (item, word)
                && !mapping.modifiers.contains(Modifiers::IN_PLACE)
            {
                self.no_counterpart(device, operation, position);
            }
        }
        self.say(Topic::Launch, device, || {
            let or_any = |count| if count == 0 { "any".into() } else { format!("{count}") };
            let (teams, limit) = (or_any(*teams), or_any(*thread_limit));
            format!("launching {symbol} with teams: {teams}, thread limit: {limit}")
        });
    }

    pub(super) fn operation(
        &self,
        runtime: &Runtime,
        device: u32,
        edge: Edge,
        operation: &Operation,
    ) {
        let title =
            || format!("`{}` at {}", operation.directive.name(), operation.directive.place());
        match edge {
            Edge::Begin => self.say(Topic::Items, device, || {
                format!("{} begins{}", title(), describe_items(operation))
            }),
            Edge::End => self.say(Topic::Table, device, || {
                let table = names::device(runtime, device).map(|it| describe_table(runtime, it));
                format!("after {}, {}", title(), table.unwrap_or_default())
            }),
        }
    }

    pub(super) fn step(
        &self,
        Origin { device, operation }: Origin<'_>,
        edge: Edge,
        step: &Step<'_>,
    ) {
        let name = |item| quoted(operation.and_then(|it| it.expression(item)));
        match (edge, *step, operation) {
            (_, Step::Reference { item, entry, address, is_new }, _) => {
                let (topic, verb) = match (is_new, entry.is_referenced()) {
                    (true, _) => (Topic::Change, "mapping"),
                    (false, true) => (Topic::Reuse, "reusing"),
                    (false, false) => (Topic::Change, "unmapping"),
                };
                self.say(topic, device, || {
                    let (name, counts) = (name(item), counts(&entry));
                    format!(
                        "{verb} {name}: {} on the host, {address} on the device, {counts}",
                        entry.host
                    )
                });
            }
            (Edge::Begin, Step::Copy { item, way, host, address, .. }, _) => {
                self.say(Topic::Copy, device, || {
                    let (len, host) = (host.shape().bytes(), host.start());
                    let item = operation.map_or(item, |it| it.copied_item(item, host));
                    let way = match way {
                        Way::ToDevice => format!("from host {host} to device {address}"),
                        Way::ToHost => format!("from device {address} to host {host}"),
                    };
                    format!("copying {len} of {} {way}", name(item))
                });
            }
            (Edge::Begin, Step::Attach { item, address, value }, _) => {
                self.say(Topic::Copy, device, || {
                    format!(
                        "attaching a pointer in {}: device {address} gets {value:#x}",
                        name(item)
                    )
                });
            }
            (Edge::Begin, Step::Call { plan, .. }, Some(operation)) => {
                self.launch(device, operation, plan);
            }
            _ => {}
        }
    }
}

fn quoted(name: Option<&str>) -> String {
    name.map_or_else(|| "unnamed data".into(), |name| format!("`{name}`"))
}

fn counts(entry: &Entry) -> String {
    let dynamic = if entry.is_permanent { "permanent".into() } else { entry.dynamic.to_string() };
    format!("references: {dynamic}, held: {}", entry.hold)
}

/// A line for each item, after a line break.
fn describe_items(operation: &Operation) -> String {
    let mut text = String::new();
    for (position, item) in operation.items.iter().enumerate() {
        let described =
            item.clause.as_ref().and_then(|it| describe_clause(it, operation.directive.verb));
        if let Some((kind, span)) = described {
            let span = span.map(|span| format!(", {span}")).unwrap_or_default();
            let _ = write!(text, "\n  {kind}: {}{span}", quoted(operation.expression(position)));
        }
    }
    text
}

/// The kind of an item and its bytes, unless the user never wrote the item.
fn describe_clause(clause: &Clause, verb: Verb) -> Option<(String, Option<Span<HostAddr>>)> {
    let item = match clause {
        Clause::Hidden => return None,
        Clause::Motion(Motion { data, modifiers }) => {
            let span = if let MotionData::Contiguous(span) = data { Some(*span) } else { None };
            return Some((map_type(*modifiers, verb), span));
        }
        Clause::Map(item) => *item,
    };
    Some(match item {
        MapItem::Literal(_) => ("by value".into(), None),
        MapItem::Private { span, initialized, .. } => {
            (if initialized { "firstprivate" } else { "private" }.into(), Some(span))
        }
        MapItem::Map(Mapping { role: Role::Answer, span, .. }) if span.is_empty() => {
            ("use_device_addr".into(), Some(span))
        }
        MapItem::Map(Mapping { modifiers, span, .. }) => (map_type(modifiers, verb), Some(span)),
        MapItem::AddressOf { span, .. } => ("address".into(), Some(span)),
        MapItem::Value(span) | MapItem::Descriptor { span, .. } => ("by value".into(), Some(span)),
        MapItem::Attach { .. } | MapItem::Pointer(_) => ("attach".into(), None),
        MapItem::Capture { variable, .. } => ("capture".into(), Some(variable)),
    })
}

fn map_type(modifiers: Modifiers, verb: Verb) -> String {
    const WORDS: [(Modifiers, &str); 4] = [
        (Modifiers::IMPLICIT, "implicit "),
        (Modifiers::ALWAYS, "always "),
        (Modifiers::PRESENT, "present "),
        (Modifiers::HOLD, "ompx_hold "),
    ];
    let kind = match (modifiers.contains(Modifiers::TO), modifiers.contains(Modifiers::FROM)) {
        (true, true) => "tofrom",
        (true, false) => "to",
        (false, true) => "from",
        _ if modifiers.contains(Modifiers::DELETE) => "delete",
        _ if verb == Verb::Exit => "release",
        _ => "alloc",
    };
    let words = WORDS.into_iter().filter(|&(modifier, _)| modifiers.contains(modifier));
    words.map(|(_, word)| word).chain([kind]).collect()
}

/// A heading, and a line for each of the device's mappings.
pub(crate) fn describe_table(runtime: &Runtime, device: &Device) -> String {
    let mappings = match device.mappings() {
        Ok(mappings) => mappings,
        Err(error) => return error.to_string(),
    };
    let plural = if mappings.len() == 1 { "" } else { "s" };
    let mut text = format!("{} mapping{plural}", mappings.len());
    for (entry, address) in mappings {
        let (name, host, counts) =
            (quoted(names::of_mapping(runtime, &entry).as_deref()), entry.host, counts(&entry));
        let _ = write!(text, "\n  {name}: {host} on the host, {address} on the device, {counts}");
    }
    text
}
