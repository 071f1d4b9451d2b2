//! Telling which family a compiler belongs to, since each needs other flags.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::compile::installation::Installation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Clang,
    Flang,
    Gcc(Gcc),
}

/// What matters about one build of GCC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gcc {
    /// The major release.
    pub(crate) release: u32,
    /// Whether it was configured for offloading. Only then does it list the declared globals of a
    /// program. It needs no offload compiler for that.
    pub(crate) lists_globals: bool,
}

impl Family {
    /// The family of the compiler at `path`. A name such as `cc` or `mpif90` says nothing, so the
    /// compiler is asked, unless it lies in an installation of LLVM under one of LLVM's names.
    pub(crate) fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("clang") && Installation::of(path).is_some() {
            return Self::Clang;
        }
        let answer = Command::new(path).arg("-v").env("LC_ALL", "C").stdin(Stdio::null()).output();
        answer.map_or(Self::Clang, |it| Self::described_by(&String::from_utf8_lossy(&it.stderr)))
    }

    /// The family of a compiler that prints `text` for `-v`.
    fn described_by(text: &str) -> Self {
        let version = text.lines().find_map(|line| line.strip_prefix("gcc version "));
        match version.and_then(|version| version.split(['.', ' ']).next()?.parse().ok()) {
            Some(release) => {
                Self::Gcc(Gcc { release, lists_globals: text.contains("OFFLOAD_TARGET_NAMES=") })
            }
            None if text.contains("flang version") || text.contains("flang-new version") => {
                Self::Flang
            }
            None => Self::Clang,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compiler_is_known_by_what_it_says_of_itself() {
        let gcc = |release, lists_globals| Family::Gcc(Gcc { release, lists_globals });
        for (text, family) in [
            ("OFFLOAD_TARGET_NAMES=nvptx-none\ngcc version 12.2.0 (Debian 12.2.0)", gcc(12, true)),
            ("Thread model: posix\ngcc version 16.2.0 (conda-forge gcc 16.2.0-7)", gcc(16, false)),
            ("flang version 22.1.0\nSelected GCC installation: /usr/lib/gcc", Family::Flang),
            ("Debian clang version 19.1.7\nSelected GCC installation: /usr/lib/gcc", Family::Clang),
        ] {
            assert_eq!(Family::described_by(text), family, "{text}");
        }
    }
}
