//! Naming source files from the root of the user's repository, as code scanning needs.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The repository in which a check ran. A stored report keeps it, because the report may be merged
/// in another folder or on another machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Repository {
    /// The absolute path of its root.
    pub(super) root: String,
    /// The working folder, as a path from the root. The report's relative paths start there.
    pub(super) folder: String,
}

impl Repository {
    /// The repository that the working folder is in, if any.
    pub(super) fn around_working_folder() -> Option<Self> {
        let here = std::env::current_dir().ok()?;
        // A submodule has only a file called `.git`, and is scanned as a part of its superproject.
        let find =
            |is_root: fn(&Path) -> bool| here.ancestors().find(|it| is_root(&it.join(".git")));
        // Where git is not installed, GitHub Actions checks the files out with no `.git` at all.
        let workspace = || Path::new(&std::env::var_os("GITHUB_WORKSPACE")?).canonicalize().ok();
        let root =
            find(Path::is_dir).or(find(Path::is_file)).map(PathBuf::from).or_else(workspace)?;
        let folder = here.strip_prefix(&root).ok()?.to_str()?.to_owned();
        Some(Self { root: root.to_str()?.to_owned(), folder })
    }

    /// The path of one of the report's files from the root, or its absolute path if it is outside.
    pub(super) fn path_of(&self, file: &str) -> String {
        let mut path = PathBuf::new();
        for part in Path::new(&self.root).join(&self.folder).join(file).components() {
            match part {
                Component::ParentDir => _ = path.pop(),
                part => path.push(part),
            }
        }
        path.strip_prefix(&self.root).unwrap_or(&path).display().to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_start_at_the_root_unless_they_leave_the_repository() {
        let repository = Repository { root: "/code/app".into(), folder: "build".into() };
        let files = ["made.c", "./../src/a.c", "/code/app/src/a.c", "../../b.c", "/code/apple/c.c"];
        assert_eq!(
            files.map(|file| repository.path_of(file)),
            ["build/made.c", "src/a.c", "src/a.c", "/code/b.c", "/code/apple/c.c"]
        );
    }
}
