//! The parts of the user's program that a report names: places, directives and variables.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A place in the user's source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    /// The path of the source file. It is empty if only the line is known.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
    /// The column in bytes, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    /// The function that contains the place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
}

impl Location {
    /// A place of which only the file and the line are known.
    pub fn new(file: impl Into<String>, line: u32) -> Self {
        Self { file: file.into(), line, column: None, function: None }
    }

    /// Words for a place that may be unknown, which can follow "at".
    pub fn or_unknown(place: Option<&Self>) -> String {
        place.map_or_else(|| "an unknown place (build with -g)".into(), Self::to_string)
    }
}

impl From<&std::panic::Location<'_>> for Location {
    fn from(place: &std::panic::Location<'_>) -> Self {
        Self::new(place.file(), place.line())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.file {
            "" => write!(f, "line {}", self.line),
            file => write!(f, "{file}:{}", self.line),
        }?;
        self.column.iter().try_for_each(|column| write!(f, ":{column}"))?;
        self.function.iter().try_for_each(|function| write!(f, " in `{function}`"))
    }
}

/// A programming model whose directives map data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Model {
    /// OpenMP.
    OpenMp,
    /// OpenACC.
    OpenAcc,
}

/// What a [`Directive`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Verb {
    /// An OpenMP target region.
    Target,
    /// The start of an OpenMP data region, or `target enter data`.
    Enter,
    /// The end of an OpenMP data region, or `target exit data`.
    Exit,
    /// A `target update`.
    Update,
    /// An offload in Intel's model, which the Rust API uses too.
    Offload,
    /// A call of one of the runtime's routines, or the loading of an image.
    Routine,
}

/// Something that the program asks of a device.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Directive {
    /// What the directive does.
    pub verb: Verb,
    /// Where the directive is, if the compiler says.
    pub location: Option<Location>,
}

impl Directive {
    /// A call of a routine, such as `omp_target_memcpy`. Compilers do not say where those are.
    pub const ROUTINE: Self = Self { verb: Verb::Routine, location: None };

    /// The directive's name in OpenMP, or else a word for what it is.
    pub fn name(&self) -> &'static str {
        match self.verb {
            Verb::Target => "target",
            Verb::Enter => "target enter data",
            Verb::Exit => "target exit data",
            Verb::Update => "target update",
            Verb::Offload => "offload",
            Verb::Routine => "routine",
        }
    }

    /// The function that contains the directive, if the compiler says.
    pub fn function(&self) -> Option<&str> {
        self.location.as_ref()?.function.as_deref()
    }

    /// Where the directive is, as words that can follow "at".
    pub fn place(&self) -> String {
        Location::or_unknown(self.location.as_ref())
    }
}

/// A variable, or a section of one, as a clause names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variable {
    /// The text that the user wrote, such as `a[0:n]`.
    pub expression: String,
    /// The line of the variable's declaration, or of the clause.
    pub line: Option<u32>,
    /// The executable or library whose debug information has the variable's type.
    pub module: Option<String>,
}

impl Variable {
    /// A variable of which only the name is known.
    pub fn named(expression: impl Into<String>) -> Self {
        Self { expression: expression.into(), ..Self::default() }
    }
}
