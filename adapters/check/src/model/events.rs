//! The latest things that have happened to one buffer.

use offsim_domain::check::{Deed, Event};
use offsim_domain::source::Directive;

/// The most events that are kept. The first stays, since it says where the buffer came from.
const MAX_EVENTS: usize = 24;

/// What has done something to a buffer.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place<'a> {
    Directive(&'a Directive),
    /// The instruction at this address of the host's.
    Code(u64),
}

/// Events, the latest last, each with the address of its instruction if it has one. A loop repeats the same few,
/// so each is kept only once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Events(pub(crate) Vec<(Event, Option<u64>)>);

impl Events {
    pub(super) fn add(&mut self, deed: Deed, place: Place<'_>) {
        let (directive, code) = match place {
            Place::Directive(directive) => (Some(directive), None),
            Place::Code(address) => (None, Some(address)),
        };
        let is_same = |(it, at): &(Event, _)| {
            (it.deed, *at, it.directive.as_ref()) == (deed, code, directive)
        };
        if let Some(position) = self.0.iter().rposition(is_same) {
            return self.0[position..].rotate_left(1);
        }
        if self.0.len() == MAX_EVENTS {
            self.0.remove(1);
        }
        self.0.push((Event { deed, directive: directive.cloned(), frame: None }, code));
    }
}
