//! A finding in the user's terms. These types are also a part of the JSON format.

use offsim_domain::check::{Kind, Location, Severity};
use serde::{Deserialize, Serialize};

use crate::process::Process;

/// One bug, with its names and lines.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Finding {
    pub(super) kind: Kind,
    pub(super) severity: Severity,
    /// The variable as the user would write it, such as `grid.cell`.
    pub(super) variable: Option<String>,
    /// The part of the variable that was accessed, such as `grid.cell[7]`.
    pub(super) element: Option<String>,
    /// The innermost frame in the user's own source, or else the nearest directive.
    pub(super) location: Option<Location>,
    pub(super) message: String,
    /// An edit that mends the bug, or a question that leads to one. It is empty if neither is known.
    pub(super) help: String,
    pub(super) notes: Vec<Note>,
    /// The calls in the user's source that led to the access or the `free`, the innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) stack: Vec<Location>,
    /// The calls that led to the data directive or the allocation, the innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) mapping_stack: Vec<Location>,
    /// How many times it was made, in all processes together.
    pub(super) count: u64,
    pub(super) device: u32,
    /// The processes that made it, in order.
    pub(super) processes: Vec<Process>,
}

/// Another place or fact that has a part in a finding.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Note {
    pub(super) message: String,
    pub(super) location: Option<Location>,
}

/// Findings that have the same identity are shown as one.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Identity {
    kind: Kind,
    variable: Option<String>,
    place: Place,
}

#[derive(PartialEq, Eq, Hash)]
enum Place {
    Line(String, u32),
    /// Without debug information, only the notes tell two findings apart.
    Unknown(Vec<Note>),
}

impl Finding {
    pub(super) fn identity(&self) -> Identity {
        let place = match &self.location {
            Some(location) => Place::Line(location.file.clone(), location.line),
            None => Place::Unknown(self.notes.clone()),
        };
        Identity { kind: self.kind, variable: self.variable.clone(), place }
    }
}
