//! The mapping bugs that a runtime finds.

use std::fmt;

pub use offsim_domain::check::Kind as FindingKind;
use offsim_domain::check::{self, Names};

/// A mapping bug. `offsim check` gives more details, such as the line of a kernel's access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding(pub(crate) check::Finding);

impl Finding {
    /// What is wrong.
    pub fn kind(&self) -> FindingKind {
        self.0.kind
    }

    /// The data that the finding is about: `argument 0` and so on, or a raw variable's name.
    pub fn variable(&self) -> Option<&str> {
        self.0.variable.as_ref().map(|variable| variable.expression.as_str())
    }

    /// The file and the line of the offload that is at fault, or that made what has leaked. For
    /// [`StaleHost`](FindingKind::StaleHost), they are those of the host's read.
    pub fn offload(&self) -> Option<(&str, u32)> {
        let place = self.0.during.as_ref().or(self.0.mapped.as_ref())?.location.as_ref()?;
        Some((&place.file, place.line))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind(), self.0.message(&Names::plain(&self.0)))?;
        let at = if self.kind() == FindingKind::StaleHost { "at" } else { "in the offload at" };
        self.offload().iter().try_for_each(|(file, line)| write!(f, ", {at} {file}:{line}"))
    }
}
