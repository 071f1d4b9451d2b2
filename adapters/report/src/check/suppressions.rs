//! The findings that a team has chosen to live with.

use std::io;
use std::path::{Path, PathBuf};

use offsim_domain::check::Kind;
use serde::{Deserialize, Serialize};

use super::finding::Finding;
use super::pattern::{Pattern, escape};
use super::report::Report;

const VERSION: u32 = 1;

/// Why a file of suppressions cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SuppressionsError {
    /// The file cannot be read.
    #[error("cannot read the suppressions in `{}`: {cause}", file.display())]
    Unreadable {
        /// The file.
        file: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The file is not TOML, or has an entry that makes no sense.
    #[error("cannot read the suppressions in `{}`: {}", file.display(), cause.to_string().trim_end())]
    Invalid {
        /// The file.
        file: PathBuf,
        /// The mistake, and its line.
        cause: Box<toml::de::Error>,
    },
}

/// A list of known findings, which are left out of a report. It is also the TOML format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suppressions {
    #[serde(default)]
    version: Version,
    #[serde(default, rename = "suppress")]
    rules: Vec<Rule>,
}

/// The version of the format. Only the one that this release knows can be read.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
struct Version;

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        let unknown = || format!("this offsim reads version {VERSION} only; upgrade it");
        (version == VERSION).then_some(Self).ok_or_else(unknown)
    }
}

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        VERSION
    }
}

/// One entry. It matches a finding that has all of the fields that it gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Fields", into = "Fields")]
struct Rule {
    fields: Fields,
    file: Option<Name>,
    variable: Option<Name>,
}

/// An entry as it is written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    kind: Option<Kind>,
    file: Option<String>,
    variable: Option<String>,
    reason: Option<String>,
}

/// What an entry demands of a finding's file or variable.
#[derive(Clone, Debug)]
enum Name {
    Like(Pattern),
    /// The finding must have none. The entry says so with an empty string.
    Unknown,
}

/// A finding, as entries see it.
struct Subject<'a> {
    finding: &'a Finding,
    variable: Option<&'a String>,
    /// The path is absolute, so that an entry matches in whichever folder the command runs.
    file: Option<String>,
}

impl TryFrom<Fields> for Rule {
    type Error = &'static str;

    fn try_from(fields: Fields) -> Result<Self, Self::Error> {
        if matches!(fields, Fields { kind: None, file: None, variable: None, .. }) {
            return Err(
                "it needs a `kind`, a `file` or a `variable`, or it would hide every finding",
            );
        }
        Ok(Self::new(fields))
    }
}

impl From<Rule> for Fields {
    fn from(rule: Rule) -> Self {
        rule.fields
    }
}

impl Rule {
    fn new(fields: Fields) -> Self {
        let name = |text: &Option<String>, pattern: fn(&str) -> String| {
            text.as_deref().map(|text| match text.trim() {
                "" => Name::Unknown,
                text => Name::Like(Pattern::new(&pattern(text))),
            })
        };
        let path_end =
            |it: &str| format!("*/{}", it.trim_start_matches("./").trim_start_matches('/'));
        let (file, variable) =
            (name(&fields.file, path_end), name(&fields.variable, str::to_owned));
        Self { fields, file, variable }
    }

    fn matches(&self, Subject { finding, variable, file }: &Subject<'_>) -> bool {
        let allows = |name: &Option<Name>, actual: Option<&String>| match (name, actual) {
            (None, _) | (Some(Name::Unknown), None) => true,
            (Some(Name::Like(pattern)), Some(actual)) => pattern.matches(actual),
            _ => false,
        };
        self.fields.kind.is_none_or(|kind| kind == finding.kind)
            && allows(&self.variable, *variable)
            && allows(&self.file, file.as_ref())
    }
}

impl<'a> Subject<'a> {
    fn new(finding: &'a Finding) -> Self {
        let absolute = |file| Some(std::path::absolute(file).ok()?.display().to_string());
        let file = finding.location.as_ref().and_then(|place| absolute(&place.file));
        Self { finding, variable: finding.variable.as_ref(), file }
    }

    /// One for each of the finding's variables.
    fn each(finding: &'a Finding) -> impl Iterator<Item = Self> {
        let others =
            finding.variables.iter().map(|it| Self { variable: Some(it), ..Self::new(finding) });
        std::iter::once(Self::new(finding)).chain(others)
    }
}

impl Suppressions {
    /// Reads a TOML file of suppressions.
    pub fn read(file: &Path) -> Result<Self, SuppressionsError> {
        let text = std::fs::read_to_string(file)
            .map_err(|cause| SuppressionsError::Unreadable { file: file.to_owned(), cause })?;
        toml::from_str(&text).map_err(|cause| SuppressionsError::Invalid {
            file: file.to_owned(),
            cause: cause.into(),
        })
    }

    /// Adds an entry for each of `report`'s findings, which matches only that kind, file and variable.
    ///
    /// It returns the number of findings that got no entry because they have neither a file nor a
    /// variable. An entry for one of those would hide other bugs of the same kind.
    pub fn add_findings(&mut self, report: &Report) -> usize {
        let mut nameless = 0;
        for subject in report.findings.iter().flat_map(Subject::each) {
            let Subject { finding: Finding { kind, location, .. }, variable, .. } = subject;
            if variable.is_none() && location.is_none() {
                nameless += 1;
            } else if !self.rules.iter().any(|rule| rule.matches(&subject)) {
                // A path from the repository's root holds in every checkout.
                let file = location.as_ref().map(|place| match &report.repository {
                    Some(repository) => repository.path_of(&place.file),
                    None => place.file.clone(),
                });
                let [file, variable] = [file.as_ref(), variable]
                    .map(|name| Some(escape(name.map_or("", String::as_str))));
                let fields = Fields { kind: Some(*kind), file, variable, reason: None };
                self.rules.push(Rule::new(fields));
            }
        }
        nameless
    }

    /// Renders the suppressions in the format that [`Self::read`] reads.
    #[expect(clippy::missing_panics_doc, reason = "TOML can hold any table of strings")]
    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("TOML has tables of strings")
    }

    /// Takes the findings that match out of `report`, and counts them there.
    pub(super) fn apply(&self, report: &mut Report) {
        let mut is_used = vec![false; self.rules.len()];
        let is_listed = |finding: &mut Finding| {
            let (subject, mut is_listed) = (Subject::new(finding), false);
            for (rule, is_used) in self.rules.iter().zip(&mut is_used) {
                if rule.matches(&subject) {
                    (*is_used, is_listed) = (true, true);
                }
            }
            is_listed
        };
        report.suppressed += report.findings.extract_if(.., is_listed).count();
        let (unused, all) = (is_used.iter().filter(|&&it| !it).count(), self.rules.len());
        if unused > 0 {
            report
                .caveats
                .remarks
                .push(format!("{unused} of the {all} suppressions matched nothing"));
        }
    }
}
