//! The findings that a directive's own sections give, before any kernel runs: `not-present`,
//! `partial-overlap` and `oversized-section`.

use offsim_domain::check::Kind;
use offsim_domain::operation::Operation;
use offsim_domain::{Address, HostAddr, Span};

use crate::draft::Draft;
use crate::model::Buffer;

/// One item of a directive, and the host's bytes that it names.
#[derive(Clone, Copy)]
pub(crate) struct Section<'a> {
    pub(crate) device: u32,
    pub(crate) operation: &'a Operation,
    pub(crate) item: Option<usize>,
    pub(crate) bytes: Span<HostAddr>,
}

impl Section<'_> {
    /// The section must be present, and is not.
    pub(crate) fn not_present(self) -> Draft {
        self.draft(Kind::NotPresent, None)
    }

    /// The section has some of the `mapped` bytes, which are those of `buffer`, and others too.
    pub(crate) fn partial_overlap(self, mapped: Span<HostAddr>, buffer: Option<&Buffer>) -> Draft {
        let mut draft = self.draft(Kind::PartialOverlap, Some((mapped.start(), mapped.end())));
        draft.finding.mapped = buffer.map(|it| it.creation.operation.directive.clone());
        draft.mapping_stack = buffer.and_then(|it| it.creation.stack.as_deref().copied());
        draft
    }

    /// The host's object ends within the section, at `end`.
    pub(crate) fn oversized(self, end: HostAddr) -> Draft {
        self.draft(Kind::OversizedSection, Some((self.bytes.start(), end)))
    }

    fn draft(self, kind: Kind, extent: Option<(HostAddr, HostAddr)>) -> Draft {
        let item = self.item.and_then(|item| self.operation.items.get(item));
        let lead = item.and_then(|item| item.offset_of(self.bytes.start())).unwrap_or(0);
        let offset = |at: HostAddr| lead + at.offset_from(self.bytes.start());
        let mut draft = Draft { module: self.operation.module, ..Draft::new(kind, self.device) };
        draft.finding.variable = item.and_then(|item| item.variable.clone());
        draft.finding.wanted = Some(lead..offset(self.bytes.end()));
        draft.finding.extent = extent.map(|(start, end)| offset(start)..offset(end));
        draft.finding.during = Some(self.operation.directive.clone());
        draft
    }
}
