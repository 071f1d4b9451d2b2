//! The numbers of teams and of threads that a region gets if it asks for none.

use crate::read_count;

/// One of the two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The number of teams.
    Teams,
    /// The number of threads in each team.
    Threads,
}

/// A number of teams or of threads that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} is `{text}`, but must be a whole number from 1 to {}", Extent::MAX)]
pub struct BadExtent {
    name: &'static str,
    text: String,
}

impl Extent {
    /// The most teams, and the most threads in one. Each is a thread of the system's.
    pub const MAX: u32 = 256;
    /// What both numbers are under a check, unless the user says otherwise.
    pub const FOR_CHECK: u32 = 4;

    /// The environment variable that has the number.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Teams => "OFFSIM_TEAMS",
            Self::Threads => "OFFSIM_THREADS",
        }
    }

    /// The command's option for the number.
    pub fn option(self) -> &'static str {
        match self {
            Self::Teams => "--teams",
            Self::Threads => "--threads",
        }
    }

    /// The number in `text`, which the user has given under `name`. There is none if the text is blank.
    pub fn read(name: &'static str, text: &str) -> Result<Option<u32>, BadExtent> {
        if text.trim().is_empty() {
            return Ok(None);
        }
        let number = read_count(text).and_then(|it| u32::try_from(it).ok());
        let number = number.filter(|number| (1..=Self::MAX).contains(number));
        number.map(Some).ok_or_else(|| BadExtent { name, text: text.into() })
    }
}
