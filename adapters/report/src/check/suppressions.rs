//! The findings that a team has chosen to live with.

use std::io;
use std::path::{Path, PathBuf};

use offsim_domain::check::Kind;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::finding::Finding;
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

/// It matches a finding that has all of what it gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Fields", into = "Fields")]
struct Rule(Fields);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    kind: Option<Kind>,
    file: Option<String>,
    variable: Option<String>,
    reason: Option<String>,
}

impl TryFrom<Fields> for Rule {
    type Error = &'static str;

    fn try_from(fields: Fields) -> Result<Self, Self::Error> {
        match fields {
            Fields { kind: None, file: None, variable: None, .. } => {
                Err("it needs a `kind`, a `file` or a `variable`, or it would hide every finding")
            }
            fields => Ok(Self(fields)),
        }
    }
}

impl From<Rule> for Fields {
    fn from(rule: Rule) -> Self {
        rule.0
    }
}

impl Rule {
    fn matches(&self, finding: &Finding) -> bool {
        let Fields { kind, file, variable, .. } = &self.0;
        let is_file = |pattern: &String| {
            let pattern = pattern.trim().trim_start_matches("./");
            // The same file has a longer path if the command runs in another folder.
            let path = finding.location.as_ref().and_then(|it| std::path::absolute(&it.file).ok());
            let ends = |path: std::path::PathBuf| {
                WildMatch::new(&format!("*/{}", pattern.trim_start_matches('/')))
                    .matches(&path.to_string_lossy())
            };
            path.is_some_and(ends)
        };
        let is_variable = |pattern: &String| {
            finding.variable.as_ref().is_some_and(|it| WildMatch::new(pattern.trim()).matches(it))
        };
        kind.is_none_or(|kind| kind == finding.kind)
            && file.as_ref().is_none_or(is_file)
            && variable.as_ref().is_none_or(is_variable)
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

    /// Adds an entry for each of `report`'s findings that no entry matches yet.
    #[must_use]
    pub fn covering(mut self, report: &Report) -> Self {
        for finding in &report.findings {
            if !self.rules.iter().any(|rule| rule.matches(finding)) {
                let (kind, variable) = (Some(finding.kind), finding.variable.clone());
                let file = finding.location.as_ref().map(|it| it.file.clone());
                self.rules.push(Rule(Fields { kind, file, variable, reason: None }));
            }
        }
        self
    }

    /// Renders the suppressions in the format that [`Self::read`] reads.
    #[expect(clippy::missing_panics_doc, reason = "TOML can hold any table of strings")]
    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("TOML has tables of strings")
    }

    /// Takes the findings that match out of `report`, and counts them there.
    pub fn apply(&self, report: &mut Report) {
        let is_used = |rule: &&Rule| report.findings.iter().any(|finding| rule.matches(finding));
        let unused = self.rules.len() - self.rules.iter().filter(is_used).count();
        let is_listed = |finding: &mut Finding| self.rules.iter().any(|rule| rule.matches(finding));
        report.suppressed += report.findings.extract_if(.., is_listed).count();
        if unused > 0 {
            report
                .remarks
                .push(format!("{unused} of the {} suppressions matched nothing", self.rules.len()));
        }
    }
}
