//! The lines that `LIBOMPTARGET_INFO` asks for.

use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use offsim_domain::openmp::{MapItem, Mapping, Modifiers, Motion, MotionData, Role};
use offsim_domain::plan::{Plan, Way, Word};
use offsim_domain::table::Entry;
use offsim_ports::observer::{Edge, Step};
use offsim_runtime_sink::stdio;

use super::{Watcher, name_of};
use crate::construct::{Action, Construct, Launch};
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
            // One write, so that other threads' output does not cut into it.
            let _ = std::io::stderr().write_all(lines.as_bytes());
        }
    }

    /// Says that the item at `position` points at nothing that is mapped.
    pub(crate) fn no_counterpart(&self, construct: &Construct<'_>, position: usize) {
        self.say(Topic::NoCounterpart, construct.device.index(), || {
            let name = quoted(construct.items.expression(position));
            format!("{name} has no counterpart on the device, at {}", construct.source())
        });
    }

    fn launch(&self, construct: &Construct<'_>, plan: &Plan) {
        let Action::Launch(Launch { teams, thread_limit, .. }) = construct.action else { return };
        let arguments = construct.items.maps.iter().enumerate().filter(|(_, item)| match item {
            MapItem::Literal(_) | MapItem::Private { .. } => true,
            MapItem::Map(Mapping { role, .. }) | MapItem::AddressOf { role, .. } => {
                *role == Role::Argument
            }
            MapItem::Attach { .. } | MapItem::Capture { .. } => false,
        });
        for ((position, item), word) in arguments.zip(plan.words()) {
            if let (MapItem::Map(mapping), Word::Literal(1..)) = (item, word)
                && !mapping.modifiers.contains(Modifiers::IN_PLACE)
            {
                self.no_counterpart(construct, position);
            }
        }
        self.say(Topic::Launch, construct.device.index(), || {
            let or_any = |count| if count == 0 { "any".into() } else { format!("{count}") };
            format!(
                "launching {} with teams: {}, thread limit: {}",
                construct.kernel_name().unwrap_or_default(),
                or_any(teams),
                or_any(thread_limit)
            )
        });
    }
}

impl Watcher for Info {
    fn construct(&self, edge: Edge, construct: &Construct<'_>) {
        let Construct { runtime, device, .. } = *construct;
        let title = || format!("`{}` at {}", construct.kind(), construct.source());
        match edge {
            Edge::Begin => self.say(Topic::Items, device.index(), || {
                format!("{} begins{}", title(), describe_items(construct))
            }),
            Edge::End => self.say(Topic::Table, device.index(), || {
                format!("after {}, {}", title(), describe_table(runtime, device))
            }),
        }
    }

    fn step(&self, device: u32, edge: Edge, step: &Step<'_>, construct: Option<&Construct<'_>>) {
        let name = |item| quoted(construct.and_then(|it| it.items.expression(item)));
        match (edge, *step, construct) {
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
            (Edge::Begin, Step::Copy { item, way, host, address }, _) => {
                self.say(Topic::Copy, device, || {
                    let (len, host) = (host.shape().bytes(), host.start());
                    let item = construct.map_or(item, |it| it.items.copied(item, host));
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
            (Edge::Begin, Step::Call { plan, .. }, Some(construct)) => self.launch(construct, plan),
            _ => {}
        }
    }
}

fn quoted(name: Option<String>) -> String {
    name.map_or_else(|| "unnamed data".into(), |name| format!("`{name}`"))
}

fn counts(entry: &Entry) -> String {
    let dynamic = if entry.is_permanent { "permanent".into() } else { entry.dynamic.to_string() };
    format!("references: {dynamic}, held: {}", entry.hold)
}

/// A line for each item, after a line break.
fn describe_items(Construct { items, action, .. }: &Construct<'_>) -> String {
    let maps = items.maps.iter().map(|item| match *item {
        MapItem::Literal(_) => ("by value".into(), None),
        MapItem::Private { span, initialized, .. } => {
            (if initialized { "firstprivate" } else { "private" }.into(), Some(span))
        }
        MapItem::Map(Mapping { role: Role::Answer, span, .. }) if span.is_empty() => {
            ("use_device_addr".into(), Some(span))
        }
        MapItem::Map(Mapping { modifiers, span, .. }) => (map_type(modifiers, *action), Some(span)),
        MapItem::AddressOf { span, .. } => ("address".into(), Some(span)),
        MapItem::Attach { .. } => ("attach".into(), None),
        MapItem::Capture { variable, .. } => ("capture".into(), Some(variable)),
    });
    let motions = items.motions.iter().map(|Motion { data, modifiers }| {
        let span = if let MotionData::Contiguous(span) = data { Some(*span) } else { None };
        (map_type(*modifiers, *action), span)
    });
    let mut text = String::new();
    for (position, (kind, span)) in maps.chain(motions).enumerate() {
        if items.is_listed(position) {
            let span = span.map(|span| format!(", {span}")).unwrap_or_default();
            let _ = write!(text, "\n  {kind}: {}{span}", quoted(items.expression(position)));
        }
    }
    text
}

fn map_type(modifiers: Modifiers, action: Action) -> String {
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
        _ if matches!(action, Action::Exit) => "release",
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
        let (name, host, counts) = (quoted(name_of(runtime, &entry)), entry.host, counts(&entry));
        let _ = write!(text, "\n  {name}: {host} on the host, {address} on the device, {counts}");
    }
    text
}
