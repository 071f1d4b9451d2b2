//! Which kinds of finding the check of each process was looking for.

use std::collections::BTreeSet;

use offsim_domain::check::{Effect, Kind, Remark};
use serde::{Deserialize, Serialize};

use crate::process::Process;

/// A process that has used a device, and what it was checked for.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Checked {
    #[serde(flatten)]
    pub(crate) process: Process,
    /// Reports of the first release lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) checks: Option<Coverage>,
    /// Whether it has launched a kernel. Reports of the first release lack that too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) has_launched: Option<bool>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Coverage {
    /// The kinds that the check was looking for.
    pub(super) on: Vec<Kind>,
    /// All other kinds, with the reasons.
    pub(super) off: Vec<Limit>,
    /// Kinds that were on, but of which the check may have missed more than it usually does.
    pub(super) reduced: Vec<Limit>,
}

/// Some kinds that were off or reduced for the same reason.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Limit {
    pub(super) kinds: Vec<Kind>,
    pub(super) reason: String,
}

impl Coverage {
    pub(super) fn new(remarks: &BTreeSet<Remark>, gaps: &BTreeSet<String>) -> Self {
        let (mut on, mut off, mut reduced) = (Kind::ALL.to_vec(), Vec::new(), Vec::new());
        for remark in remarks {
            let limit =
                |kinds: &[Kind]| Limit { kinds: kinds.to_vec(), reason: remark.message().into() };
            match remark.effect() {
                Effect::Off(kinds) => {
                    on.retain(|kind| !kinds.contains(kind));
                    off.push(limit(kinds));
                }
                Effect::Reduced(kinds) => reduced.push(limit(kinds)),
                Effect::Failed => {}
            }
        }
        reduced
            .extend(gaps.iter().map(|gap| Limit { kinds: vec![Kind::Race], reason: gap.clone() }));
        Self { on, off, reduced }
    }

    pub(super) fn limits(&self) -> impl Iterator<Item = &Limit> {
        self.off.iter().chain(&self.reduced)
    }

    /// A line for each limit, such as "not checked for leak: the process ended…".
    pub(super) fn limit_lines(&self) -> impl Iterator<Item = String> {
        let off = self.off.iter().map(|limit| ("not", limit));
        off.chain(self.reduced.iter().map(|limit| ("only partly", limit))).map(|(extent, limit)| {
            format!("{extent} checked for {}: {}", list(&limit.kinds), limit.reason)
        })
    }

    /// One line with the kinds that were on, and with each limit.
    pub(super) fn describe(&self) -> String {
        let on = format!("checked for {}", list(&self.on));
        [on].into_iter().chain(self.limit_lines()).collect::<Vec<_>>().join("; ")
    }
}

fn list(kinds: &[Kind]) -> String {
    kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", ")
}
