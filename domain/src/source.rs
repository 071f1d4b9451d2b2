//! The parts of the user's program that a report names: places, directives and variables.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fortran::Bounds;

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

    /// The place in one of LLVM's strings of the form `;file;function;line;column;;`. Without `-g` it has none.
    pub fn of_ident(text: &str) -> Option<Self> {
        // From the right, since a file's name may have a semicolon in it.
        let mut fields = text.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(4, ';');
        let (column, line, function, file) =
            (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
        let line = line.parse().ok().filter(|&line| line != 0)?;
        Some(Self {
            file: file.into(),
            line,
            column: column.parse().ok(),
            function: Some(function.into()),
        })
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

/// The standard that a directive belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Model {
    /// OpenMP.
    #[default]
    OpenMp,
    /// OpenACC.
    OpenAcc,
}

impl Model {
    /// The model's words for a construct that runs on a device.
    pub fn region(self) -> &'static str {
        match self {
            Self::OpenMp => "target region",
            Self::OpenAcc => "compute region",
        }
    }
}

/// The notation of a part of the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Language {
    /// C and C++, and any language that is not known.
    #[default]
    C,
    /// Fortran.
    Fortran,
}

impl Language {
    /// What stands between a struct and its member.
    pub fn member_operator(self) -> char {
        match self {
            Self::C => '.',
            Self::Fortran => '%',
        }
    }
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
    /// The standard that the directive belongs to. It means nothing for [`Verb::Offload`].
    pub model: Model,
    /// The language that the directive is written in.
    pub language: Language,
    /// Whether the directive has OpenACC's `async` clause.
    pub is_async: bool,
}

impl Directive {
    /// A call of a routine, such as `omp_target_memcpy`. Compilers do not say where those are.
    pub const ROUTINE: Self = Self::new(Verb::Routine, None);

    /// A directive that is taken for OpenMP in C.
    pub const fn new(verb: Verb, location: Option<Location>) -> Self {
        Self { verb, location, model: Model::OpenMp, language: Language::C, is_async: false }
    }

    /// The directive's name in its model, or else a word for what it is.
    pub fn name(&self) -> &'static str {
        match (self.verb, self.model) {
            (Verb::Target, Model::OpenMp) => "target",
            (Verb::Enter, Model::OpenMp) => "target enter data",
            (Verb::Exit, Model::OpenMp) => "target exit data",
            (Verb::Update, Model::OpenMp) => "target update",
            (Verb::Target, Model::OpenAcc) => "compute",
            (Verb::Enter, Model::OpenAcc) => "enter data",
            (Verb::Exit, Model::OpenAcc) => "exit data",
            (Verb::Update, Model::OpenAcc) => "update",
            (Verb::Offload, _) => "offload",
            (Verb::Routine, _) => "routine",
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
    /// The text that the user wrote, such as `a[0:n]`. If it was found from an address, it has
    /// numbers instead.
    pub expression: String,
    /// The line of the variable's declaration, or of the clause.
    pub line: Option<u32>,
    /// The executable or library whose debug information has the variable's type.
    pub module: Option<String>,
    /// What the running program showed of the variable, if it was found from an address.
    pub object: Option<Box<Object>>,
    /// The expression without the numbers that it has this time, if it was found from an address.
    pub label: Option<String>,
}

impl Variable {
    /// A variable of which only the name is known.
    pub fn named(expression: impl Into<String>) -> Self {
        Self { expression: expression.into(), ..Self::default() }
    }

    /// A variable that was found from an address, in `object`.
    pub fn found(expression: String, object: Object) -> Self {
        let variable = Self { expression, object: Some(Box::new(object)), ..Self::default() };
        Self { label: Some(without_numbers(variable.name())), ..variable }
    }

    /// The expression without its sections: `rows[i]` for `rows[i][0:n]`, and `b%u` for `b%u(:,2)`.
    pub fn name(&self) -> &str {
        let is_fortran = self.object.as_ref().is_some_and(|it| it.language == Language::Fortran);
        let (mut depth, mut open) = (0, 0);
        for (at, symbol) in self.expression.char_indices() {
            match symbol {
                '[' | '(' if depth == 0 && (symbol == '[' || is_fortran) => (depth, open) = (1, at),
                '[' | '(' => depth += 1,
                ']' | ')' => depth -= 1,
                ':' if depth == 1 && open > 0 => return &self.expression[..open],
                _ => {}
            }
        }
        &self.expression
    }

    /// A text that is the same whenever one clause runs.
    pub fn label(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.expression)
    }
}

/// `b(:)%u` for `b(2)%u`. The subscripts are numbers.
fn without_numbers(name: &str) -> String {
    let mut parts = name.split_inclusive(['[', '(']);
    let mut label = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let (subscripts, rest) = part.split_at(part.find([']', ')']).unwrap_or_default());
        label.extend([&vec![":"; subscripts.split(',').count()].join(","), rest]);
    }
    label
}

/// The object that has a [`Variable`]: the target of the last pointer that its expression follows,
/// or else the variable with which that starts. An item's offsets count from the object's start.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Object {
    /// The object's expression, such as `b%u`. In C, a pointer's name stands for its target.
    pub name: String,
    /// The host's address of the object, or of its first element.
    pub start: u64,
    /// The language of that expression.
    pub language: Language,
    /// Where the module's debug information has the type of the object, or of each of its elements.
    pub type_offset: Option<u64>,
    /// How the elements lie.
    pub shape: Shape,
    /// Whether the directive can name the object. If not, the name is that of a caller.
    pub is_in_scope: bool,
    /// Whether only the kernel has a variable of that name, and the host has none at this address.
    #[serde(default)]
    pub is_kernels_only: bool,
}

/// How the elements of an [`Object`] lie in memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    /// The object is no array.
    Single,
    /// The object is an array of C's, whose dimensions have these lengths where they are known.
    Rows(Vec<Option<u64>>),
    /// The object is an array of Fortran's.
    Columns(Bounds),
    /// The object is an array whose elements cannot be found.
    Unknown,
}

impl Object {
    /// The object's bounds, if it is a Fortran array and they are known.
    pub fn bounds(&self) -> Option<&Bounds> {
        match &self.shape {
            Shape::Columns(bounds) => Some(bounds),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(expression: &str, language: Language) -> Variable {
        let (name, shape) = (String::new(), Shape::Unknown);
        let object = Object {
            name,
            start: 0,
            language,
            type_offset: None,
            shape,
            is_in_scope: true,
            is_kernels_only: false,
        };
        Variable::found(expression.into(), object)
    }

    #[test]
    fn a_name_has_no_sections_and_a_label_has_no_numbers() {
        for (variable, name, label) in [
            (Variable::named("rows[i][0:n]"), "rows[i]", "rows[i][0:n]"),
            (found("rows[3][0:8]", Language::C), "rows[3]", "rows[:]"),
            (found("b2(2,-1)%u(:,0:12)", Language::Fortran), "b2(2,-1)%u", "b2(:,:)%u"),
            (found("t", Language::Fortran), "t", "t"),
        ] {
            assert_eq!((variable.name(), variable.label()), (name, label));
        }
    }
}
