//! A finding in the user's terms. These types are also a part of the JSON format.

use offsim_domain::check::{Kind, Location, Severity};
use serde::{Deserialize, Serialize};

use crate::process::Process;

/// No further caller is added to a finding that has this many notes.
const MAX_NOTES: usize = 40;

/// One bug, with its names and lines.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Finding {
    pub(super) kind: Kind,
    pub(super) severity: Severity,
    /// The variable as the user would write it, such as `grid.cell`.
    pub(super) variable: Option<String>,
    /// All the variables, if one directive has leaked several. The first is `variable`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) variables: Vec<String>,
    /// The words by which the help lists the variable in a clause.
    #[serde(skip)]
    pub(super) item: Option<String>,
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
    /// What had happened to the data, the latest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) history: Vec<Note>,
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
    variables: Vec<String>,
    place: Place,
}

#[derive(PartialEq, Eq, Hash)]
enum Place {
    Line(String, u32),
    /// Without debug information, only the notes tell two findings apart.
    Unknown(Vec<Note>),
}

impl Finding {
    /// Takes in a later finding with the same cause, and says whether its data was mapped by another caller.
    /// That tells the buffers of an allocator apart, which all have one name.
    pub(super) fn add_caller_of(&mut self, other: &Self) -> bool {
        let own = self.mapping_stack.get(1);
        let is_new = |caller: &&Location| {
            own != Some(caller)
                && self.notes.iter().all(|note| note.location.as_ref() != Some(caller))
        };
        let new = other.mapping_stack.get(1).filter(is_new).cloned();
        let is_new = new.is_some();
        if is_new && self.notes.len() < MAX_NOTES {
            self.notes.push(Note { message: "also mapped in this call".into(), location: new });
        }
        is_new
    }

    pub(super) fn identity(&self) -> Identity {
        let place = match &self.location {
            Some(location) => Place::Line(location.file.clone(), location.line),
            None => Place::Unknown(self.notes.clone()),
        };
        Identity {
            kind: self.kind,
            variable: self.variable.clone(),
            variables: self.variables.clone(),
            place,
        }
    }
}
