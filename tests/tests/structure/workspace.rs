//! The packages of the workspace, as cargo describes them.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) packages: Vec<Package>,
}

pub(crate) struct Package {
    /// The package's folder, relative to the workspace's root.
    pub(crate) folder: String,
    /// The root file of each of its crates: the library, programs, tests, examples and benchmarks.
    pub(crate) roots: Vec<PathBuf>,
    /// What its library and programs depend on. Tests and build scripts may use anything.
    pub(crate) dependencies: Vec<Dependency>,
}

pub(crate) enum Dependency {
    /// A package of the workspace, by its folder.
    Member(String),
    /// A package from a registry, by its name.
    External(String),
}

/// Describes the workspace that holds the current folder.
pub(crate) fn load() -> Workspace {
    let arguments = ["metadata", "--no-deps", "--format-version=1"];
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();

    let root = path(&metadata["workspace_root"]);
    let relative = |folder: &Path| folder.strip_prefix(root).unwrap().display().to_string();
    let dependency = |dependency: &Value| match dependency.get("path") {
        Some(folder) => Dependency::Member(relative(path(folder))),
        None => Dependency::External(dependency["name"].as_str().unwrap().to_owned()),
    };
    let packages = list(&metadata["packages"]).map(|package| Package {
        folder: relative(path(&package["manifest_path"]).parent().unwrap()),
        roots: list(&package["targets"]).map(|target| path(&target["src_path"]).into()).collect(),
        dependencies: list(&package["dependencies"])
            .filter(|dependency| dependency["kind"].is_null())
            .map(dependency)
            .collect(),
    });
    Workspace { root: root.into(), packages: packages.collect() }
}

fn path(value: &Value) -> &Path {
    Path::new(value.as_str().unwrap())
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}
