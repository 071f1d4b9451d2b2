//! Why files cannot be merged.

use std::io;
use std::path::PathBuf;

/// Why a set of files cannot be merged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MergeError {
    /// No file was given.
    #[error("there are no files to merge")]
    NoFiles,
    /// One of the files cannot be used.
    #[error("cannot merge `{}`: {problem}", file.display())]
    File {
        /// The first such file.
        file: PathBuf,
        /// What is wrong with it.
        problem: FileProblem,
    },
}

/// What is wrong with a stored report or profile.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileProblem {
    /// The file cannot be read.
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    /// The file is not JSON.
    #[error("it is not JSON: {0}")]
    NotJson(serde_json::Error),
    /// The file is not of the same sort as the first file, or is no output of offsim's at all.
    #[error("it is not from `offsim {command} --json`")]
    OtherFormat {
        /// The subcommand whose file was expected.
        command: &'static str,
    },
    /// The file has a version of the format that this release does not know.
    #[error("it has version {found}, and this offsim reads version {supported}")]
    Version {
        /// The file's version, as it is written there.
        found: String,
        /// The version that this release reads.
        supported: u32,
    },
    /// A field is missing, or has a value that it cannot have.
    #[error(transparent)]
    Malformed(serde_json::Error),
}
